"""What follows from a finished comparison: single fits, tests, validation and averaging."""
