"""Simulations with a known truth, which use only the public interface of selreport."""
