"""Carry out a plan: fit every procedure to all rows, to every fold and to every resample."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.cv_score import SUMS, Caps, mean_losses, too_many
from selreport.assessment.estimates import bootstrap_columns, cv_columns
from selreport.assessment.fit_findings import fit_findings, refit_findings
from selreport.assessment.held_out import TASK, ranges
from selreport.assessment.in_sample import EXTRAS
from selreport.assessment.plan import Noise, Plan
from selreport.assessment.scores import Scores, score_folds, score_resamples
from selreport.assessment.within_family import DEVIANCE_COLUMNS
from selreport.assessment.workers import Workers
from selreport.findings import Finding
from selreport.procedures.procedure import Tally
from selreport.splits.scheme import Splits

_FULL_FIT = 30  # refits that cost as much as the fit to all rows with its criteria


@dataclass(frozen=True, eq=False)
class Assessment:
    """The numbers of a comparison, a row for each candidate.

    Attributes
    ----------
    columns : dict of ndarray
    formulas : list of str
    findings : list of Finding
    fold_sums : (candidates, folds) array
        The held-out losses, summed within each fold.
    row_losses, capped_losses : (candidates, pools) arrays
        The same, summed over each time that a row is tested: as they are, and capped.
    """

    columns: dict[str, Array]
    formulas: list[str]
    findings: list[Finding]
    fold_sums: Array
    row_losses: Array
    capped_losses: Array


@dataclass(frozen=True)
class ProcedureTask:
    """A task on one procedure of a plan, which is the first of the shared data."""

    position: int
    cost: float


@dataclass(frozen=True)
class _FullFit(ProcedureTask):
    def run(self, shared: tuple[Plan, Noise]) -> tuple[Any, ...]:
        plan, noise = shared
        procedure, names = plan.procedures[self.position], plan.names[plan.members(self.position)]
        wanted = [name for name in EXTRAS if plan.resamples or name != "no_info_err"]
        columns = plan.columns(self.position, procedure.full, wanted, noise)
        findings = list(fit_findings(procedure.full, names, columns))
        return procedure.full.detached, columns, procedure.formulas(), findings


@dataclass(frozen=True)
class _Refits(ProcedureTask):
    scheme: str
    some: slice

    def run(self, shared: tuple[Plan, Noise]) -> Scores:
        plan = shared[0]
        procedure, splits = (
            plan.procedures[self.position],
            _schemes(plan, self.position)[self.scheme],
        )
        if self.scheme == "folds":
            caps = [Caps(procedure.full, loss) for loss in plan.losses(self.position)]
            return score_folds(procedure, plan.loss, splits, self.some, plan.pools, *caps)
        return score_resamples(procedure, plan.loss, splits.block(self.some.start, self.some.stop))


def assess(plan: Plan, workers: Workers) -> Assessment:
    """Return every column that the plan provides for."""
    size, folds, tasks = len(plan.names), plan.folds, list(_tasks(plan))
    fold_sums = np.zeros((size, 0 if not folds or folds.leaves_one_out else len(folds)))
    by_row, capped = (plan.pools.zeros(size, folds) if folds else fold_sums for _ in range(2))
    (boot_sums, over), by_deviance = np.zeros((2, size)), np.zeros((SUMS, size))
    parts, all_formulas, all_findings = [], [], []
    done = workers.map(tasks, (plan, plan.noise()), "Comparing", plan.cells)
    results = zip(tasks, done, strict=True)
    for position, group in groupby(results, lambda pair: pair[0].position):
        procedure, members = plan.procedures[position], plan.members(position)
        fits, columns, formulas, findings = next(group)[1]
        procedure.adopt(fits)
        schemes = _schemes(plan, position)
        tallies = {name: (Tally.none(procedure.size), len(s)) for name, s in schemes.items()}
        for task, scores in group:  # noqa: B031
            tallies[task.scheme][0].add(scores.tally)
            if task.scheme == "folds":
                if fold_sums.size:
                    fold_sums[members, task.some] = scores.by_split
                over[members] += scores.over
                by_deviance[:, members] += scores.by_deviance
                if procedure.size == size and not task.some.start:  # fresh memory is slow
                    by_row, capped = scores.by_row, scores.capped
                else:
                    by_row[members] += scores.by_row
                    capped[members] += scores.capped
            else:
                boot_sums[members] += scores.by_split.sum(axis=1)
        findings += refit_findings(
            procedure, plan.names[members], tallies, columns["fitted"], findings
        )
        parts.append(columns)
        all_formulas += formulas
        all_findings += findings

    columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    for sums in fold_sums, by_row, capped, boot_sums:
        sums[~columns["fitted"]] = np.nan
    if folds:
        tested = folds.times_tested.sum()
        if folds.leaves_one_out:
            copies = plan.fold_sizes[1]
            fold_sums = by_row if (copies == 1).all() else by_row / copies
        overfitted = too_many(over, tested, folds.repeats)
        capped[overfitted] = by_row[overfitted]
        columns |= cv_columns(fold_sums, *plan.fold_sizes)
        columns["cv_capped"] = capped.sum(axis=1) / tested
        columns |= zip(DEVIANCE_COLUMNS, mean_losses(by_deviance, folds.repeats), strict=True)
        columns["cv_score"] = plan.score(columns["cv_capped"], columns, plan.forms)
    if plan.resamples:
        errors = columns["train_err"], columns["no_info_err"]
        columns |= bootstrap_columns(boot_sums, plan.resamples, *errors)
    return Assessment(columns, all_formulas, all_findings, fold_sums, by_row, capped)


def _schemes(plan: Plan, position: int) -> dict[str, Splits]:
    schemes = {"folds": plan.spared.get(position, plan.folds), "resamples": plan.resamples}
    return {name: splits for name, splits in schemes.items() if splits}


def _tasks(plan: Plan) -> Iterator[Any]:
    for position, procedure in enumerate(plan.procedures):
        yield _FullFit(position, _FULL_FIT * procedure.cost)
        for name, splits in _schemes(plan, position).items():
            total = procedure.leave_one_out_refits() if splits.leaves_one_out else len(splits)
            whole = total < len(splits) or total * procedure.cost < TASK
            for some in ranges(procedure, splits, procedure.cost, whole):
                refits = total * (some.stop - some.start) / len(splits)
                yield _Refits(position, procedure.cost * refits, name, some)
