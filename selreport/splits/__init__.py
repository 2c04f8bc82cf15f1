"""Folds, resamples and users' splitters, as counts of the rows."""
