"""The formulas layer."""
