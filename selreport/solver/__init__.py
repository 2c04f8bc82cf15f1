"""The solver layer."""
