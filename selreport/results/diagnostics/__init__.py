"""Checks of each candidate's assumptions: as data, and as findings in plain words."""

from selreport.results.diagnostics.candidate import Diagnostics, diagnostics_of
from selreport.results.diagnostics.review import all_findings

__all__ = ["Diagnostics", "all_findings", "diagnostics_of"]
