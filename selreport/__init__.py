"""Compare generalised linear models validly and quickly, and report the choice."""

from selreport.comparison import Comparison, compare
from selreport.diagnostics import Diagnostics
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
from selreport.inference.averaging import Average
from selreport.inference.fit import Fit
from selreport.inference.validation import Validation
from selreport.reproduction import Reproduction, reproduce
from selreport.selection.best_subset import best_subset
from selreport.selection.candidates import Candidate
from selreport.selection.paths import elastic_net, lasso, ridge
from selreport.selection.screen import screen
from selreport.selection.sets import grid, nested, subsets
from selreport.selection.stepwise import stepwise

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Average",
    "Candidate",
    "Comparison",
    "DataError",
    "Diagnostics",
    "Finding",
    "Fit",
    "FitError",
    "FormulaError",
    "LimitError",
    "RecordError",
    "Reproduction",
    "SelreportError",
    "Validation",
    "best_subset",
    "compare",
    "elastic_net",
    "grid",
    "lasso",
    "nested",
    "reproduce",
    "ridge",
    "screen",
    "stepwise",
    "subsets",
]
