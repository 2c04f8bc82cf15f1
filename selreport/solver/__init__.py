"""Arrays in, a batch of fits out.

A batch is a (B, n) array of `counts`: how often each row is in each fit's training set.
"""

import numpy as np

# glibc hands arrays larger than any that it has freed back to the system after each use, and the
# page faults take up to half of the time. This block is about the largest that it takes note of.
np.empty(2**22 - 2**11)
