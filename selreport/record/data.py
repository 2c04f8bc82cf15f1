"""Check the data given for a rerun against a record, and put it in the recorded form."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from selreport.data.columns import find_columns
from selreport.data.per_row import is_series, per_row
from selreport.errors import DataError, SelreportError
from selreport.findings import counted
from selreport.record.call import formula_text
from selreport.record.differences import Difference
from selreport.record.fingerprints import restore
from selreport.record.rerun import written_before

_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")


def restore_data(
    record: Mapping[str, Any], frame: pd.DataFrame
) -> tuple[pd.DataFrame | None, list[Difference]]:
    """Return the frame to rerun on (None if it lacks a column), and how its cells differ."""
    columns, differences, complete = [], [], True
    if resized := len(frame) != record["data"]["rows"]:
        message = (
            f"The data has {counted(len(frame), 'row')}, but had {record['data']['rows']:,} when "
            "the record was made."
        )
        differences.append(Difference("data", "rows", message))
    for recorded in record["data"]["columns"]:
        name, unread = recorded["name"], recorded["type"] == "unread"
        try:
            series = find_columns(frame, [name])[name]
        except DataError as error:
            series = pd.Series(np.nan, frame.index)
            if not unread:
                differences.append(Difference("data", name, str(error)))
                complete = False
                continue
        if not unread:
            series, same = restore(series, recorded)
            if not (same or resized):
                differences.append(_changed(f"Column {name!r}", name))
        columns.append(series.to_frame(name))
    if not complete:
        return None, differences
    return pd.concat([*columns, _harmless_columns(record, frame)], axis=1), differences


def restore_arguments(
    record: Mapping[str, Any], frame: pd.DataFrame, supplied: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Difference]]:
    """Return the supplied arguments in their recorded form, and how the per-row ones differ."""
    restored, differences = dict(supplied), []
    for recorded in record["data"]["arguments"]:
        name = recorded["name"]
        try:
            given = per_row(frame, name, supplied[name])
        except SelreportError as error:
            differences.append(Difference("data", name, str(error)))
            continue
        series, same = restore(given.series, recorded)
        # A Series keeps its name, which takes the column of that name out of `.`.
        restored[name] = series if given.indexed else series.array
        # Before 0.2 that held only for those of pandas.
        if given.complete and is_series(supplied[name]) and not written_before(record, (0, 2)):
            restored[name] = series.set_axis(frame.index)
        if not same:
            differences.append(_changed(f"The argument {name}", name))
    return restored, differences


def _changed(title: str, name: str) -> Difference:
    message = f"{title} has changed: some value differs, or the rows are in another order."
    return Difference("data", name, message)


def _harmless_columns(record: Mapping[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    """Return the other columns that no formula could read. They tell blank rows from others."""
    text = formula_text(record["call"]["candidates"])
    recorded = {column["name"] for column in record["data"]["columns"]}
    if _DOT.search(text):
        return frame.iloc[:, :0]
    return frame.loc[:, [name not in recorded and name not in text for name in map(str, frame)]]
