"""Models from outside the package, as procedures: a fixed prediction, and an estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from selreport.arrays import ALL, Array, Rows, part
from selreport.data.columns import Column
from selreport.errors import FitError, LimitError
from selreport.families.means import FamilyDeviance, Means
from selreport.families.predictive import Observations
from selreport.findings import counted
from selreport.procedures.estimators import Estimator
from selreport.procedures.model import Model
from selreport.procedures.procedure import Fitted, LeftOut, Procedure
from selreport.procedures.safeguards import BOUND
from selreport.splits.units import MAX_COPIES


@dataclass(frozen=True, eq=False)
class FittedOutside(Fitted):
    """Fits of which nothing is known but a function from rows to their means."""

    means: Sequence[Callable[[Rows], Array]]
    rows: Observations
    scorer: FamilyDeviance
    member: Array
    split: Array

    @classmethod
    def of(
        cls, means: Sequence[Callable[[Rows], Array]], rows: Observations, scorer: FamilyDeviance
    ) -> Self:
        """Return one member's fits, one for each training set."""
        return cls(means, rows, scorer, np.zeros(len(means), np.intp), np.arange(len(means)))

    def __getitem__(self, some: Any) -> Self:
        means = [self.means[i] for i in np.arange(len(self))[some]]
        return replace(self, means=means, member=self.member[some], split=self.split[some])

    def predict(self, rows: Rows = ALL) -> Means:
        """Predict some of the shared rows."""
        return Means(self.scorer, self.rows[rows], np.array([f(rows) for f in self.means]))


@dataclass(eq=False)
class FixedPrediction(Procedure):
    """A mean for each row, which no training set changes."""

    labels: list[str]
    values: Array
    rows: Observations
    scorer: FamilyDeviance

    def fit(self, counts: Array, averaged: bool = False) -> FittedOutside:
        """Return the same means for every training set."""
        return FittedOutside.of([self.values.__getitem__] * len(counts), self.rows, self.scorer)

    def leave_one_out(self) -> Iterator[LeftOut]:
        """Predict every row at once."""
        yield LeftOut(
            member=np.zeros(1, np.intp),
            predictive=Means(self.scorer, self.rows, self.values[None]),
            holds=np.ones((1, len(self.values)), bool),
            separated=np.zeros((1, 1), bool),
            refit=lambda counts, _, split: self.fit(counts)[split],
        )


@dataclass(frozen=True, eq=False)
class Features:
    """What an estimator is told of some rows.

    Attributes
    ----------
    table : DataFrame
    exposure : ndarray or None
        Multiplies its predictions.
    shift : ndarray or None
        Is added to them.
    """

    table: pd.DataFrame
    exposure: Array | None
    shift: Array | None

    def __getitem__(self, rows: Rows) -> "Features":
        return Features(self.table.iloc[rows], part(self.exposure, rows), part(self.shift, rows))


@dataclass(eq=False)
class Refitted(Procedure):
    """An estimator, cloned and fitted to the raw columns of each training set.

    Attributes
    ----------
    columns : dict of Column
        The predictors, on the shared rows.
    model : Model
        The candidate whose offset and weights it is given.
    rows : Observations
        What it is scored against.
    """

    labels: list[str]
    estimator: Estimator
    columns: Mapping[str, Column]
    model: Model
    rows: Observations
    scorer: FamilyDeviance

    def __post_init__(self) -> None:
        self.features = self.encode(self.columns, self.model.rows.offset)

    @property
    def ignores_weights(self) -> bool:
        """Whether there are weights which it neither takes nor can be given as repeated rows."""
        weighted = self.model.rows.weights is not None and not self._by_trial
        return not self.estimator.takes_weights and (weighted or self.features.exposure is not None)

    def encode(self, columns: Mapping[str, Column], offset: Array | None) -> Features:
        """Return the features of the shared rows, or of new ones."""
        table = pd.DataFrame({name: _raw(columns[name], x) for name, x in self.columns.items()})
        if offset is None:
            return Features(table, None, None)
        if self._offset_role == "exposure":
            return Features(table, np.exp(offset), None)
        if self._offset_role == "shift":
            return Features(table, None, offset)
        return Features(table.assign(**{"(offset)": offset}), None, None)

    def fit(self, counts: Array, averaged: bool = False) -> FittedOutside:
        """Fit a clone to each row of (B, n) counts."""

        def means(counts: Array) -> Callable[[Rows], Array]:
            predict = self.train(counts)
            return lambda rows: self.means(predict, self.features[rows])

        return FittedOutside.of([*map(means, counts)], self.rows, self.scorer)

    def train(self, counts: Array) -> Callable[[pd.DataFrame], Array]:
        """Fit a clone to (n,) counts, and return its function for `means`."""
        rows = np.flatnonzero(counts)
        copies, own = counts[rows].astype(float), self.features[rows]
        y, weights = self.model.rows.observed[rows], part(self.model.rows.weights, rows)
        if own.exposure is not None:
            y, weights = y / own.exposure, own.exposure * (1 if weights is None else weights)
        if own.shift is not None:
            y = y - own.shift
        if self._by_trial:  # a row becomes its successes and its failures
            shares = np.column_stack([y, 1 - y]) * (1 if weights is None else weights[:, None])
            trials = np.rint(shares) * copies[:, None]
            at, outcome = trials.nonzero()
            rows, y, copies, weights = rows[at], 1 - outcome, trials[at, outcome], None

        if self.estimator.takes_weights:
            if weights is not None or (copies != 1).any():
                weights = copies * (1 if weights is None else weights)
            return self.estimator.fit(self.features.table.iloc[rows], y, weights)
        if copies.sum() > MAX_COPIES:
            raise LimitError(
                f"The benchmark {self.labels[0]!r} takes no sample_weight, so rows are repeated "
                f"for it, but {copies.sum():,.0f} are more than the limit of {MAX_COPIES:,}. Use "
                "an estimator that takes sample_weight."
            )
        rows, y = (np.repeat(values, copies.astype(np.intp)) for values in (rows, y))
        return self.estimator.fit(self.features.table.iloc[rows], y, None)

    def means(self, predict: Callable[[pd.DataFrame], Array], features: Features) -> Array:
        """Return a fitted clone's means for some rows."""
        means = predict(features.table)
        if wrong := (~np.isfinite(means)).sum():
            raise FitError(
                f"The benchmark {self.labels[0]!r} predicted NaN or infinity for "
                f"{counted(wrong, 'row')} of {len(means):,}. Make it predict a number for every "
                "row, including those with a level that its training rows lack."
            )
        if self.estimator.classifies:  # as for a separated refit, so that one row can't decide
            means = means.clip(BOUND, 1 - BOUND)
        if features.exposure is not None:
            return means * features.exposure
        return means if features.shift is None else means + features.shift

    @property
    def _by_trial(self) -> bool:
        binomial = self.model.family.distribution.has_trials
        y = self.model.rows.observed
        return self.estimator.classifies and binomial and bool(((y > 0) & (y < 1)).any())

    @property
    def _offset_role(self) -> Literal["exposure", "shift", "column"]:
        """Estimators have no offset, so it is undone where the link allows, and else a column."""
        family, plain = self.model.family, self.model.scale is None
        if self.estimator.classifies:
            return "column"
        if family.log_response or (plain and family.link.name == "log"):
            return "exposure"
        return "shift" if plain and family.link.name == "identity" else "column"


def _raw(column: Column, trained: Column) -> Any:
    """Return a column's values in the type, and with the categories, of the shared rows."""
    if trained.kind in ("number", "bool"):
        numbers = column.as_numbers()
        if column.kind == "bool":
            return numbers.astype(bool)
        return numbers.astype(np.int64) if column.integer and column.exact is None else numbers
    labels = pd.Index(column.levels).take(column.values) if column.levels else column.values
    if trained.kind == "date":
        return labels
    categories = pd.Index(trained.levels)
    return pd.Categorical.from_codes(
        categories.get_indexer(pd.Index(labels)), categories, ordered=bool(trained.order)
    )
