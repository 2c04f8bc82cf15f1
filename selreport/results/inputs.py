"""The data that a comparison read, with the rows that it dropped, for the record to fingerprint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from selreport.data.columns import Column, read_column, read_columns
from selreport.data.per_row import per_row
from selreport.data.sample import Sample
from selreport.procedures.candidates import Entry
from selreport.procedures.common_scale import OWN_ARGUMENTS
from selreport.results.benchmark_inputs import argument_name
from selreport.results.options import Options
from selreport.splits.scheme import Splits


@dataclass(frozen=True, eq=False)
class Inputs:
    """Every cell that a comparison depends on.

    Attributes
    ----------
    names : tuple of str
        All the data's columns, in order.
    columns : dict of Column
        Those that a formula or an argument uses, on all rows.
    arguments : dict of Column
        The per-row arguments that came as values. A candidate's own are named by `own_name`.
    frame : DataFrame or None
        A view of the data, for breaking performance down by any column. It is never pickled, as
        the other columns may hold anything.
    """

    names: tuple[str, ...]
    columns: dict[str, Column]
    arguments: dict[str, Column]
    frame: pd.DataFrame | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Inputs, (self.names, self.columns, self.arguments)


def own_name(argument: str, position: int) -> str:
    """Return the name under which one candidate's own per-row argument is asked for."""
    return f"{argument}_{position + 1}"


def read_inputs(
    frame: pd.DataFrame,
    sample: Sample,
    listed: Sequence[Entry],
    options: Options,
    folds: Splits | None,
) -> Inputs:
    """Collect the inputs, sharing the sample's columns where no row was dropped."""
    values: dict[str, Any] = options.per_row
    if folds is not None and folds.kind == "labels":
        values["cv"] = options.cv
    values |= {argument_name(name): x for name, x in options.fixed_predictions.items()}
    for position, entry in enumerate(listed):
        values |= {own_name(key, position): getattr(entry.candidate, key) for key in OWN_ARGUMENTS}

    columns = read_columns(frame, sample.columns) if sample.dropped else dict(sample.columns)
    arguments = {}
    for given in (per_row(frame, key, value) for key, value in values.items() if value is not None):
        if given.source is None:
            arguments[given.argument] = read_column(given.argument, given.series)
        elif given.source not in columns:
            columns[given.source] = read_column(given.source, given.series)
    return Inputs(tuple(map(str, frame.columns)), columns, arguments, frame.copy(deep=False))
