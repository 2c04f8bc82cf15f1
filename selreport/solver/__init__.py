"""Arrays in, a batch of fits out.

A batch is a (B, n) array of `counts`: how often each row is in each fit's training set.
"""
