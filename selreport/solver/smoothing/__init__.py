"""Fits with a quadratic penalty, whose smoothing parameters REML may choose."""
