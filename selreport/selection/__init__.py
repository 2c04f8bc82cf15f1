"""Candidates, families of them, and the rules that choose among them."""
