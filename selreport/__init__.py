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
from selreport.procedures.candidates import Candidate
from selreport.procedures.paths import elastic_net, group_lasso, lasso, ridge
from selreport.procedures.searches.best_subset import best_subset
from selreport.procedures.searches.screen import screen
from selreport.procedures.searches.stepwise import stepwise
from selreport.procedures.sets import grid, nested, subsets
from selreport.record.saved import SavedModel, load
from selreport.reproduction import Reproduction, reproduce
from selreport.results.averaging import Average
from selreport.results.diagnostics import Diagnostics
from selreport.results.fit import Fit
from selreport.results.validation import Validation

__version__ = "0.2.0.dev0"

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
    "SavedModel",
    "SelreportError",
    "Validation",
    "best_subset",
    "compare",
    "elastic_net",
    "grid",
    "group_lasso",
    "lasso",
    "load",
    "nested",
    "reproduce",
    "ridge",
    "screen",
    "stepwise",
    "subsets",
]
