"""The rows that a report's figures of performance come from, in parts that single out nobody."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, DataError
from selreport.findings import counted
from selreport.procedures.outside import Refitted
from selreport.record.privacy import LEAST_NAMED, is_personal, lone_rows, withheld
from selreport.report.canvas import NotApplicableError
from selreport.report.document.numbers import trimmed
from selreport.results.diagnostics.ranking import equal_bins
from selreport.results.estimate import estimate_of
from selreport.results.evaluation import NewSample, read_test
from selreport.results.performance.measures import measures
from selreport.results.performance.predicted import (
    Predicted,
    benchmark_named,
    held_out,
    on_new_rows,
)
from selreport.results.performance.subgroups import Subgroups, column_of, subgroups
from selreport.results.results import Results

T = TypeVar("T")
MOST_SUBGROUPS = 24
REST = "(the rest)"


@dataclass(frozen=True, eq=False)
class Unseen:
    """The held-out rows of a comparison, or else a test set.

    Attributes
    ----------
    results : Results
    complete, test : NewSample or None
        The test rows that lack no value, and those of them that every candidate can predict.
    """

    results: Results
    complete: NewSample | None = None
    test: NewSample | None = None
    _known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def new(cls, results: Results, data: Any) -> "Unseen":
        """Read a test set, whose per-row arguments are the columns that `compare` was given."""
        for procedure in results.plan.procedures:
            for key in (key for key, column in procedure.model.sources.items() if column is None):
                raise ArgumentError(
                    f"The {key} was given to compare() as values, so the test rows have none. "
                    "Compare again with it as a column's name."
                )
        complete = read_test(results, data)
        if (test := complete.determined()).sample.n < LEAST_NAMED:
            raise DataError(
                f"The test set has {counted(test.sample.n, 'usable row')}, and a report gives no "
                f"figure for fewer than {LEAST_NAMED}. Use more rows, or call performance()."
            )
        return cls(results, complete, test)

    @property
    def words(self) -> str:
        """What its predictions are called."""
        return "held-out" if self.test is None else "test"

    @property
    def columns(self) -> Sequence[str]:
        """The columns by which these rows can be broken down."""
        return [*map(str, self.test.given)] if self.test else self.results.inputs.names

    @property
    def undetermined(self) -> int:
        """The test rows that are left out, as some candidate can't predict them."""
        return self.complete.sample.n - self.test.sample.n if self.complete and self.test else 0

    @property
    def benchmarks(self) -> list[str]:
        """The benchmarks that can predict these rows; values given for other rows can't."""
        return [
            each.name
            for each in self.results.benchmarks
            if self.test is None or each.source is not None or isinstance(each.procedure, Refitted)
        ]

    def of(self, name: str | None = None) -> Predicted:
        """Return a model's predictions; by default the chosen one's."""
        name = self.results.choice if name is None else name
        if (test := self.test) is None:
            return self.once(("rows", name), partial(self._held, name))
        return self.once(("rows", name), partial(on_new_rows, test, name, {}))

    def measured(self, name: str | None = None) -> dict[str, float]:
        """Return the measures of those predictions."""
        return self.once(self.of(name), lambda: measures(self.of(name)))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return something that follows from these rows, computing it on first use."""
        if key not in self._known:
            with numerics():
                self._known[key] = compute()
        value: T = self._known[key]
        return value

    def _held(self, name: str) -> Predicted:
        """Leave out the rows behind withheld coefficients, whose responses a total would give."""
        results = self.results
        if results.plan.folds is None:
            raise NotApplicableError("It needs new data, or held-out means and so cv (cv=10).")
        rows = held_out(results, name)
        fit = estimate_of(results, results.choice if benchmark_named(results, name) else name)
        lone = lone_rows(results, fit.fitted.procedure).rows[rows.row]
        if rows.kind in ("events", "categories") or lone.all() or not lone.any():
            return rows
        return rows[np.flatnonzero(~lone)]

    def parts(
        self, by: Any, rows: Predicted | None = None, like: Subgroups | None = None
    ) -> tuple[Subgroups, Subgroups]:
        """Return the subgroups of a model's rows: as they are, and as they may be shown."""
        rows = rows or self.of()
        parts = subgroups(column_of(self.results, by, self.test).take(rows.row), rows.counts, like)
        labels = self._labels(parts)
        sizes, single = _sizes(parts.codes, rows, len(labels))
        shown = (sizes >= LEAST_NAMED) & ~single
        order = np.argsort(-sizes, kind="stable")
        shown[order[shown[order]][MOST_SUBGROUPS:]] = False
        # The rest must be safe together too, as the total less the others would give them back.
        while shown.any() and sizes[~shown].sum() and not _is_safe(rows, ~shown[parts.codes]):
            shown[order[shown[order]][-1]] = False
        names = [label for label, keep in zip(labels, shown, strict=True) if keep]
        names += [REST] * bool(sizes[~shown].sum())
        codes = np.where(shown, shown.cumsum() - 1, shown.sum())[parts.codes]
        edges = parts.edges if shown.all() and len(shown) == len(parts.edges) + 1 else ()
        return parts, Subgroups(parts.name, codes, tuple(names), parts.ordered, edges)

    def _labels(self, parts: Subgroups) -> list[str]:
        """Word the labels, with a level's number wherever the rest of the report has that."""
        sample = self.results.common_scale.sample
        if parts.edges or (column := sample.columns.get(parts.name)) is None:
            return list(map(label_of, parts.labels))
        distinct, codes = np.unique(column.keys, return_inverse=True)
        grouping = parts.name in withheld(self.results).groupings
        personal = is_personal(codes, sample) | grouping
        levels = enumerate(column.levels or distinct.tolist())
        numbers = {label_of(level): f"<level {j + 1}>" for j, level in levels if personal[j]}
        return [
            numbers.get(label, f"<new level {j + 1}>" if grouping else label)
            for j, label in enumerate(map(label_of, parts.labels))
        ]


def safe_bins(rows: Predicted, values: Array, most: int) -> Array:
    """Return bins of rising value and about equal exposure, none of which singles anyone out."""
    return merged_bins(rows, equal_bins(values, rows.rates.weight, most))


def merged_bins(rows: Predicted, bins: Array) -> Array:
    """Join neighbouring bins until each has enough rows, from more than one group."""
    sizes = np.bincount(bins, rows.counts)
    least, greatest = _group_range(bins, rows, len(sizes))
    merged, start = np.zeros(len(sizes), np.intp), 0
    for end in range(1, len(sizes) + 1):
        some = slice(start, end)
        if sizes[some].sum() >= LEAST_NAMED and least[some].min() < greatest[some].max():
            merged[end:] += 1
            start = end
    merged[start:] = max(merged[-1] - 1, 0)  # what is left over joins the last full bin
    return merged[bins]


def _sizes(codes: Array, rows: Predicted, size: int) -> tuple[Array, Array]:
    """Return the rows of each code, and whether they all lie in one group."""
    least, greatest = _group_range(codes, rows, size)
    return np.bincount(codes, rows.counts, size), least >= greatest


def _group_range(codes: Array, rows: Predicted, size: int) -> tuple[Array, Array]:
    """Return the least and greatest group of each code's rows; without groups they differ."""
    if rows.groups is None:
        return np.zeros(size), np.ones(size)
    ends = pd.Series(rows.groups).groupby(codes).agg(["min", "max"]).reindex(range(size))
    return ends["min"].fillna(np.inf).to_numpy(), ends["max"].fillna(-1).to_numpy()


def _is_safe(rows: Predicted, mask: Array) -> bool:
    """Say whether some rows are enough to show, and come from more than one group."""
    several = rows.groups is None or np.ptp(rows.groups[mask]) > 0
    return bool(rows.counts[mask].sum() >= LEAST_NAMED and several)


def label_of(level: Any) -> str:
    """Word a level, a bin or a bin's edge."""
    if isinstance(level, pd.Interval):
        low, high = (_number(end) for end in (level.left, level.right))
        if np.isinf(level.left):
            return f"under {high}"
        return f"{low} and over" if np.isinf(level.right) else f"{low} to <{high}"
    if isinstance(level, float):
        return "(missing)" if np.isnan(level) else _number(level)
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)


def _number(value: float) -> str:
    text = trimmed(value, 10) if 1e-4 < abs(value) < 1e10 else f"{value:.10g}"
    return text.replace(",", "") if abs(value) < 10_000 else text  # it may be a year
