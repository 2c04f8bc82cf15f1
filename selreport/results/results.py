"""The frozen data of a finished comparison."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import pandas as pd

from selreport.arrays import Array
from selreport.assessment.benchmarks import Benchmark
from selreport.assessment.contingency import ruled_out
from selreport.assessment.plan import Plan
from selreport.assessment.rules import Contest
from selreport.assessment.workers import Workers, numerics
from selreport.errors import ArgumentError, suggest
from selreport.findings import Finding
from selreport.procedures.candidates import Entry
from selreport.procedures.common_scale import CommonScale
from selreport.procedures.regression import Regression
from selreport.results.inputs import Inputs

T = TypeVar("T")
_MOST_SUGGESTED = 2000  # names to search for a near miss, which is slow


class UnknownCandidateError(ArgumentError, KeyError):
    """No candidate has this name."""

    __str__ = ArgumentError.__str__


@dataclass(frozen=True, eq=False)
class Call:
    """What `compare` was asked, without the data.

    Attributes
    ----------
    entries : tuple of Entry
        The candidates, flattened. A family is text, or a tuple of text, or None.
    arguments : dict
        The other arguments, apart from `n_jobs` and `progress`: `family` as text, `namespace` as
        a tuple of names, and `BY_VALUE` for an array, a splitter or a function. The same goes
        for the per-row arguments of `entries`.
    """

    entries: tuple[Entry, ...]
    arguments: dict[str, Any]


BY_VALUE = ...  # stands in a `Call` for an argument that a record can't hold


@dataclass(frozen=True)
class Judgement:
    """The candidate that the user chose, and why."""

    candidate: str
    reason: str


@dataclass(frozen=True, eq=False)
class Results:
    """Everything that a comparison found, from which every view and further analysis is drawn.

    Attributes
    ----------
    table : DataFrame
        A row per candidate: the members of `plan.procedures`, end to end.
    picks : dict
        From a rule to a name.
    rule : str
        The rule that makes the choice.
    findings : tuple of Finding
        About the data, the fits and the refits.
    common_scale : CommonScale
    plan : Plan
    contest : Contest
    fitted : ndarray
        Which candidates have a fit to all rows.
    fold_sums : (candidates, folds) array
        The held-out losses, summed within each fold.
    row_losses, capped_losses : (candidates, pools) arrays
        The same, summed over each time that a row is tested: as they are, and capped.
    pearson : ndarray
        Each candidate's Pearson statistic over its residual degrees of freedom.
    call : Call
    inputs : Inputs
        What a record takes its fingerprints from.
    workers : Workers
    benchmarks : tuple of Benchmark
    judgement : Judgement or None
        A choice in place of the rule's.
    """

    table: pd.DataFrame
    picks: Mapping[str, str]
    rule: str
    findings: tuple[Finding, ...]
    common_scale: CommonScale
    plan: Plan
    contest: Contest
    fitted: Array
    fold_sums: Array
    row_losses: Array
    capped_losses: Array
    pearson: Array
    call: Call
    inputs: Inputs
    workers: Workers
    benchmarks: tuple[Benchmark, ...] = ()
    judgement: Judgement | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def choice(self) -> str:
        """The name of the chosen candidate."""
        return self.picks[self.rule] if self.judgement is None else self.judgement.candidate

    @property
    def overridden(self) -> bool:
        """Whether the choice is not the rule's pick."""
        return self.choice != self.picks[self.rule]

    @property
    def units(self) -> Array:
        """What a point of chi-square is worth in each candidate's summed held-out loss."""
        assert self.plan.folds is not None
        capped = self.capped_losses.sum(axis=1) / self.plan.folds.times_tested.sum()
        return self.plan.cv_score.units(capped, self._columns, self.common_scale.sample.n)

    @property
    def ruled_out(self) -> Array:
        """Mark the candidates that a contingency table's likelihood rejects for the choice."""
        chosen, n = self.position(self.choice), self.common_scale.sample.n
        return ruled_out(self.plan.cv_score, chosen, self._columns, n)

    @property
    def _columns(self) -> dict[str, Array]:
        columns = {name: self.table[name].to_numpy() for name in ("k", "loglik", "train_err")}
        return columns | {"pearson": self.pearson}

    @property
    def seed(self) -> int:
        """The seed from which all randomness follows."""
        return int(self.call.arguments["seed"])

    def locate(self, name: str) -> tuple[Regression, int]:
        """Return the procedure that a candidate belongs to, and which member it is."""
        names = self.table.index
        if not isinstance(name, str):
            raise UnknownCandidateError(
                f"No candidate is named by a value of type {type(name).__name__}. Give its name as "
                "text, such as fit.name. The names are the index of the table."
            )
        if name not in names:
            near = suggest(name, names[:_MOST_SUGGESTED])
            raise UnknownCandidateError(
                f"No candidate is named {name!r}.{near} The names are the index of the table."
            )
        return self.plan.locate(self.position(name))

    def position(self, name: str) -> int:
        """Return a candidate's row number in the table."""
        return cast(int, self.table.index.get_loc(name))

    def extended(self, **changes: Any) -> "Results":
        """Return the results with other benchmarks or findings, and the same nested choices."""
        other = replace(self, **changes)
        for key, value in self._derived.items():
            if isinstance(key, tuple) and key[0] == "winners":
                other._derived[key] = value
        return other

    def has(self, key: Hashable) -> bool:
        """Say whether `derive` already has this."""
        return key in self._derived

    def derive(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return something that follows from these results, computing it on first use."""
        if key not in self._derived:
            with numerics():
                self._derived[key] = compute()
        value: T = self._derived[key]
        return value
