"""Which of the families that family="auto" offers are not worth refitting."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array
from selreport.families.joint import Joint
from selreport.families.parse import LIMITS
from selreport.families.truncated import Truncated
from selreport.families.zeros import WithZeros
from selreport.procedures.additive import regression_of
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.solver.storage import distinct_rows

Fitter: TypeAlias = Callable[[Model], FittedRegression | None]

MOST_OUTSIDE = 0.02  # of the probability, on average over the rows
MISSED_ROWS = 5.0  # expected where there is none, which chance would give once in 150 times
_NO_TRUNCATION = 0.01  # zeros expected, below which a truncated fit is the plain one
_SEPARATED = 5  # parameters charged for setting a few rows apart, which AIC does not allow for
_PER_PARAMETER = 5  # rows, below which further parts are seldom determined
_SWAY = 0.65  # two standard deviations of the root of a likelihood ratio, as a tenth is held out
_FEW_ROWS = 200  # beyond, the screen flatters the log loss of the choice by under 0.001
_CLEARLY = 7  # a gap in AIC that is beyond the usual difference from cross-validation
_HOPELESS = 50  # a gap in AIC that no other rule or formula is likely to close
_TIE = 0.01  # in deviance, by which a separated fit may stop short of one nested in it
_MOST_ROWS = 5000  # enough to measure such shares
_WIDEST = 200  # columns, beyond which a fit is too dear to make twice
_CROWDED = "has too many parameters for so few rows"
_NO_BETTER = "does no better than {} by AIC"
_PEAKED = "has a likelihood with too many peaks on so few rows"


def implausible(offers: Sequence[Sequence[Model]], sole: bool, sets: bool) -> list[dict[str, str]]:
    """Map each formula's families to drop to the reason, given its model under each family.

    The richest formula judges for all, as it has the least noise to spill over the ends of the
    response's range. So that a hopeless one changes nothing, it must fit as closely as the one of
    least BIC, and have enough rows for every family. One that is too rich to fit judges for itself.
    `sets` says that some stand for a set or a search, whose members may have fewer terms.
    """
    fit, n = cache(_fit), offers[0][0].counts.sum(dtype=float)
    order = sorted(range(len(offers)), key=lambda i: _richness(offers[i]), reverse=True)
    tried = ((i, fit(_yardstick(offers[i]))) for i in order if len(offers) > 1)
    fits = {i: one for i, one in tried if one is not None}
    shared = {}
    if fits:
        misfit = {i: -2 * x.in_sample().log_density()[0] @ x.model.counts for i, x in fits.items()}
        best = min(fits, key=lambda i: misfit[i] + np.log(n) * _k(fits[i]))
        close = (i for i in fits if misfit[i] <= misfit[best] + _TIE and not _crowded(offers[i]))
        judge = offers[next(close, best)]
        variables = {name for i in fits for name in offers[i][0].formula.variables}
        shared = _judged(judge, fit, variables <= set(judge[0].formula.variables), sole)
    verdicts = [
        _crowded(models) | shared if i in fits else _judged(models, fit, True, sole)
        for i, models in enumerate(offers)
    ]
    for models, dropped in zip(offers, verdicts, strict=True):
        if sets and (crowded := {family for family, why in dropped.items() if why == _CROWDED}):
            empty = [model.emptied() for model in models]
            for family in crowded - _judged(empty, fit, False, False).keys():
                del dropped[family]
    return verdicts


def _richness(models: Sequence[Model]) -> tuple[int, int, str]:
    """Order the formulas in a way that owes nothing to the order that they came in."""
    return len(models), models[0].design.shape[1], models[0].formula.text


def _yardstick(models: Sequence[Model]) -> Model:
    """Return a quick model with a free spread, as without one BIC takes noise for signal."""
    joint = [x for x in models if x.family.is_joint]
    free = [x for x in models if x not in joint and x.family.distribution.extra_parameters]
    return (free or joint or models)[0]


def _crowded(models: Sequence[Model]) -> dict[str, str]:
    """Find the families whose parts have too few rows for each coefficient."""
    return {
        model.family.label: _CROWDED
        for model in models
        # The linear negative binomial has just the parameters of the plain one.
        if model.family.is_joint and not _is_beta(model)
        if model.family.distribution.name != "negbin1"
        if model.counts.sum(dtype=float) < _PER_PARAMETER * model.design.fixed
    }


def _many_peaks(model: Model, fit: Fitter) -> bool:
    """Say whether so few rows leave a likelihood with a great many peaks in its refits."""
    joint, rows = model.family.distribution, model.counts.sum(dtype=float)
    if joint.one_peak if isinstance(joint, Joint) else model.family.is_concave:
        return False
    if rows < 2 * model.design.fixed:  # a fit could pass through half of them, in any of many ways
        return True
    few = not model.family.is_joint and rows < _PER_PARAMETER * model.design.fixed
    return few and (one := fit(model)) is not None and bool(np.isfinite(one.lead[0]))


def _judged(models: Sequence[Model], fit: Fitter, complete: bool, sole: bool) -> dict[str, str]:
    """Map the families to drop to the reason, given one formula's model under each.

    `complete` says that the formula has every variable of the formulas that it is judged for,
    and `sole` that it is the only one.
    A quasi family stays only if no other does, and otherwise goes without a reason.
    """
    dropped = _crowded(models) | {x.family.label: _PEAKED for x in models if _many_peaks(x, fit)}
    quasi = [model.family.label for model in models if model.likelihood.is_quasi]
    judged = [x for x in models if x.family.label not in (*dropped, *quasi)]
    if judged:
        dropped |= _needless(judged, fit) | _spilling(judged, fit)
    left = [model for model in judged if model.family.label not in dropped]
    if left:
        dropped |= _outclassed(left, fit, complete, sole)
    if (
        len(left) == 1
        and _is_beta(left[0])
        and left[0].design.fixed <= _WIDEST
        and fit(left[0]) is None
    ):
        dropped[left.pop().family.label] = "could not be fitted"
    if left:
        return dropped | dict.fromkeys(quasi, "")
    return dropped if quasi else {}


def _needless(models: Sequence[Model], fit: Fitter) -> dict[str, str]:
    """Find the families with a part that does not earn its place by AIC, or is sorely missed.

    The first kind's refits would keep running to the simpler family, which is slow. On few rows,
    one that might earn its place in some training set stays: to drop it for how it does on the
    held-out rows would flatter the validation of the choice.
    """

    @cache
    def misfit_and_k(model: Model) -> Array:
        if (one := fit(model)) is None:
            return np.full(2, np.nan)
        return np.array([-2 * one.in_sample().own_log_density()[0] @ model.counts, _k(one)])

    named = {x.family.distribution.name: x for x in reversed(models) if not x.family.log_response}
    dropped, sway = {}, _SWAY * (models[0].counts.sum(dtype=float) <= _FEW_ROWS)

    def is_no_better(ratio: float, fewer: float) -> bool:
        return bool((np.sqrt(np.maximum(ratio, 0)) + sway) ** 2 + 2 * fewer <= 0)

    def cannot_gain(base: str) -> bool:
        """Bound an inflated fit by its hurdle's positive counts, and the best fit to the zeros."""
        if not {base, name := f"hurdle_{base}"} <= named.keys() or not (one := fit(named[name])):
            return False
        least = misfit_and_k(named[name])[0] - _deviance_of_zeros(one), _k(one, per_separation=0)
        return is_no_better(*(misfit_and_k(named[base]) - least))

    bases = [name.removeprefix("zi_") for name in named if name.startswith("zi_")]
    # This spares them their search for peaks. A penalised hurdle is no maximum, and so no bound.
    if not models[0].formula.penalised and all(map(cannot_gain, bases)):
        dropped = {named[f"zi_{x}"].family.label: _NO_BETTER.format(named[x].family) for x in bases}
    for name, model in named.items():  # the hurdles come first, and are the quicker to fit
        if not model.family.is_joint or model.family.label in dropped:
            continue
        for simpler in filter(None, map(named.get, LIMITS.get(name, ()))):
            if simpler.family.label in dropped:
                continue
            ratio, fewer = misfit_and_k(simpler) - misfit_and_k(model)
            if is_no_better(ratio, fewer):
                dropped[model.family.label] = _NO_BETTER.format(simpler.family)
            elif (gain := ratio + 2 * fewer) > _HOPELESS and simpler.family.is_joint:
                dropped[simpler.family.label] = f"trails {model.family} by {gain:,.0f} in AIC"
                # Their positive counts have one distribution, which is what has failed.
                if name == "hurdle_negbin" and (twin := named.get("zi_poisson")):
                    dropped[twin.family.label] = f"has too little spread, like {simpler.family}"
    return dropped


def _deviance_of_zeros(hurdle: FittedRegression) -> float:
    """Return the misfit by which a zero part trails the shares of zeros among like rows."""
    model, zero = hurdle.model, hurdle.model.rows.y == 0
    offset = np.zeros(len(zero)) if model.rows.offset is None else model.rows.offset
    found = distinct_rows([*model.design.data.values(), offset], np.inf)
    assert found is not None
    kind, chance = found[1], hurdle.in_sample().parts()["zero"][0]
    share = (np.bincount(kind, model.counts * zero) / np.bincount(kind, model.counts))[kind]
    best, fitted = np.where(zero, [share, chance], [1 - share, 1 - chance])
    return float(2 * np.log(best / fitted) @ model.counts)


def _outclassed(models: Sequence[Model], fit: Fitter, complete: bool, sole: bool) -> dict[str, str]:
    """Find the families that are slow to refit, and that a rival beats whichever tenth is held out.

    Those have several parts, or a likelihood with several peaks, which every refit must search.
    One is not charged for having more parameters than the rival, as a smaller formula would spare
    it most of those. Only under a `sole` formula must a zero part pay its way.
    """
    counts, dropped = models[0].counts, {}
    kinds = {x: (x.family.distribution.kind, x.family.distribution.atoms) for x in models}
    rounded = len({kind == "discrete" for kind, _ in kinds.values()}) > 1

    @cache
    def misfits(one: FittedRegression) -> Array:
        return np.asarray(-2 * one.in_sample().log_density()[0])

    for model in models:
        # Beside counts, densities are not what will be compared.
        sure = complete and not (rounded and kinds[model][0] != "discrete")
        joint = model.family.is_joint
        judged = sure and not _is_beta(model) if joint else not model.family.is_concave
        if not judged or (own := fit(model)) is None:
            continue
        # With one peak in all rows, it may yet be quick, and is dropped only if it is hopeless.
        margin = _CLEARLY if sure and (joint or np.isfinite(own.lead[0])) else _HOPELESS
        rivals = (fit(x) for x in models if x is not model and kinds[x] == kinds[model])
        for rival in filter(None, rivals):
            behind = misfits(own) - misfits(rival)
            charge = 2 * (_k(own, per_separation=0) - _k(rival))
            pays = sole and charge > 0 and _has_zero_part(model) and not _has_zero_part(rival.model)
            gap = behind @ counts + (charge if pays else min(charge, 0) - margin)
            spread = np.sqrt((behind - np.average(behind, weights=counts)) ** 2 @ counts)
            if gap > _SWAY * spread:
                dropped[model.family.label] = f"clearly trails {rival.model.family} by AIC"
                break
    return dropped


def _k(fit: FittedRegression, per_separation: int = _SEPARATED) -> float:
    """Return the parameters that a fit is charged for."""
    extra = fit.model.family.distribution.extra_parameters
    return float(fit.df[0] + extra + per_separation * fit.separated[0])


def _spilling(models: Sequence[Model], fit: Fitter) -> dict[str, str]:
    """Find the families that put probability where the response never is."""
    y, dropped, zeros = models[0].rows.y, {}, {}
    counts = any(model.family.distribution.kind == "discrete" for model in models)
    # The response is taken to be confined by zero, or by zero and one, if it always is.
    if y.min() < 0 or len(models) < 2:
        return {}
    proportion = y.max() <= 1 and not counts and models[0].exposure is None
    low, high = -0.5 if counts else 0.0, 1.0 if proportion else np.inf
    for model in models:
        family, distribution = model.family, model.family.distribution
        below = distribution.mean_range[0] < 0 and not family.log_response
        above = high < distribution.mean_range[1]
        zero = distribution.name in ("poisson", "negbin", "negbin1") and bool(y.min() > 0)
        if not (below or above or zero) or (one := fit(model)) is None:
            continue
        rows = np.arange(0, len(y), max(1, len(y) // _MOST_ROWS))
        fitted, share = (
            one.in_sample()[rows],
            model.counts[rows] / model.counts[rows].sum(dtype=float),
        )
        top = np.log(high) if family.log_response else high
        tails = [(low, False)] * below + [(top, True)] * above + [(0.0, False)] * zero
        outside = sum(share @ np.exp(fitted.log_tail(np.array(q), x)[0]) for q, x in tails)
        expected = outside * model.counts.sum(dtype=float)
        if zero:
            zeros[f"truncated_{distribution.name}"] = expected
        if outside > MOST_OUTSIDE and not (zero and expected < MISSED_ROWS):
            where = "on zero" if zero else "outside 0 to 1" if above else "below zero"
            dropped[family.label] = f"puts {outside:.0%} of the probability {where}"
    for family in (model.family for model in models):
        truncated = isinstance(family.distribution, Truncated)
        if truncated and zeros.get(family.distribution.name, np.inf) < _NO_TRUNCATION:
            dropped[family.label] = "is the same as without truncation"
    return dropped


def _has_zero_part(model: Model) -> bool:
    return isinstance(model.family.distribution, WithZeros)


def _is_beta(model: Model) -> bool:
    """Say whether the family is the one that keeps a proportion in its range, and so must stay."""
    return model.family.distribution.name in ("beta", "hurdle_beta")


def _fit(model: Model) -> FittedRegression | None:
    """Return the fit to all rows, unless it fails or is too rich to judge a family by."""
    if model.design.fixed > min(_WIDEST, np.inf if _is_beta(model) else model.counts.sum() / 2):
        return None
    return fit if (fit := regression_of(model).full).usable[0] else None
