"""Findings about how a procedure's fits and refits went. Their candidate is filled in later."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.assessment.held_out import BOUND, Troubles
from selreport.assessment.procedure import Procedure
from selreport.assessment.separation import diverging_columns
from selreport.findings import Severity, counted, listed
from selreport.solver.problem import Status


class Remark(NamedTuple):
    """A finding about one member of a procedure."""

    member: int
    code: str
    severity: Severity
    message: str


def fit_remarks(procedure: Procedure, columns: Mapping[str, Array]) -> Iterator[Remark]:
    """Describe the fits to all rows."""
    fits, family = procedure.full, procedure.model.family
    distribution, fitted = family.distribution, columns["fitted"]
    for m in np.flatnonzero(~fitted).tolist():
        cause = (
            "It has as many coefficients as there are rows, which leaves nothing to estimate the "
            "dispersion from. Use fewer terms, or a penalty."
            if np.isfinite(fits.theta[m]).all()
            and procedure.model.saturated(fits.df[m], procedure.model.counts.sum())
            else f"No coefficients were found at which {family.label} gives every row a valid "
            "mean. Try the family's default link."
        )
        yield Remark(m, "failed", "serious", f"The fit failed, so no rule can pick it. {cause}")
    for m in np.flatnonzero(fitted & (fits.status == Status.NOT_CONVERGED)).tolist():
        message = (
            "The fit did not converge, so its likelihood is below the maximum and its coefficients "
            "are unreliable. Try the family's default link, or fewer terms."
        )
        yield Remark(m, "not_converged", "serious", message)
    for m in np.flatnonzero(fitted & (fits.status == Status.SEPARATED)).tolist():
        yield Remark(m, "separation", "serious", _separation(procedure, m))
    if procedure.alphas is None:
        yield from _aliased(procedure, fitted)

    for m in np.flatnonzero(fitted & distribution.at_boundary(fits.nuisance)).tolist():
        message = (
            "The negative binomial's alpha is 0: the counts vary no more than a Poisson's, so this "
            "is the Poisson fit, charged for one more parameter. The Poisson suffices."
            if fits.shape[m, 0] == 0
            else f"The {distribution.shape_name} is at the end of its range, "
            f"{fits.shape[m, 0]:.3g}, so a neighbouring family may suit better."
        )
        yield Remark(m, "boundary", "warning", message)
    if not family.unbounded:
        yield from _mean_at_edge(procedure, fitted)

    if procedure.alphas is not None:
        message = "TIC is not defined for penalised fits, so it is empty along this whole path."
        yield Remark(0, "tic_undefined", "note", message)
    elif distribution.kind != "quasi":
        for m in np.flatnonzero(fitted & ~np.isfinite(columns["df_tic"])).tolist():
            cause = (
                "a single row or group determines one of its parameters, and TIC would reward that"
                if fits.status[m] == Status.CONVERGED
                else "the fit has no finite maximum"
            )
            yield Remark(m, "tic_undefined", "note", f"TIC is empty, as {cause}.")


def _separation(procedure: Procedure, member: int) -> str:
    model = procedure.model
    if procedure.alphas is not None:  # A penalty keeps every other coefficient finite.
        return (
            "The response has no events, or nothing else, so the intercept has no finite maximum "
            "and no penalty changes the fit. Check the response and the rows used."
        )
    positions = set(model.design.term_of[diverging_columns(procedure, procedure.full[[member]])])
    terms = [term.label for j, term in enumerate(model.formula.terms) if j in positions]
    return (
        f"Some rows are predicted perfectly by {listed(terms) or 'the intercept'}, so the "
        "likelihood has no finite maximum. The criteria use its supremum; the coefficients that "
        "diverge are arbitrary and have no standard errors. Merge sparse levels, drop the term, "
        "or use sr.ridge."
    )


def aliased_columns(procedure: Procedure, member: int) -> Array:
    """Return which design columns a member's fit to all rows leaves out as aliased."""
    fit = procedure.full[[member]]
    aliased = np.ones(procedure.model.design.shape[1], dtype=bool)
    if (span := procedure.span(fit)) is None:
        aliased[procedure.problem.basis.kept] = False
        return aliased
    aliased[span.columns[span.live]] = False
    return aliased if fit.masks is None else aliased & fit.masks[0]


def _aliased(procedure: Procedure, fitted: Array) -> Iterator[Remark]:
    fits, names = procedure.full, procedure.model.design.names
    width = len(names) if fits.masks is None else fits.masks.sum(axis=1)
    for m in np.flatnonzero(fitted & (fits.df < width)).tolist():
        lost = [names[j] for j in np.flatnonzero(aliased_columns(procedure, m))]
        message = (
            f"Left out {counted(len(lost), 'column')} that the other columns determine: "
            f"{listed(lost)}. The degrees of freedom count the rest, and the fit is unaffected."
        )
        yield Remark(m, "aliased", "warning", message)


def _mean_at_edge(procedure: Procedure, fitted: Array) -> Iterator[Remark]:
    fits, family = procedure.full, procedure.model.family
    low, high = family.distribution.mean_range
    y = procedure.model.rows.y
    if not ((y == low) | (y == high)).any():
        return
    for m in np.flatnonzero(fitted & (fits.status == Status.CONVERGED)).tolist():
        eta = procedure.problem.eta(fits.theta[[m]])
        step = 1e-5 * np.abs(eta).mean()
        if not (family.valid(eta - step) & family.valid(eta + step)).all():
            message = (
                f"The maximum lies where a mean reaches the end of its range, which {family.label} "
                "does not prevent. Standard errors don't hold there. Use the default link."
            )
            yield Remark(m, "boundary", "warning", message)


def refit_remarks(
    procedure: Procedure, tallies: Mapping[str, tuple[Troubles, int]], fitted: Array
) -> Iterator[Remark]:
    """Describe the refits, given each scheme's tally and number of splits under its name."""

    def where(field: str, member: int, noun: str | None = None) -> str:
        counts = (
            (int(getattr(tally, field)[member]), size, name)
            for name, (tally, size) in tallies.items()
        )
        return " and ".join(
            f"{counted(count, noun)} in the {name}" if noun else f"{count:,} of {size:,} {name}"
            for count, size, name in counts
            if count
        )

    def members(field: str) -> list[int]:
        counts = sum(getattr(tally, field) for tally, _ in tallies.values())
        return np.flatnonzero(fitted & (counts > 0)).tolist()

    def severity(field: str, member: int, in_folds: Severity, otherwise: Severity) -> Severity:
        in_cv = "folds" in tallies and getattr(tallies["folds"][0], field)[member]
        return in_folds if in_cv else otherwise

    for m in members("failed"):
        message = (
            f"The refit failed or did not converge in {where('failed', m)}. Those estimates of its "
            "error are infinite, so that it gains nothing by failing. Try the default link."
        )
        yield Remark(m, "not_converged", severity("failed", m, "serious", "warning"), message)
    for m in members("separated"):
        message = (
            f"The likelihood had no finite maximum in {where('separated', m)}. Their held-out "
            f"means were kept at least {BOUND:g} from the ends of their range, so a wrong one "
            "costs much but not infinitely. Merging sparse levels or a penalty would avoid this."
        )
        yield Remark(m, "separation", severity("separated", m, "warning", "note"), message)
    for m in members("unseen"):
        levels = sorted(set().union(*(tally.levels.get(m, ()) for tally, _ in tallies.values())))
        message = (
            f"For {where('unseen', m, 'held-out row')}, the training rows lacked the level "
            f"({listed(f'{level!r} of {factor}' for factor, level in levels)}), so the training "
            "rows' average effect stood in for it. Consider merging rare levels."
        )
        yield Remark(m, "unseen_level", severity("unseen", m, "warning", "note"), message)
    for m in members("undetermined"):
        message = (
            f"In {where('undetermined', m)}, the training rows left a coefficient undetermined, "
            "as with a rare 0/1 column or an empty cell. The solution of least norm was used."
        )
        yield Remark(m, "undetermined", "note", message)
    for m in members("outside"):
        message = (
            f"For {where('outside', m, 'held-out row')}, the predicted mean was outside the range "
            f"that {procedure.model.family.label} allows, which makes the likelihood and deviance "
            "infinite. A log or logit link can't do this."
        )
        yield Remark(m, "outside_domain", severity("outside", m, "serious", "warning"), message)
