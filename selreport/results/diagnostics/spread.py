"""A check that the spread of the responses is what a constant dispersion gives, in every row."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtri

from selreport.arrays import Array
from selreport.assessment.remedies import takes_dispersion, takes_joint
from selreport.findings import Finding, listed
from selreport.formulas.syntax import quote_name
from selreport.results.diagnostics.ranking import equal_bins, mid_shares
from selreport.results.diagnostics.table_checks import Tried, independent_share
from selreport.results.estimate import Estimate
from selreport.results.variables import Variable, variables_of_model

SPREAD_RATIO = 2.0  # of the mean absolute residuals, in the widest class and the narrowest
SPREAD_LEVEL = 0.001  # for all the variables together
_CLASSES, _CLASS_ROWS = 5, 10
_LEVEL_ROWS = 10  # from which a row has little say in its own random effect
_MOST_ROWS, _MOST_VARIABLES = 5000, 30
_LONGEST_ADVICE = 120  # characters, of whole terms


def changing_spread(fit: Estimate, tried: Tried) -> Iterator[Finding]:
    """Compare the sizes of the quantile residuals between classes of each variable, by their ranks.

    Ranks keep heavy tails from passing for a change of spread (Fligner and Killeen's idea).
    """
    model, sample = fit.model, fit.common_scale.sample
    varies = getattr(model.formula, "dispersion", None) is not None
    if model.family.distribution.kind != "continuous" or varies:
        return
    rows = np.arange(sample.size)
    if len(rows) > _MOST_ROWS:
        rows = np.random.RandomState(0).choice(rows, _MOST_ROWS, replace=False)
    counts, predictive = model.counts[rows].astype(float), fit.predictive[rows]
    size = np.abs(ndtri(np.exp(predictive.tails().below).mean(axis=0).clip(1e-4, 1 - 1e-4)))
    ranks, found = mid_shares(size, counts), []
    names = [x for x in model.formula.variables if x not in model.formula.response.variables]
    for name in [*names[:_MOST_VARIABLES], None]:  # None stands for the fitted mean
        column = None if name is None else sample.columns[name]
        values = _linear(fit, rows) if column is None else column.values[rows]
        is_text = column is not None and column.kind == "text"
        classes = values.astype(np.intp) if is_text else equal_bins(values, counts, _CLASSES)
        if (enough := (weight := np.bincount(classes, counts)) >= _CLASS_ROWS).sum() > 1:
            means, places = (
                np.bincount(classes, counts * x)[enough] / weight[enough] for x in (size, ranks)
            )
            statistic = 12 * weight[enough] @ (places - 0.5) ** 2  # Kruskal and Wallis's
            statistic *= independent_share(sample.groups, counts.sum())
            chance = chdtrc(len(means) - 1, statistic) * (len(names[:_MOST_VARIABLES]) + 1)
            if chance < SPREAD_LEVEL and means.max() > SPREAD_RATIO * means.min():
                # A variable is named before the fitted mean, as it makes for a better remedy.
                found.append((statistic * (1 if column else 0.5), means.max() / means.min(), name))
    if not found:
        return
    _, ratio, name = max(found, key=lambda each: each[0])
    labels = [x.label for x in model.formula.terms if not x.penalised and name is None]
    named = names[:_MOST_VARIABLES] if name is None else [name]
    variables = variables_of_model(model, sample.columns, model.counts)
    labels = labels or [_term_for(fit, x, variables[x], rows) for x in named]
    fitting = np.cumsum([len(x) + 3 for x in labels]) <= _LONGEST_ADVICE
    terms = " + ".join(labels[: max(fitting.sum(), 1)])
    remedy = f"model the spread, as in sr.Candidate(formula, dispersion={f'~ {terms}'!r})"
    if not takes_dispersion(model.family):
        remedy = f"use the default link, and {remedy}"
    elif not takes_joint(tried.procedure):
        kind = "path" if tried.procedure.penalised else "search"
        remedy = f"put a plain formula in place of the {kind}, and {remedy}"
    elif tried.procedure.searches:
        remedy = f"model the spread, by ending the search's formula with {f'| {terms}'!r}"
    if rare := [x for x in named if _has_rare_levels(variables[x])]:
        remedy = f"merge the levels of {listed(rare, 3)} that have one or two rows, and {remedy}"
    spoilt = "likelihoods" if fit.cov_type == "CR2" else "standard errors and likelihoods"
    if model.likelihood.mean_needs_spread:
        spoilt = f"the means, and the {spoilt},"
    message = (
        f"The spread changes with {name or 'the fitted mean'}: the residuals are "
        f"{min(ratio, 999):,.1f} times as large in one part of its range as in another, so "
        f"{spoilt} are off. If no term is missing from the mean, {remedy}."
    )
    yield Finding("changing_spread", "warning", fit.name, message)


def _has_rare_levels(variable: Variable) -> bool:
    """Say whether a level has no spread of its own once a row is left out."""
    return variable.has_levels and np.bincount(variable.grid[1], variable.counts).min() <= 2


def _term_for(fit: Estimate, name: str, variable: Variable, rows: Array) -> str:
    """Return a term in one variable that can follow its effect on the spread."""
    model, term = fit.model, quote_name(name)
    column, recipes = variable.column, model.design.encoding.factors.values()
    if variable.has_levels or any(x.grouping and name in x.kinds for x in recipes):
        return term if column.kind in ("text", "bool") else f"factor({term})"
    if column.kind == "date":
        term = f"as.numeric({term})"
    if len(np.unique(column.values[rows])) <= _CLASS_ROWS:
        return term
    # Beyond its last knot, a spline in a long tail takes the spread to absurd values.
    if (shift := variable.log_shift) is not None:
        term = f"log({term} + {shift:.2g})" if shift else f"log({term})"
    return f"ns({term}, 4)"


def _linear(fit: Estimate, rows: Array) -> Array:
    """Return the linear predictor, less the effects of small levels, which echo their residuals."""
    design = fit.model.design
    if design.fixed == design.shape[1]:
        return fit.predictive.linear[0, rows]
    kept = (np.arange(design.shape[1]) < design.fixed) | (design.nonzeros >= _LEVEL_ROWS)
    return design.take(rows).sparse(np.flatnonzero(kept)) @ fit.beta[kept]
