"""Compare generalised linear models and report the choice."""
