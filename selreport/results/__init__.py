"""A finished comparison, and what follows from it: fits, tests, validation and averaging."""
