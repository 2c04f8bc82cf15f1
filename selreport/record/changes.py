"""The changes between releases that move a recorded result, and what each of them can explain.

Add a row to `CHANGES` for each such change, with the narrowest condition that covers it. Leave out
what only follows from a changed cell, such as a pick: `differences.py` works that out.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from operator import methodcaller
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array, same
from selreport.assessment.extrapolation import greatest_leverage
from selreport.assessment.reference_model import peer_groups
from selreport.assessment.rules import RULES, score_column
from selreport.families.support import fractional
from selreport.formulas.expressions import Expression
from selreport.formulas.values import alphabetical
from selreport.procedures.regression import Regression
from selreport.record.numbers import apart
from selreport.record.rerun import Rerun, written_before
from selreport.record.tolerances import RELATIVE, coefficient_tolerances, perfect_fits
from selreport.results.fit import fit_of
from selreport.results.validation import outer_folds

Condition: TypeAlias = Callable[[Rerun], Array | bool]

_CRITERIA = "table.loglik table.aic table.aicc table.bic table.tic"
_REFERENCE = "table.cp table.qaic table.qaicc"
_BOOTSTRAP = "table.boot_* table.overfit_rate"
_FIT = (
    f"{_CRITERIA} {_REFERENCE} {_BOOTSTRAP} table.candidate table.formula table.alpha table.df* "
    "table.k table.train_err table.no_info_err chosen.*"
)
_CV = "table.cv table.cv_se table.cv_diff*"


@dataclass(frozen=True)
class Change:
    """A change in what selreport computes.

    Attributes
    ----------
    release : tuple of int
        The first major and minor version with it. It applies to records from before that.
    condition : callable
        Marks the rows of the rerun's table that it reaches; a bool stands for all or none.
    subjects : str
        The subjects that it may explain, as shell patterns between spaces: in a marked row, or,
        for those of no row, if any is marked. "chosen.*" is in the recorded choice's row, where
        "chosen.names", "chosen.estimates" and "chosen.errors" are the coefficients' three parts.
    reason : str
        The end of the sentence "Since 0.2, ...".
    """

    release: tuple[int, int]
    condition: Condition
    subjects: str
    reason: str


def explanations(rerun: Rerun) -> Callable[[str], Iterator[tuple[Array, str]]]:
    """Return a function from a subject to the rows in which each reason explains it."""
    changes = [change for change in CHANGES if written_before(rerun.old, change.release)]

    @cache
    def rows(condition: Condition) -> Array:
        return np.broadcast_to(condition(rerun), len(rerun.results.table))

    def explain(subject: str) -> Iterator[tuple[Array, str]]:
        for change in changes:
            if any(fnmatchcase(subject, pattern) for pattern in change.subjects.split()):
                major, minor = change.release
                yield rows(change.condition), f"Since {major}.{minor}, {change.reason}."

    return explain


def _new_fits(release: tuple[int, int], reached: Condition, reason: str) -> Iterator[Change]:
    """Yield the rows for a change that gives some candidates other fits or refits.

    Another fit moves several columns at once, so a cell that moved alone is not explained.
    """

    def fit(rerun: Rerun) -> Array:
        moved = rerun.moved
        without_likelihood = moved("train_err") & (moved("cp") | moved("no_info_err"))
        return reached(rerun) & (moved("loglik") & moved("aic") | without_likelihood)

    def together(*columns: str) -> Condition:
        return lambda rerun: reached(rerun) & np.all([*map(rerun.moved, columns)], axis=0)

    def reference(rerun: Rerun) -> Array:
        family, moved = rerun.results.table["family"], rerun.moved("cp")
        peers = family.isin(family[reached(rerun) & moved]) & family[moved].duplicated(keep=False)
        return peers.to_numpy(dtype=bool)

    def choices(rerun: Rerun) -> Array | bool:
        old, new = rerun.old["validation"], rerun.new["validation"]
        if not (old and new):
            return False
        # Another winner has another loss, unless the sum is infinite anyway.
        same_loss = np.isclose(float(old["cv"] or 0), float(new["cv"] or 0), RELATIVE, 0)
        return reached(rerun) & (not same_loss or new["cv"] == "inf")

    yield Change(release, fit, _FIT, reason)
    yield Change(release, together("cv", "cv_se"), _CV, reason)
    yield Change(release, together("boot_loo", "boot_632"), _BOOTSTRAP, reason)
    yield Change(release, reference, _REFERENCE, reason)
    yield Change(release, choices, "validation.frequencies", reason)


def _model_based_errors(rerun: Rerun) -> bool:
    """Say whether there are groups, and the record has the standard errors that ignore them."""
    results, chosen = rerun.results, rerun.old["chosen"]
    if results.plan.groups is None:
        return False
    fit = fit_of(results, results.table.index[rerun.names.index(chosen["candidate"])])
    errors = np.sqrt(np.diag(fit.cov_params("nonrobust")))
    allowed = coefficient_tolerances(results, fit, errors)[1]
    return not apart([row[2] for row in chosen["coefficients"]], errors, allowed).any()


def _relabelled(rerun: Rerun) -> bool:
    """Say whether a splitter sees other labels than the groups' numbers by first appearance."""
    splitter = getattr(rerun.results.plan.folds, "splitter", None)
    if splitter is None or splitter.groups is None:
        return False
    return not same(splitter.groups, rerun.results.plan.groups)


def _other_folds(reached: Condition) -> Condition:
    return lambda rerun: reached(rerun) & (rerun.old["folds"] != rerun.new["folds"])


def _long_integers(rerun: Rerun) -> bool:
    """Say whether some integers that were read differ, though their floats are the same."""
    inputs = rerun.results.inputs
    return any(
        len(set(column.exact[present].tolist())) > np.unique(column.values[present]).size
        for column in (*inputs.columns.values(), *inputs.arguments.values())
        if column.exact is not None
        for present in [~column.missing]
    )


def _hopeless(rule: str | None, rerun: Rerun) -> bool:
    """Say whether the tie tolerance of 0.1, with 1e-22 of the worst score, came near a real gap."""
    rule = rule or rerun.results.rule
    scores = rerun.numbers(score_column(rule))[1]
    scores = scores[np.isfinite(scores)]
    gaps = np.diff(np.unique(scores))
    # A one-standard-error rule adds it to a margin, so a hundredth of the gap may tip the pick.
    return bool(gaps.size and 1e-22 * np.abs(scores).max() >= gaps[0] / 100)


def _several_exact_fits(rerun: Rerun) -> bool:
    return bool(perfect_fits(rerun.results).sum() > 1)


def _ties_out_of_order(rerun: Rerun) -> Array:
    """Mark the candidates that tie in some fold with one that now goes before or after them."""
    results = rerun.results
    precedence, marked = results.contest.precedence, np.zeros(len(results.table), dtype=bool)
    for losses in results.fold_sums.T:
        order = np.argsort(losses)
        distinct = ~np.isclose(losses[order][1:], losses[order][:-1], rtol=1e-7, atol=0)
        for tied in map(np.sort, np.split(order, np.flatnonzero(distinct) + 1)):
            marked[tied] |= (np.diff(precedence[tied]) < 0).any()
    return marked


def _choice_of_reference(rerun: Rerun) -> Array:
    """Mark the candidates whose peers have several offsets, or whose union is too large to fit."""
    plan, marked = rerun.results.plan, np.zeros(len(rerun.results.table), dtype=bool)
    for group in peer_groups(plan.procedures):
        first, *others = (plan.procedures[i].model.rows.offset for i in group)
        reference = plan.references[group[0]]
        if reference and not (reference.is_union and all(same(first, x) for x in others)):
            for position in group:
                marked[plan.members(position)] = True
    return marked


def _several_dispersions(rerun: Rerun) -> Array | bool:
    references = filter(None, rerun.results.plan.references)
    several = len({each for each in references if each.procedure.likelihood.is_quasi}) > 1
    return several and rerun.each(lambda procedure: procedure.likelihood.is_quasi)


def _undefined_loss(rerun: Rerun) -> Array:
    old, new = rerun.numbers("train_err")
    return np.isnan(old) & np.isinf(new)


def _refits_now_converge(column: str, rerun: Rerun) -> Array:
    old, new = rerun.numbers(column)
    return np.isinf(old) & np.isfinite(new) & rerun.found("not_converged")


def _search_of_few_rows(procedure: Regression) -> bool:
    """Say whether a search could have as many columns as a resample has distinct, weighted rows."""
    model = procedure.model
    wide = 3 * model.design.shape[1] >= model.design.n and model.counts.max() > 1
    return procedure.searches and wide and "dispersion" in model.family.distribution.free


def _learns_from_copies(procedure: Regression) -> bool:
    model = procedure.model
    calls = r"mean|median|sum|sd|std|var|IQR|quantile|percentile|scale|center|standardize|poly"
    learns = re.search(rf"\b({calls}|polym|bs|ns|cr|cc)\s*\(", model.formula.text)
    return bool(learns and model.counts.max() > 1)


def _fresh_outer_folds(rerun: Rerun) -> bool:
    folds = rerun.results.plan.folds
    return folds is not None and outer_folds(rerun.results, folds) is not folds


def _meets_edge(procedure: Regression) -> bool:
    family, y = procedure.model.family, procedure.model.rows.y
    return family.reaches_edge and bool(np.isin(y, family.distribution.mean_range).any())


def _on_edge(rerun: Rerun) -> Array:
    return rerun.each(_meets_edge) & rerun.found("boundary", "not_converged")


def _information_on_edge(rerun: Rerun) -> Array:
    """Mark the fits whose information grows without bound at the edge; a square root's doesn't."""
    return _on_edge(rerun) & rerun.each(lambda x: x.model.family.link.name != "sqrt")


def _log_loss_on_edge(rerun: Rerun) -> Array:
    """Mark the fits whose loss for other rows' responses depends on the gap left to the edge."""
    return _on_edge(rerun) & (rerun.new["loss"] in ("deviance", "nll"))


def _tiny_response(procedure: Regression) -> bool:
    """Say whether the inverse Gaussian's term 1 / y for one row swamps that of a usual one."""
    y = procedure.model.rows.y
    name = procedure.model.family.distribution.name
    return name == "inverse_gaussian" and bool(y.min() < 1e-4 * np.median(y))


def _separated(rerun: Rerun) -> Array:
    family = rerun.results.table["family"].str.contains("quasibinomial|cauchit").to_numpy()
    return family & rerun.found("separation")


def _flat_path(rerun: Rerun) -> Array:
    """Mark the members of paths whose bootstrap error moved by next to nothing."""
    return rerun.each(lambda x: x.penalised) & np.isclose(*rerun.numbers("boot_loo"), 1e-4, 0)


def _aliased_beside_factors(rerun: Rerun) -> Array:
    """Mark the aliased designs that 0.1 may have stored by cells, with their numbers first."""

    def is_large(procedure: Regression) -> bool:
        design = procedure.model.design
        return bool(design.factors) and design.n * design.shape[1] ** 2 > 2**22

    return rerun.each(is_large) & rerun.found("aliased")


def _wilder_refits(rerun: Rerun) -> Array:
    """Mark the candidates with a row of leverage near 1, and a greater held-out loss."""
    grown = [new > old for old, new in map(rerun.numbers, ("cv", "boot_loo"))]
    return np.any(grown, axis=0) & rerun.each(lambda x: greatest_leverage(x.full[[-1]]) > 0.99)


def _own_intercept(procedure: Regression) -> bool:
    """Say whether a path without an intercept has a column that is constant, or nearly so."""
    if not procedure.penalised or procedure.model.formula.intercept:
        return False
    columns = procedure.model.design.dense()
    usual = np.median(columns, axis=0)
    return bool(((usual != 0) & ((columns == usual).mean(axis=0) >= 0.75)).any())


def _power_in_far_units(procedure: Regression) -> bool:
    """Say whether differences in a free power took steps too long for `df_tic`'s tolerance."""
    distribution, mean = procedure.model.family.distribution, procedure.model.rows.y.mean()
    return distribution.name == "tweedie" and "shape" in distribution.free and not 1e-4 < mean < 1e4


def _spiky_tweedie(procedure: Regression) -> bool:
    """Say whether a Tweedie's power, or a refit's, may be low enough to give several peaks."""
    is_tweedie = procedure.model.family.distribution.name == "tweedie"
    return is_tweedie and bool(procedure.full.shape.min() < 1.3)


def _other_event(rerun: Rerun) -> Array | bool:
    """Mark the candidates whose event has changed, where a declared order puts capitals first."""
    names = _capitals_first(rerun)

    def reached(procedure: Regression) -> bool:
        left = procedure.model.formula.response
        return _sorts(left, names) or (left.is_column and left.variables[0] in names)

    return rerun.old["response"]["event"] != rerun.new["response"]["event"] and rerun.each(reached)


def _other_level_order(rerun: Rerun) -> Array:
    names = _capitals_first(rerun)
    return rerun.each(lambda x: any(_sorts(term, names) for term in x.model.formula.predictors))


def _capitals_first(rerun: Rerun) -> set[str]:
    """Return the ordered columns that 0.1 took for sorted text, and so put in another order."""
    return {
        name
        for name, column in rerun.results.common_scale.sample.columns.items()
        if column.order and all(isinstance(level, str) for level in column.levels)
        if tuple(sorted(column.levels)) == column.levels != alphabetical(column.levels)
    }


def _sorts(x: Expression, names: set[str]) -> bool:
    """Say whether some call in an expression finds the levels of one of these columns."""
    has_levels = len(x.split(x.arguments)[0]) > 1
    finds = x.calls("relevel", "interaction") or (x.calls("factor") and not has_levels)
    return any(
        (finds and part.is_column and part.variables[0] in names) or _sorts(part, names)
        for part in x.arguments
    )


def _rounded_below_zero(rerun: Rerun) -> Array | bool:
    """Mark the densities that the record set against counts, though some responses are negative."""
    common = rerun.results.common_scale
    negative = common.observed.min() < 0 and not fractional(common.observed).any()
    rounded = negative and common.mismatch is not None and "aic" in rerun.old["picks"]
    return rounded and rerun.each(lambda x: x.model.family.distribution.kind == "continuous")


def _each(describe: Callable[[Regression], bool]) -> Condition:
    return lambda rerun: rerun.each(describe)


def _written(pattern: str) -> Condition:
    return _each(lambda procedure: bool(re.search(pattern, procedure.model.formula.text)))


def _changes_of_0_2() -> Iterator[Change]:
    change, new_fits = partial(Change, (0, 2)), partial(_new_fits, (0, 2))
    yield change(_model_based_errors, "chosen.errors", "standard errors are clustered by groups")

    reason = "a splitter is given the groups' own labels"
    yield change(_other_folds(_relabelled), f"folds {_CV}", reason)
    yield change(_relabelled, "validation.frequencies", reason)
    reason = "integers above 2**53 are told apart"
    yield change(_other_folds(_long_integers), f"folds {_CV}", reason)
    yield from new_fits(_long_integers, reason)

    reason = "a hopeless candidate doesn't widen the tolerance for ties"
    yield from (change(partial(_hopeless, rule), f"picks.{rule}", reason) for rule in RULES)
    yield change(partial(_hopeless, None), "validation.frequencies", reason)
    by_loss = "picks.cv_* picks.cp picks.boot_632plus validation.frequencies"
    yield change(_several_exact_fits, by_loss, "fits whose errors are only rounding tie")
    reason = "exact ties don't go by the order of the candidates"
    yield change(_ties_out_of_order, "validation.frequencies", reason)
    reason = "the reference model of Cp and QAIC doesn't go by the order of the candidates"
    yield change(_choice_of_reference, _REFERENCE, reason)
    reason = "QAIC takes the least dispersion of several links, and none of several variances"
    yield change(_several_dispersions, "table.qaic table.qaicc", reason)
    yield change(_undefined_loss, f"table.train_err {_BOOTSTRAP}", "a loss of NaN is infinite")
    reason = "some refits converge that did not"
    yield change(partial(_refits_now_converge, "cv"), f"{_CV} validation.*", reason)
    yield change(partial(_refits_now_converge, "boot_loo"), _BOOTSTRAP, reason)
    yield from new_fits(_each(_search_of_few_rows), "a search counts frequency weights as rows")
    reason = "a continuous family beside a Tweedie scores a zero by its lower tail"
    yield change(_each(lambda x: x.likelihood.tail_at_zero), _CRITERIA, reason)
    reason = "a continuous family is not rounded to counts where some responses are negative"
    yield change(_rounded_below_zero, _CRITERIA, reason)

    reason = "validation looks up the comparison's own held-out losses, where its folds are many"
    yield change(_fresh_outer_folds, "validation.cv validation.cv_se", reason)
    reason = "Cp makes no pick among families"
    yield change(lambda rerun: not rerun.results.contest.one_family, "picks.cp", reason)
    reason = "a Tweedie's TIC does not depend on the response's units"
    yield change(_each(_power_in_far_units), "table.df_tic table.tic", reason)
    reason = "TIC makes no pick where a candidate is penalised"
    yield change(lambda rerun: rerun.results.contest.shrinks, "picks.tic", reason)
    reason = "fits reach a maximum that lies on the edge of the mean's range"
    yield change(_information_on_edge, "table.df_tic table.tic chosen.errors", reason)
    no_information = "table.no_info_err table.overfit_rate table.boot_632plus"
    yield change(_log_loss_on_edge, no_information, reason)
    yield from new_fits(
        _each(_meets_edge), reason + ", and a response there loses nothing by a mean beyond it"
    )
    reason = "a tiny response doesn't stop an inverse Gaussian fit early"
    yield change(_each(_tiny_response), f"{_FIT} {_CV} validation.frequencies", reason)
    separation = methodcaller("found", "separation")
    reason = "a separated fit stops at another point of its ridge"
    yield change(separation, f"table.cp {no_information}", reason)
    yield from new_fits(_separated, reason)
    reason = "rows without events go to the bound in a refit, and are in no average of levels"
    yield change(separation, f"{_CV} {_BOOTSTRAP} validation.frequencies", reason)
    reason = "a path's resamples stop at a slightly other point where a coefficient is nearly free"
    yield change(_flat_path, _BOOTSTRAP, reason)
    reason = "a refit without a far row keeps the directions that the others hold faintly"
    yield change(_wilder_refits, f"{_CV} {_BOOTSTRAP} validation.*", reason)
    reason = "a large design drops the last of some aliased columns, as a small one does"
    yield change(_aliased_beside_factors, "chosen.estimates chosen.errors", reason)
    reason = "fits and refits seek the highest of several peaks, each from its own rows"
    yield from new_fits(_each(lambda x: not x.model.family.is_concave), reason)
    reason = "a Tweedie near power 1 searches a finer grid for its highest peak"
    yield from new_fits(_each(_spiky_tweedie), reason)
    reason = "a path leaves a constant column unpenalised"
    yield change(_each(_own_intercept), "table", reason)
    yield from new_fits(_each(_own_intercept), reason)
    reason = "an ordered Categorical keeps an order that puts capitals first"
    yield change(_other_event, "response.event chosen.estimates", reason)
    yield from new_fits(_other_event, reason)
    yield change(_other_level_order, "chosen.names chosen.estimates chosen.errors", reason)
    yield from new_fits(_other_level_order, reason)

    reason = "knots, means and the like count a row as often as its frequency weight"
    alone = f"table.candidate table.alpha {_REFERENCE}"  # for a path's member that stays empty
    yield change(_each(_learns_from_copies), f"chosen.estimates chosen.errors {alone}", reason)
    yield from new_fits(_each(_learns_from_copies), reason)

    for pattern, what in (
        (r"\bpaste\s*\(", "the levels of paste() are alphabetical"),
        (r"\bC\s*\(.*,.*(\b(c|seq)\s*\(|\d\s*:)", "C() completes a vector of contrasts"),
        (r"""["'][^"']*(TRUE|FALSE)""", "a label made from a logical value equals 'TRUE'"),
        (
            r"\b(C|relevel)\s*\(.*\b(factor|ordered|cut)\s*\(",
            "C() and relevel() count empty levels",
        ),
    ):
        yield change(_written(pattern), "chosen.names", f"{what}, as in R")
        yield from new_fits(_written(pattern), f"{what}, as in R")


CHANGES = (*_changes_of_0_2(),)
