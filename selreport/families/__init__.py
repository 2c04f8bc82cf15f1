"""The families layer."""
