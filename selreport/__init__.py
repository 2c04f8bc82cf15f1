"""Compare generalised linear models validly and quickly, and report the choice."""

from selreport.comparison import Comparison, compare
from selreport.errors import (
    ArgumentError,
    DataError,
    FitError,
    FormulaError,
    LimitError,
    RecordError,
    SelreportError,
)
from selreport.findings import Finding
from selreport.inference.fit import Fit
from selreport.selection.candidates import Candidate
from selreport.selection.sets import grid, nested, subsets

__all__ = [
    "ArgumentError",
    "Candidate",
    "Comparison",
    "DataError",
    "Finding",
    "Fit",
    "FitError",
    "FormulaError",
    "LimitError",
    "RecordError",
    "SelreportError",
    "compare",
    "grid",
    "nested",
    "subsets",
]
