"""Criteria, losses and resampling, written once for every procedure."""
