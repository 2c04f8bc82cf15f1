"""The rows that all candidates share, with their weights, offset and groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
import pandas as pd

from selreport.arrays import Array, part
from selreport.data.columns import Column, empty_cells, read_columns, row_name
from selreport.data.per_row import PerRow, check_finite, check_not_negative, per_row, whole_counts
from selreport.errors import DataError
from selreport.findings import Finding, Severity, counted, listed

SERIOUS_SHARE = 0.2

BLANK = "wholly blank"
MISSING = "missing values"
ZERO_FREQUENCY = "zero frequency weight"

# The arguments that can't be negative, and why a row goes where they are zero.
_NOT_NEGATIVE = {
    "freq_weights": ZERO_FREQUENCY,
    "var_weights": "zero weight",
    "exposure": "zero exposure and a zero response",
}


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows used, and everything known about them. Arrays have a value per row used.

    Attributes
    ----------
    columns : dict of Column
    rows : ndarray
        The rows' positions in the data.
    index, full_index : Index
        The labels of the rows used, and of all the data's rows.
    counts : ndarray
        The copies of each row, in the smallest unsigned dtype that holds them.
    offset, exposure, var_weights, freq_weights : ndarray or None
    groups : ndarray or None
        Integer codes, numbered by first appearance.
    extra : dict of ndarray
        Further numeric per-row arguments.
    sources : dict
        For each per-row argument given, its column's name, or None if it came as values.
    dropped : dict
        Rows dropped, by reason; each row is counted once.
    missing_by_column : dict
        Missing values by column or argument, apart from those in wholly blank rows.
    findings : tuple of Finding
    """

    columns: dict[str, Column]
    rows: Array
    index: pd.Index
    full_index: pd.Index
    counts: Array
    offset: Array | None
    exposure: Array | None
    var_weights: Array | None
    freq_weights: Array | None
    groups: Array | None
    extra: dict[str, Array]
    sources: dict[str, str | None]
    dropped: dict[str, int]
    missing_by_column: dict[str, int]
    findings: tuple[Finding, ...]

    @property
    def n_given(self) -> int:
        """The number of rows in the data."""
        return len(self.full_index)

    @property
    def size(self) -> int:
        """The number of rows used."""
        return self.rows.size

    @property
    def n(self) -> int:
        """The number of observations: the sum of the frequency weights, else `size`."""
        return self.size if self.freq_weights is None else int(self.freq_weights.sum())

    def take(self, keep: Array) -> "Sample":
        """Return the sample of the rows that a mask keeps."""
        names = "rows", "index", "counts", "offset", "exposure", "var_weights", "freq_weights"
        return replace(
            self,
            columns={name: x.take(np.flatnonzero(keep)) for name, x in self.columns.items()},
            groups=None if self.groups is None else pd.factorize(self.groups[keep])[0],
            extra={name: values[keep] for name, values in self.extra.items()},
            **{name: part(getattr(self, name), keep) for name in names},
        )

    def labels(self, argument_name: str, value: object, frame: pd.DataFrame) -> Array:
        """Return a per-row argument of labels as codes on the rows used, in label order."""
        given = per_row(frame, argument_name, value)
        column = given.column(self.rows).take(self.rows)
        if column.missing.any():
            raise DataError(
                f"{given.title} has no label for {column.row(int(np.argmax(column.missing)))}. "
                "Give every row a label, or drop that row from the data."
            )
        if column.kind == "text":
            given.codes(self.rows)  # refuses labels that differ only in spaces
        return np.unique(column.keys, return_inverse=True)[1]


def build_sample(
    frame: pd.DataFrame,
    variables: Sequence[str],
    *,
    offset: object = None,
    exposure: object = None,
    var_weights: object = None,
    freq_weights: object = None,
    groups: object = None,
    extra: Mapping[str, object] = MappingProxyType({}),
    responses: Sequence[str] = (),
    drop: Callable[[Mapping[str, Column]], Mapping[str, Array]] | None = None,
) -> Sample:
    """Read and check the data, and drop, once, the rows that can't be used.

    Parameters
    ----------
    frame : DataFrame
    variables : sequence of str
        Every column that any candidate needs.
    offset, exposure, var_weights, freq_weights, groups : optional
        Each a column's name, a Series, or an array as long as the data or as the rows used.
    extra : mapping
        Further arguments like `offset`, by their name in messages.
    responses : sequence of str
        The response's columns, which must be zero where the exposure is.
    drop : callable, optional
        Given the complete rows' columns, returns a mask of further rows to drop for each reason.
    """
    columns = read_columns(frame, [*variables, *responses])
    if not len(frame):
        raise DataError("The data has no rows. Check how it was read or filtered.")
    named = {
        "offset": offset,
        "exposure": exposure,
        "var_weights": var_weights,
        "freq_weights": freq_weights,
        "groups": groups,
        **extra,
    }
    given = {key: per_row(frame, key, value) for key, value in named.items() if value is not None}

    sieve = _Sieve(frame, columns, responses)
    sieve.apply([argument for argument in given.values() if argument.complete])
    if drop is not None:
        complete = sieve.rows
        for reason, mask in drop(sieve.kept_columns()).items():
            unwanted = np.zeros(len(frame), dtype=bool)
            unwanted[complete] = mask
            sieve.drop(reason, unwanted)
    # Only now is it known which rows an argument as long as the rows used refers to.
    sieve.apply([argument for argument in given.values() if not argument.complete])

    rows, columns = sieve.rows, sieve.kept_columns()
    full_index = frame.index.copy(deep=True)
    index = full_index if rows.size == len(frame) else full_index[rows]
    values = {key: array[rows] for key, array in sieve.values.items()}
    for name, column in columns.items():
        if column.kind == "number" and not column.integer:
            check_finite(f"Column {name!r}", column.values, index)
    for key, array in values.items():
        check_finite(given[key].title, array, index)
    counts = np.ones(rows.size, dtype=np.uint8)
    if "freq_weights" in values:
        counts = whole_counts(given["freq_weights"].title, values["freq_weights"], index)
    return Sample(
        columns=columns,
        rows=rows,
        index=index,
        full_index=full_index,
        counts=counts,
        offset=values.get("offset"),
        exposure=values.get("exposure"),
        var_weights=values.get("var_weights"),
        freq_weights=counts.astype(np.float64) if "freq_weights" in values else None,
        groups=pd.factorize(values["groups"])[0] if "groups" in values else None,
        extra={key: values[key] for key in extra if key in values},
        sources={key: argument.source for key, argument in given.items()},
        dropped=sieve.dropped,
        missing_by_column=sieve.missing,
        findings=sieve.findings(),
    )


def read_rows(frame: pd.DataFrame, argument_name: str, value: object) -> Array:
    """Return a numeric per-row argument for every row of new data, with NaN where missing."""
    given = per_row(frame, argument_name, value)
    values = given.numbers(np.arange(len(frame)))
    check_finite(given.title, values, frame.index)
    if argument_name in _NOT_NEGATIVE:
        check_not_negative(given.title, values, frame.index)
    return values


class _Sieve:
    """The rows still kept, and why the others went. Its arrays cover all rows of the data."""

    def __init__(
        self, frame: pd.DataFrame, columns: dict[str, Column], responses: Sequence[str]
    ) -> None:
        self.index, self.columns, self.responses = frame.index, columns, responses
        self.keep = np.ones(len(frame), dtype=bool)
        self.values: dict[str, Array] = {}
        self.dropped: dict[str, int] = {}
        self.missing: dict[str, int] = {}
        self.gaps = {name: column.missing for name, column in columns.items()}
        self.blank = _blank_rows(frame, list(self.gaps.values()))
        self.drop(BLANK, self.blank)

    @property
    def rows(self) -> Array:
        return np.flatnonzero(self.keep)

    def kept_columns(self) -> dict[str, Column]:
        if not self.dropped:
            return self.columns
        rows = self.rows
        return {name: column.take(rows) for name, column in self.columns.items()}

    def drop(self, reason: str, mask: Array, cause: str = "") -> None:
        if count := np.count_nonzero(mask & self.keep):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)
            self.keep &= ~mask
            if not self.keep.any():
                raise DataError(
                    f"No rows are left of the data's {self.keep.size:,}: {self._reasons()} "
                    f"{cause}Fill in or correct these values, or leave out their columns."
                )

    def apply(self, arguments: Sequence[PerRow]) -> None:
        """Read some arguments, and drop the rows with a missing value or no weight."""
        rows = self.rows
        gaps, self.gaps = self.gaps, {}
        for given in arguments:
            labels = given.argument == "groups"
            values = given.codes(rows) if labels else given.numbers(rows)
            self.values[given.argument] = values
            gap = values < 0 if labels else np.isnan(values)
            gap = gap if given.complete else gap & self.keep
            gaps[given.name] = gap | gaps.get(given.name, False)
        gaps = {name: gap for name, gap in gaps.items() if gap.any()}
        for name, gap in gaps.items():
            if count := np.count_nonzero(gap & ~self.blank):
                self.missing[name] = int(count)
        for gap in gaps.values():
            self.drop(MISSING, gap)

        titles = {given.argument: given.title for given in arguments}
        for key, reason in _NOT_NEGATIVE.items():
            if key in titles:
                values = np.where(self.keep, self.values[key], np.nan)
                check_not_negative(titles[key], values, self.index)
                if key == "exposure":
                    self._check_unexposed(titles[key], values == 0)
                self.drop(reason, values == 0, f"{titles[key]} is 0 in every complete row. ")

    def findings(self) -> tuple[Finding, ...]:
        if not self.dropped:
            return ()
        total = sum(self.dropped.values())
        # Blank rows and rows that occur zero times hold no observation, so none is lost.
        empty = self.dropped.get(BLANK, 0) + self.dropped.get(ZERO_FREQUENCY, 0)
        message = f"Dropped {total:,} of {counted(self.keep.size, 'row')}: {self._reasons()}"
        severity: Severity = "warning" if total > empty else "note"
        if total - empty > SERIOUS_SHARE * (self.keep.size - empty):
            severity = "serious"
            message += " The rows that remain may not represent the data."
            if self.missing:
                message += " Fill in the gaps, or compare again without the emptiest columns."
        return (Finding("rows_dropped", severity, None, message),)

    def _reasons(self) -> str:
        text = "; ".join(
            f"{count:,} {'' if reason == BLANK else 'with '}{reason}"
            for reason, count in self.dropped.items()
        )
        worst = sorted(self.missing.items(), key=lambda item: -item[1])
        by_column = listed((f"{name!r} {count:,}" for name, count in worst), 20)
        return f"{text}." + (f" Missing values by column: {by_column}." if worst else "")

    def _check_unexposed(self, title: str, unexposed: Array) -> None:
        for name in self.responses if unexposed.any() else ():
            response = self.columns[name].as_numbers()
            if (wrong := unexposed & (response != 0)).any():
                at = int(np.argmax(wrong))
                raise DataError(
                    f"{title} is 0 in {row_name(self.index, at)}, where {name!r} is "
                    f"{response[at]:g}. Nothing can occur without exposure; correct or drop such "
                    f"rows ({wrong.sum():,} in all)."
                )


def _blank_rows(frame: pd.DataFrame, gaps: Sequence[Array]) -> Array:
    """Mark the rows with nothing in any column, looking only where all variables are missing."""
    blank = np.logical_and.reduce(gaps) if gaps else np.zeros(len(frame), dtype=bool)
    for position in range(frame.shape[1]):
        if not blank.any():
            break
        blank[blank.copy()] = empty_cells(frame.iloc[:, position], blank)
    return blank
