"""The elastic net for a batch of training sets.

`path` walks down the penalties. At each, `newton` makes quadratic models of the likelihood, and
`quadratic` minimises them with the algebra of `hessians`. `refits` holds each training set's scales
and null model, and `ridge` its principal axes.
"""
