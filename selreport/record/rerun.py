"""A record beside its rerun. Candidates are matched by their position in the table."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.procedures.regression import Regression
from selreport.record.build import record_outcome
from selreport.record.numbers import apart, read_numbers
from selreport.record.tolerances import table_tolerances
from selreport.results.results import Results

_SOLVER_ERROR = 0.1  # of a tolerance, as each is ten times the error to which refits are solved


def written_before(record: Mapping[str, Any], release: tuple[int, int]) -> bool:
    """Say whether a record comes from before a minor release and its development versions."""
    found = re.match(r"(\d{1,9})\.(\d{1,9})", record["versions"]["selreport"])
    return found is not None and (int(found[1]), int(found[2])) < release


class Rerun:
    """The two outcomes, and what may be asked of them about each row of the table.

    Attributes
    ----------
    old, new : dict
        The record, and the same fields of the rerun.
    old_cells, new_cells : dict
        Their tables, by column.
    names : sequence of str
        The recorded candidates.
    allowed : dict
        The tolerance of each cell.
    results : Results
    """

    def __init__(self, record: dict[str, Any], results: Results) -> None:
        self.old, self.new, self.results = record, record_outcome(results), results
        self.old_cells, self.new_cells = by_column(self.old), by_column(self.new)
        self.names = self.old_cells["candidate"]
        self.allowed = table_tolerances(results)

    def each(self, describe: Callable[[Regression], Any]) -> Array:
        """Mark the candidates of whose procedure something is true."""
        return self.results.plan.each(lambda procedure: bool(describe(procedure)))

    def numbers(self, column: str) -> tuple[Array, Array]:
        """Return a column as recorded and as rerun; NaN where the tables can't be matched."""
        old, new = self.old_cells.get(column), self.new_cells.get(column)
        if old is None or new is None or len(old) != len(new):
            old = new = [None] * len(self.results.table)
        return read_numbers(old), read_numbers(new)

    def moved(self, column: str) -> Array:
        """Mark the cells that moved by more than the solver's error, even within tolerance."""
        return apart(*self.numbers(column), _SOLVER_ERROR * self.allowed.get(column, 0))

    def found(self, *codes: str) -> Array:
        """Mark the candidates that have one of these findings, in the record or in the rerun."""
        findings = (*self.old["findings"], *self.new["findings"])
        rows = [row for each in findings if each["code"] in codes for row in each["rows"]]
        return np.isin(np.arange(len(self.results.table)), rows)


def by_column(record: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """Return a record's table as columns."""
    table = record["table"]
    return dict(zip(table["columns"], zip(*table["rows"], strict=True), strict=True))
