"""Losses, criteria, the held-out loop and the rules, written once for every procedure."""
