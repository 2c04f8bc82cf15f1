"""The whole choice, made again inside each of many training sets."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from selreport.arrays import Array, in_memory, pieces
from selreport.assessment.cv_score import SUMS, Caps, mean_losses
from selreport.assessment.estimates import bootstrap_columns, cv_columns
from selreport.assessment.held_out import FEWEST_REFITS, TASK, refit_and_test
from selreport.assessment.losses import Loss
from selreport.assessment.plan import Noise, Plan
from selreport.assessment.rules import CV_RULES, FALLBACKS, RULES
from selreport.assessment.run import ProcedureTask
from selreport.assessment.scores import held_out_sums, tested_losses
from selreport.assessment.within_family import DEVIANCE_COLUMNS
from selreport.errors import ArgumentError, DataError, FitError
from selreport.procedures.fitted import Detached, FittedRegression
from selreport.procedures.regression import Regression
from selreport.results.results import Results
from selreport.splits.folds import REUSABLE_FOLDS
from selreport.splits.scheme import Splits

_MOST_SETS = 64  # training sets in a round
_COUNTS_PER_NUMBER = 8  # in memory, as a count mostly takes one byte

_EXTRAS = {  # the columns that a rule needs besides the usual criteria
    "cv_score": ["train_err", "pearson"],
    "cp": ["cp"],
    "tic": ["tic"],
    "boot_632plus": ["train_err", "no_info_err"],
}


@dataclass(frozen=True, eq=False)
class Winners:
    """The training sets, among those of one round, that one procedure won.

    Attributes
    ----------
    position : int
        The procedure's, in the plan.
    splits, candidates : (W,) arrays
        Positions among the outer splits, and in the table.
    fits : Detached
        Each winner's fit to its training set, without the rows, which `fitted` finds again.
    terms : (W, terms) array of bool
        Which of the procedure's terms each has.
    fell_back : (W,) array of bool
        Where the rule had no pick, so that a criterion chose.
    """

    position: int
    splits: Array
    candidates: Array
    fits: Detached
    terms: Array
    fell_back: Array

    def fitted(self, plan: Plan, train: Array) -> FittedRegression:
        """Return the fits, given their (W, n) training sets."""
        return plan.procedures[self.position].attach(self.fits, train)


def has_contest(results: Results) -> bool:
    """Say whether there is a choice to repeat. A judgement stands in every training set."""
    return len(results.table) > 1 and not results.overridden


def inner_scheme(results: Results, folds: Splits | None = None) -> Splits | None:
    """Return any splits that the rule needs within a training set; `folds` replace the plan's."""
    if not has_contest(results):
        return None
    if results.rule in CV_RULES:
        return folds or results.plan.folds
    return results.plan.resamples if results.rule == "boot_632plus" else None


def reusable(folds: Splits) -> bool:
    """Say whether the other folds can serve as the inner folds of each."""
    plain = folds.is_partition and folds.kind != "splitter" and (folds.multiplicity == 1).all()
    return bool(plain) and len(folds) in REUSABLE_FOLDS


def nested_choice(results: Results, outer: Splits) -> list[Winners]:
    """Return the winners of some outer folds, which the benchmarks and `validate` share."""
    return results.derive(
        ("winners", outer.kind, outer.fingerprint),
        lambda: list(choose(results, outer, inner_scheme(results, outer), "Validating")),
    )


def choose(results: Results, outer: Splits, inner: Splits | None, label: str) -> Iterator[Winners]:
    """Fit all candidates to each training set of `outer`, and apply the comparison's rule.

    Parameters
    ----------
    results : Results
    outer : Splits
    inner : Splits or None
        The scheme to make afresh in each training set. Where it is `outer` itself and
        `reusable`, each pair of folds is left out once, and that refit serves both.
    label : str
        For the progress bar.
    """
    plan = results.plan
    nest = _Nest(plan, results.rule if has_contest(results) else None, outer, inner, results.seed)
    refits = 1 + (0 if inner is None else len(outer) / 2 if nest.paired else min(len(inner), 200))
    n = results.common_scale.sample.size
    held = sum(p.size * max(p.model.design.shape[1], refits) for p in plan.procedures)
    numbers = max(held, n, n * refits / _COUNTS_PER_NUMBER)  # for each training set
    in_time = max(TASK / (refits * max(p.cost for p in plan.procedures)), FEWEST_REFITS)
    size = len(outer) if nest.paired else min(_MOST_SETS, in_memory(numbers), in_time)
    tasks = [
        _Score(position, procedure.cost * refits * (some.stop - some.start), some)
        for some in pieces(len(outer), size)
        for position, procedure in enumerate(plan.procedures)
    ]
    scored = zip(tasks, results.workers.map(tasks, (plan, nest), label, plan.cells), strict=True)
    for some, group in groupby(scored, lambda pair: pair[0].some):
        yield from _winners(results, nest, some, [scores for _, scores in group])


@dataclass(frozen=True, eq=False)
class _Round:
    """Some training sets, with their inner splits (None for one too small to split)."""

    train: Array
    inner: list[Splits | None]
    noise: Noise | None


@dataclass(frozen=True, eq=False)
class _Nest:
    plan: Plan
    rule: str | None  # None where the winner is known
    outer: Splits
    inner: Splits | None
    seed: int
    latest: dict[int, _Round] = field(default_factory=dict)

    @property
    def paired(self) -> bool:
        return self.inner is self.outer and reusable(self.outer)

    def round(self, some: slice) -> _Round:
        """Return a round, which is kept while the procedures take their turns at it."""
        if (found := self.latest.get(some.start)) is None:
            train = self.outer.block(some.start, some.stop).train
            quasi = any(p.likelihood.is_quasi for p in self.plan.procedures)
            found = _Round(
                train,
                [self._within(counts, split) for split, counts in enumerate(train, some.start)],
                self.plan.noise(train) if self.rule and (quasi or self.rule == "cp") else None,
            )
            self.latest.clear()
            self.latest[some.start] = found
        return found

    def _within(self, counts: Array, split: int) -> Splits | None:
        if self.inner is not None and not self.paired:
            with suppress(ArgumentError, DataError):
                together = self.outer.kind == "bootstrap"
                return self.inner.within(counts, self.seed + 1 + split, together=together)
        return None


@dataclass(frozen=True, eq=False)
class _Scores:
    """One procedure's fits in a round, its (members, B) columns, and B (members, inner) sums."""

    fits: Detached
    columns: dict[str, Array]
    sums: list[Array]


@dataclass(frozen=True)
class _Score(ProcedureTask):
    some: slice

    def run(self, shared: tuple[Plan, _Nest]) -> _Scores:
        plan, nest = shared
        procedure, this = plan.procedures[self.position], nest.round(self.some)
        if nest.rule is None:
            return _Scores(procedure.fit(this.train).detached, {}, [])
        fitted = procedure.fit(this.train).with_dispersion()
        wanted = _EXTRAS.get(nest.rule, [])
        columns = plan.columns(self.position, fitted, wanted, this.noise)
        kept = {"df", "k", "loglik", "fitted", nest.rule, *wanted, *FALLBACKS} & set(columns)
        found = {name: columns[name].reshape(procedure.size, -1) for name in kept}
        batches = _paired(procedure, nest.outer) if nest.paired else _inner(procedure, this.inner)
        if nest.rule == "cv_score":
            repeats = max((splits.repeats for splits in filter(None, this.inner)), default=1)
            means, by_deviance = _mean_losses(fitted, plan.losses(self.position), batches, repeats)
            found["cv"], found["cv_capped"] = means[:2]
            found |= zip(DEVIANCE_COLUMNS, by_deviance, strict=True)
            return _Scores(fitted.detached, found, [])
        sums: list[dict[int, Array]] = [{} for _ in this.train]
        for batch in batches:
            averaged = nest.rule not in CV_RULES
            each = held_out_sums(procedure, plan.loss, batch.train, batch.tests, None, averaged)
            for t, b in np.ndindex(batch.outer.shape):
                sums[batch.outer[t, b]][int(batch.inner[t, b])] = each[t, :, b]
        ordered = ([own[split] for split in sorted(own)] for own in sums)
        by_set = [np.reshape(x, (-1, procedure.size)).T for x in ordered]
        return _Scores(fitted.detached, found, by_set)


class _Batch(NamedTuple):
    """B inner training sets, each with T test sets, and the (T, B) splits that those belong to."""

    train: Array
    tests: list[Array]
    outer: Array
    inner: Array


def _paired(procedure: Regression, folds: Splits) -> Iterator[_Batch]:
    """Leave out each pair of folds: either is an inner fold where the other is the outer."""
    block, pairs = folds.block(0, len(folds)), np.array(np.triu_indices(len(folds), 1))
    for piece in pieces(pairs.shape[1], procedure.batch):
        i, j = outer = pairs[:, piece]
        yield _Batch(
            block.train[i] - block.test[j], [block.test[j], block.test[i]], outer, outer[::-1]
        )


def _inner(procedure: Regression, schemes: Sequence[Splits | None]) -> Iterator[_Batch]:
    """Yield the inner splits of all training sets, in batches that cross from one to the next."""

    def each_split() -> Iterator[tuple[Array, Array, int, int]]:
        for outer, splits in enumerate(schemes):
            for piece in pieces(len(splits or ()), procedure.batch):
                assert splits is not None
                block = splits.block(piece.start, piece.stop)
                test = block.test if block.row_weight is None else block.test * block.row_weight
                yield from zip(block.train, test, repeat(outer), range(piece.start, piece.stop))

    stream = each_split()
    while batch := list(islice(stream, procedure.batch)):
        train, test, outer, inner = map(np.array, zip(*batch, strict=True))
        yield _Batch(train, [test], outer[None], inner[None])


def _mean_losses(
    fitted: FittedRegression, losses: Sequence[Loss], batches: Iterable[_Batch], repeats: float
) -> list[Array]:
    """Return the (3, members, training sets) `mean_losses` of the loss, and of any deviance."""
    procedure, count, sums = fitted.procedure, len(fitted.train), np.zeros((2, SUMS, len(fitted)))
    if losses[0].applies(procedure.likelihood):
        caps, costly = [Caps(fitted, loss) for loss in losses], losses[0].is_costly(procedure)
        for batch in batches:
            for piece, each in refit_and_test(procedure, batch.train, batch.tests, costly=costly):
                for own, own_caps in zip(sums, caps, strict=False):
                    values = tested_losses(piece, own_caps.loss, piece.copies)
                    for copies, outer in zip(each, batch.outer, strict=True):
                        fit = piece.member * count + outer[piece.split[:, 0]]
                        own_caps.add(own, fit, piece.rows, values, copies)
    return [mean_losses(own, repeats).reshape(3, procedure.size, count) for own in sums]


def _winners(
    results: Results, nest: _Nest, some: slice, scores: Sequence[_Scores]
) -> Iterator[Winners]:
    """Apply the rule in each training set of a round."""
    plan, this = nest.plan, nest.round(some)
    count = len(this.train)

    def fits_to(i: int) -> list[FittedRegression]:
        pairs = zip(plan.procedures, scores, strict=True)
        return [each.attach(own.fits, this.train)[i::count] for each, own in pairs]

    chosen, fell_back = np.zeros(count, dtype=np.intp), np.zeros(count, dtype=bool)
    if nest.rule is None:
        chosen[:] = results.position(results.choice)
    else:
        table = {name: np.vstack([s.columns[name] for s in scores]) for name in scores[0].columns}
        table["fitted"] = fitted = table["fitted"] & results.fitted[:, None]
        for i in range(count):
            columns = {name: values[:, i] for name, values in table.items()}
            if nest.rule == "cv_score":
                capped = np.where(fitted[:, i], columns["cv_capped"], np.nan)
                forms = plan.forms_on(this.train[i], partial(fits_to, i))
                columns["cv_score"] = plan.score(capped, columns, forms)
            else:
                sums = np.where(fitted[:, i, None], np.vstack([s.sums[i] for s in scores]), np.nan)
                columns |= _resampled_columns(nest, this.inner[i], some.start + i, sums, columns)
            chosen[i], fell_back[i] = pick_or_fall_back(results, columns)

    for position, won, members in plan.by_procedure(chosen):
        fitted = plan.procedures[position].attach(scores[position].fits, this.train)
        fitted = fitted[members * count + won]
        splits, terms = some.start + won, fitted.terms_used()
        yield Winners(position, splits, chosen[won], fitted.detached, terms, fell_back[won])


def _resampled_columns(
    nest: _Nest, inner: Splits | None, split: int, sums: Array, columns: dict[str, Array]
) -> dict[str, Any]:
    if nest.paired:
        sizes = np.delete(nest.outer.sizes, split)
        return cv_columns(sums, sizes, np.ones(len(sizes)), 1)
    if inner is None:
        return {}
    if nest.rule in CV_RULES:
        return cv_columns(sums, inner.sizes, inner.multiplicity, inner.repeats)
    return bootstrap_columns(sums.sum(axis=1), inner, columns["train_err"], columns["no_info_err"])


def pick_or_fall_back(results: Results, columns: dict[str, Array]) -> tuple[int, bool]:
    """Return the rule's pick from other columns, or a criterion's, and whether it is that."""
    for rule in (results.rule, *FALLBACKS):
        if (position := results.contest.pick(rule, columns)) is not None:
            return position, rule != results.rule
    raise FitError(
        f"The choice can't be validated: in one training set no candidate has a finite score for "
        f"{RULES[results.rule]}, or for a criterion in its place. Add a simpler candidate, or use "
        "more folds, so that each training set is larger."
    )
