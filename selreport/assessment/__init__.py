"""The assessment layer."""
