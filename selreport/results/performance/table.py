"""`Comparison.performance`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError
from selreport.results.evaluation import read_test
from selreport.results.performance.measures import measures
from selreport.results.performance.predicted import held_out, on_new_rows, ranked_within
from selreport.results.performance.subgroups import check_size, column_of, subgroups
from selreport.results.results import Results


def performance(
    results: Results,
    data: Any,
    by: Any,
    name: str | None,
    per_row: Mapping[str, Any],
    benchmarks: Mapping[str, Any],
) -> pd.DataFrame:
    """Do `Comparison.performance`; `per_row` and `benchmarks` are those of the new rows."""
    name = results.choice if name is None else name
    given = [key for key, value in per_row.items() if value is not None]
    if data is None and (given or benchmarks):
        raise ArgumentError(f"{[*given, 'benchmarks'][0]}= is for new rows, so give the data too.")
    with numerics():
        complete = None if data is None else read_test(results, data, **per_row)
        test = complete and complete.determined()
        column = None if by is None else column_of(results, by, test)
        rows = held_out(results, name) if test is None else on_new_rows(test, name, benchmarks)
        if column is None:
            table = pd.DataFrame([measures(rows)], pd.Index([name], name="candidate"))
        else:
            parts = subgroups(column.take(rows.row), rows.counts)
            check_size(parts)
            if test is None:
                rows = ranked_within(results, name, rows, parts.codes)
            pairs = [
                (x, at) for x, at in zip(parts.labels, parts.members(), strict=True) if len(at)
            ]
            index = pd.Index([label for label, _ in pairs], name=parts.name, tupleize_cols=False)
            table = pd.DataFrame([measures(rows[at], rows) for _, at in pairs], index)
    if complete and test and (left_out := complete.sample.n - test.sample.n):
        table.attrs["undetermined"] = left_out
        return table.assign(undetermined=left_out) if column is None else table
    return table
