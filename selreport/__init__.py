"""Compare generalised linear models validly and quickly, and report the choice."""

import importlib as _importlib
import typing as _typing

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
from selreport.results.averaging import Average
from selreport.results.diagnostics import Diagnostics
from selreport.results.fit import Fit
from selreport.results.validation import Validation

# Imported on first use, with the records that they need.
_LATER = {
    "SavedModel": "record.saved",
    "load": "record.saved",
    "Reproduction": "reproduction",
    "reproduce": "reproduction",
}

if _typing.TYPE_CHECKING:
    from selreport.record.saved import SavedModel, load
    from selreport.reproduction import Reproduction, reproduce
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.{_LATER[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LATER]


__version__ = "0.2.0"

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
