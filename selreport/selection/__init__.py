"""The selection layer."""
