"""Carry out a plan: fit every procedure to all rows, to every fold and to every resample."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.estimates import bootstrap_columns, cv_columns
from selreport.assessment.held_out import Troubles
from selreport.assessment.plan import Noise, Plan
from selreport.assessment.remarks import Remark, fit_remarks, refit_remarks
from selreport.assessment.resampling import Extremes, Scores, ranges, score_splits
from selreport.assessment.workers import Workers


@dataclass(frozen=True, eq=False)
class Assessment:
    """The numbers of a comparison, with the members of all procedures end to end.

    Attributes
    ----------
    columns : dict of ndarray
    formulas : list of str
    fold_sums : (candidates, folds) array or None
        The held-out losses, summed within each fold.
    extremes : Extremes
        Of the rows' losses in cross-validation.
    remarks : list of Remark
        Whose `member` is the position among all candidates.
    """

    columns: dict[str, Array]
    formulas: list[str]
    fold_sums: Array | None
    extremes: Extremes
    remarks: list[Remark]


@dataclass(frozen=True)
class ProcedureTask:
    """A task on one procedure of a plan, which is the first of the shared data."""

    position: int
    cost: float

    def leave(self, shared: tuple[Any, ...], following: "ProcedureTask | None") -> None:
        """Free the procedure's arrays once its model is done with."""
        procedures = shared[0].procedures
        if (
            following is None
            or procedures[following.position].model is not procedures[self.position].model
        ):
            procedures[self.position].release()


@dataclass(frozen=True)
class _FullFit(ProcedureTask):
    def run(self, shared: tuple[Plan, Noise]) -> tuple[dict[str, Array], list[str], list[Remark]]:
        plan, noise = shared
        procedure = plan.procedures[self.position]
        wanted = ["train_err", "pearson", "cp", "tic"] + ["no_info_err"] * bool(plan.resamples)
        columns = plan.columns(
            self.position, procedure.full, procedure.model.counts[None], wanted, noise
        )
        return columns, procedure.formulas(), list(fit_remarks(procedure, columns))


@dataclass(frozen=True)
class _Refits(ProcedureTask):
    scheme: str
    some: slice

    def run(self, shared: tuple[Plan, Noise]) -> Scores:
        plan = shared[0]
        procedure = plan.procedures[self.position]
        return score_splits(procedure, plan.loss, getattr(plan, self.scheme), self.some)


def assess(plan: Plan, workers: Workers) -> Assessment:
    """Return every column that the plan provides for."""
    tasks = list(_tasks(plan))
    results = zip(tasks, workers.map(tasks, (plan, plan.noise()), "Comparing"), strict=True)
    parts = [
        _collect(plan, position, group)
        for position, group in groupby(results, lambda pair: pair[0].position)
    ]
    columns = {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
    unfitted, fold_sums = ~columns["fitted"], None
    if folds := plan.folds:
        fold_sums = np.vstack([part.fold_sums for part in parts if part.fold_sums is not None])
        fold_sums[unfitted] = np.nan
        columns |= cv_columns(fold_sums, folds.sizes, folds.multiplicity, folds.repeats)
    if plan.resamples:
        sums = np.where(unfitted, np.nan, columns.pop("boot_sums"))
        columns |= bootstrap_columns(
            sums, plan.resamples, columns["train_err"], columns["no_info_err"]
        )
    starts = np.cumsum([0] + [procedure.size for procedure in plan.procedures]).tolist()
    return Assessment(
        columns,
        [formula for part in parts for formula in part.formulas],
        fold_sums,
        Extremes(
            *map(np.concatenate, zip(*(vars(p.extremes).values() for p in parts), strict=True))
        ),
        [
            r._replace(member=r.member + i)
            for i, p in zip(starts, parts, strict=False)
            for r in p.remarks
        ],
    )


def _schemes(plan: Plan) -> dict[str, Any]:
    return {name: getattr(plan, name) for name in ("folds", "resamples") if getattr(plan, name)}


def _tasks(plan: Plan) -> Iterator[Any]:
    for position, procedure in enumerate(plan.procedures):
        yield _FullFit(position, 30 * procedure.cost)
        for name, splits in _schemes(plan).items():
            for some in ranges(procedure, splits):
                yield _Refits(position, procedure.cost * (some.stop - some.start), name, some)


def _collect(plan: Plan, position: int, results: Iterator[tuple[Any, Any]]) -> Assessment:
    """Add up one procedure's tasks as they arrive."""
    procedure = plan.procedures[position]
    columns, formulas, remarks = next(results)[1]
    tallies = {name: (Troubles.none(procedure.size), len(s)) for name, s in _schemes(plan).items()}
    extremes, fold_sums = Extremes.none(procedure.size), []
    for task, scores in results:
        tallies[task.scheme][0].add(scores.troubles)
        if task.scheme == "folds":
            fold_sums.append(scores.sums)
            extremes.add(np.arange(procedure.size), *vars(scores.extremes).values())
        else:
            columns["boot_sums"] = columns.get("boot_sums", 0) + scores.sums.sum(axis=1)
    remarks += refit_remarks(procedure, tallies, columns["fitted"])
    return Assessment(
        columns, formulas, np.hstack(fold_sums) if fold_sums else None, extremes, remarks
    )
