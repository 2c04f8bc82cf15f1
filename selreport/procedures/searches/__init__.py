"""Procedures that choose their terms anew for each training set."""
