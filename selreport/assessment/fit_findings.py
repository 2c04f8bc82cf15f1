"""Findings about how a procedure's fits and refits went."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from selreport.arrays import Array
from selreport.assessment.remedies import (
    default_link,
    either,
    fewer_terms,
    merged_levels,
    other_families,
    ridge,
)
from selreport.families.zero_inflated import ZeroInflated
from selreport.findings import Finding, Severity, counted, listed
from selreport.procedures.aliases import aliased_columns, aliases
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.procedure import Tally
from selreport.procedures.regression import Regression
from selreport.procedures.safeguards import BOUND
from selreport.procedures.separation import diverging_columns, harmless_columns, remote_values
from selreport.procedures.unknown_rows import INVOLVED

_CLOSE_PEAK = 10  # in scaled deviance, as a model so far behind in AIC has next to no support
_NO_INFLATION = 1e-3  # a chance of an extra zero that no prediction would show
_FEWER_TERMS = {
    "mean": "take terms out of the formula",
    "zero": "give the zero part fewer terms, as in 'y ~ x | 1'",
    "dispersion": "give the dispersion fewer terms",
}


def fit_findings(
    fits: FittedRegression, names: Sequence[str], columns: Mapping[str, Array]
) -> Iterator[Finding]:
    """Describe a procedure's fits to all rows, given their names and their columns of the table."""
    model, family, penalised = fits.model, fits.model.family, fits.procedure.penalised
    distribution, fitted = family.distribution, columns["fitted"]

    for m in np.flatnonzero(~fitted).tolist():
        message = f"The fit failed, so no rule can pick it. {_failure(fits, m)}"
        yield Finding("failed", "serious", names[m], message)
    for m in np.flatnonzero(fitted & ~fits.usable).tolist():
        message = (
            "The fit did not converge, so its likelihood is below the maximum and its coefficients "
            f"are unreliable.{either(default_link(model), fewer_terms(model))}"
        )
        yield Finding("not_converged", "serious", names[m], message)
    for m in np.flatnonzero(fitted & fits.separated).tolist():
        if message := _remote(fit := fits[[m]]):
            yield Finding("separation", "serious", names[m], message)
        elif isinstance(fit, FittedJoint):
            yield from _at_infinity(fit, names[m])
        else:
            yield Finding("separation", "serious", names[m], _separation(fit))
    for m in np.flatnonzero(fitted & fits.has_aliases).tolist():
        if message := _aliased(fits[[m]]):
            yield Finding("aliased", "warning", names[m], message)

    for m in np.flatnonzero(fitted & distribution.at_boundary(fits.nuisance)).tolist():
        message = (
            "The negative binomial's alpha is 0: the counts vary no more than a Poisson's, so this "
            "is the Poisson fit, charged for one more parameter. The Poisson suffices."
            if fits.shape[m, 0] == 0
            else f"The {distribution.shape_name} is at the end of its range, "
            f"{fits.shape[m, 0]:.3g}, so a neighbouring family may suit better."
        )
        yield Finding("boundary", "warning", names[m], message)
    for m in np.flatnonzero(fitted & fits.at_edge()).tolist():
        message = (
            f"The maximum lies where a mean reaches the end of its range, which {family.label} "
            "does not prevent. Standard errors are rough there. Use the default link."
        )
        if distribution.name == "student_t":
            message = (
                f"The degrees of freedom are held at their floor of {fits.shape[m, 0]:.3g}. Lower "
                "ones would fit a part of the rows ever more closely and give up on the rest. The "
                "standard errors take them as known. Look for a missing term, or tied responses."
            )
        yield Finding("boundary", "warning", names[m], message)
    for m in np.flatnonzero(fitted * (runaway := fits.runaway_rows())).tolist():
        message = (
            f"The highest peak of the likelihood gives up on {counted(int(runaway[m]), 'row')}, "
            f"where the fitted mean is infinite or far beyond every response: {family.label} "
            "charges little for a mean that is too large. Don't predict from this fit."
        ) + either(other_families(model, ["gamma", "lognormal"]), "take logs of skewed predictors")
        yield Finding("boundary", "serious", names[m], message)
    if not fits.procedure.shrinks:
        yield from _several_peaks(fits, names, fitted)

    if penalised:
        message = "TIC is not defined for penalised fits, so it is empty along this whole path."
        yield Finding("tic_undefined", "note", names[0], message)
    elif fits.procedure.shrinks:
        message = "TIC is empty, as it is not defined for smooths and random effects."
        yield Finding("tic_undefined", "note", names[0], message)
    elif distribution.kind != "quasi":
        for m in np.flatnonzero(fitted & ~np.isfinite(columns["df_tic"])).tolist():
            cause = (
                "a single row or group determines one of its parameters, and TIC would reward that"
                if fits.converged[m]
                else "the fit has no finite maximum"
            )
            yield Finding("tic_undefined", "note", names[m], f"TIC is empty, as {cause}.")


def _failure(fits: FittedRegression, member: int) -> str:
    model = fits.model
    if fits.saturated[member]:
        return (
            "It has as many coefficients as there are rows, which leaves nothing to estimate the "
            f"dispersion from.{either(fewer_terms(model), ridge(model))}"
        )
    if model.family.is_joint:
        varies = getattr(model.formula, "dispersion", None) is not None
        far = "look for far values in the dispersion's variables" * varies
        return (
            "Its likelihood has no maximum, or none was found: the dispersion falls to zero "
            "where rows are fitted exactly."
        ) + either(far, _FEWER_TERMS["dispersion"] * varies, fewer_terms(model))
    return (
        f"No coefficients were found at which {model.family.label} gives every row a valid mean."
        + either(default_link(model))
    )


def _several_peaks(
    fits: FittedRegression, names: Sequence[str], fitted: Array
) -> Iterator[Finding]:
    sound = "A gamma or Poisson with the log link, a log-normal and a logit have one peak each."
    if isinstance(fits.model.family.distribution, ZeroInflated):
        sound = (
            "A hurdle has one peak, and so as a rule has a constant zero part, as in 'y ~ x | 1'."
        )
    for m in np.flatnonzero(fitted & fits.converged & np.isfinite(leads := fits.lead)).tolist():
        lead = leads[m]
        message = (
            "The likelihood has several peaks, and this fit is the highest that was found. The "
            f"next has other coefficients, and a scaled deviance that is greater by {lead:.3g}. "
            "Standard errors describe one peak only, and other software may stop at another. "
            + sound
        )
        yield Finding(
            "several_peaks", "warning" if lead < _CLOSE_PEAK else "note", names[m], message
        )


def _remote(fit: FittedRegression) -> str:
    count, values = remote_values(fit)
    return bool(count) * (
        f"In {counted(count, 'row')}, the value of {listed(values)} lies so far beyond the others "
        "that the response is predicted perfectly, and rounding leaves some coefficients without "
        "standard errors. If that is a typing error or a code for a missing value, replace it with "
        "NaN. Otherwise take the variable's log."
    )


def _separation(fit: FittedRegression) -> str:
    if fit.procedure.penalised:  # which keeps every other coefficient finite
        if fit.procedure.keeps and np.ptp(fit.model.rows.y):
            return (
                "Some rows are predicted perfectly by the terms in keep, so no penalty gives a "
                "finite maximum, and the coefficients that diverge are arbitrary. Merge sparse "
                "levels, or take the term out of keep."
            )
        return (
            "The response has no events, or nothing else, so the intercept has no finite maximum "
            "and no penalty changes the fit. Check the response and the rows used."
        )
    if fit.procedure.shrinks and not fit.unpenalised.procedure.full.separated.any():
        return (
            "The smooths or random effects predict the rows perfectly, so REML takes their penalty "
            "away and the likelihood has no finite maximum. The criteria use its supremum, and "
            "flatter this fit. Use plain terms, or fewer smooths with a lower k."
        )
    positions = set(fit.model.design.term_of[np.flatnonzero(diverging_columns(fit))])
    terms = [term for j, term in enumerate(fit.model.formula.terms) if j in positions]
    factors = {factor.name for factor in fit.model.design.factors}
    shrunk = next((f"(1 | {x.label})" for x in terms if x.factors <= factors), None)
    culprits = listed(term.label for term in terms) or "the intercept"
    where = " in a plain formula" * fit.procedure.searches  # as most searches refuse it
    remedies = [
        f"write {shrunk}{where} to shrink sparse levels" if shrunk else "",
        merged_levels(fit.model),
        "drop the term",
        ridge(fit.model),
    ]
    return (
        f"Some rows are predicted perfectly by {culprits}, so the "
        "likelihood has no finite maximum. The criteria use its supremum; the coefficients that "
        "diverge are arbitrary and have no standard errors."
    ) + (either(*remedies) if terms else " Check the response and the rows used.")


def _at_infinity(fit: FittedJoint, name: str) -> Iterator[Finding]:
    """Tell a part that has vanished, which is harmless, from coefficients that diverge."""
    diverging = diverging_columns(fit)
    harmless = harmless_columns(fit)[: len(diverging)]
    diverging &= ~harmless
    if fit.is_log_series[0]:
        yield Finding("boundary", "warning", name, _log_series(fit))
    for meaning in fit.vanished().values():
        message = (
            f"{meaning}. So this is the fit without that part, charged for it all the same, and "
            "the part's coefficients mean nothing. The simpler family suffices."
        )
        yield Finding("boundary", "warning", name, message)
    # A hurdle's unknown amounts are flat too, but the finding `aliased` is theirs.
    parts = np.abs(aliases(fit).relations) * fit.unpenalised.problem.basis.scale[:, None]
    unknown = diverging & (parts > INVOLVED * parts.max(axis=0, initial=0)).any(axis=1)
    unknown &= not fit.fits.complete[0]
    if (diverging & ~unknown).any() or not (harmless.any() or unknown.any()):
        names = listed(fit.model.design.names[j] for j in np.flatnonzero(diverging))
        message = (
            f"The likelihood has no finite maximum in {names or 'some coefficients'}. The criteria "
            "use its supremum; those coefficients are arbitrary and have no standard errors. "
            + _diverging_parts(fit, diverging)
        )
        yield Finding("separation", "serious", name, message)


def _log_series(fit: FittedJoint) -> str:
    others = other_families(fit.model, ["negbin", "zi_negbin"] * fit.joint.has("zero"))
    return (
        "The dispersion alpha is infinite: the positive counts follow a logarithmic series, which "
        "is the limit of the truncated negative binomial. The predictions, the criteria and the "
        "slopes hold, but the intercepts of the count and the dispersion mean nothing."
    ) + either(others and f"to have them, {others}")


def _diverging_parts(fit: FittedJoint, diverging: Array) -> str:
    """Say which parts have these columns, why they diverge, and what to do."""
    model, joint, y = fit.model, fit.joint, fit.model.rows.y
    columns = np.flatnonzero(diverging)
    parts = [
        x
        for x, at in zip(joint.parts, fit.columns, strict=True)
        if np.isin(np.r_[at], columns).any()
    ]
    roles = {part.role for part in parts}
    if roles == {"zero"} and (certain := _chance_zeros(fit)):
        assert isinstance(joint, ZeroInflated)
        return (
            f"There is little or no inflation: the zero part only makes {counted(certain, 'zero')} "
            "certain, as it can by chance, and inflates no other row. Use "
            f"family={joint.base.name!r}, or give the zero part no terms, as in 'y ~ x | 1'."
        )
    if model.likelihood.levels:
        return "The terms rule out some level of the response in some rows." + either(
            merged_levels(model), fewer_terms(model)
        )
    if (
        "mean" in roles
        and 0 in joint.parts[0].blind_to
        and joint.kind == "discrete"
        and y.max() <= 1
    ):
        return "No count is above 1, which leaves the count part nothing to fit. " + (
            "Use family='binomial'." if np.ptp(y) else "Check the response and the rows used."
        )
    # A part that is an intercept alone has no terms to lose.
    stored = zip(joint.parts, fit.problem.matrix.parts, strict=True)
    reducible = {part.role for part, own in stored if own.width > 1} & roles
    remedies = [remedy for role, remedy in _FEWER_TERMS.items() if role in reducible]
    which = " and ".join(f"the {part.name} part" for part in parts) or "a part"
    return f"In some rows, {which} can predict perfectly or vanish." + (
        either(merged_levels(model), *remedies) if remedies else " Try a simpler family."
    )


def _chance_zeros(fit: FittedJoint) -> float:
    """Count the zeros that a zero part makes certain, if that is all it does and BIC won't pay."""
    joint, model = fit.joint, fit.model
    if not isinstance(joint, ZeroInflated):
        return 0
    y, counts, fitted = model.rows.y, model.counts.astype(float), fit.in_sample()
    inflated = fitted.parts()["zero"][0] > _NO_INFLATION
    plain = next(joint.base.expand(y, fitted.predictors[:-1], None))
    gain = (fitted.own_log_density() - plain)[0] @ counts
    charge = fit.problem.matrix.parts[-1].width * np.log(counts.sum()) / 2
    return float(counts @ inflated) if gain < charge and not y[inflated].any() else 0


def _aliased(fit: FittedRegression) -> str:
    lost = [fit.model.design.names[j] for j in np.flatnonzero(aliased_columns(fit))]
    related = aliases(fit).names if isinstance(fit, FittedJoint) else []  # which reads every row
    blind = [name for name in related if name not in lost]
    left_out = (
        f"Left out {counted(len(lost), 'column')} that the other columns determine: "
        f"{listed(lost)}. The degrees of freedom count the rest, and the fit is unaffected."
    )
    unknown = (
        f"Among the rows past the hurdle, the other columns determine {listed(blind)}, as where a "
        "level has only zeros. So new rows like those zeros can't be predicted. Merge that level "
        "with another, or put its term in the zero part too."
    )
    return " ".join([left_out] * bool(lost) + [unknown] * bool(blind))


def refit_findings(
    procedure: Regression,
    names: Sequence[str],
    tallies: Mapping[str, tuple[Tally, int]],
    fitted: Array,
    of_fits: Sequence[Finding],
) -> Iterator[Finding]:
    """Describe the refits, given each scheme's tally and number of splits under its name."""
    model, found = procedure.model, {(each.code, each.candidate) for each in of_fits}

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
            "error are infinite, so that it gains nothing by failing."
        ) + either(fewer_terms(model), default_link(model))
        yield Finding(
            "not_converged", severity("failed", m, "serious", "warning"), names[m], message
        )
    for m in members("separated"):
        message = (
            f"The likelihood had no finite maximum in {where('separated', m)}. Their held-out "
            f"means were kept at least {BOUND:g} from the ends of their range, so a wrong one "
            "costs much but not infinitely."
        )
        if model.family.is_joint:
            lacking = ", or the training rows lacked a category" * bool(model.likelihood.levels)
            message = (
                f"The likelihood had no finite maximum in {where('separated', m)}, as a part "
                f"vanished in some rows or predicted them perfectly{lacking}. Held-out "
                f"probabilities were kept from falling much below {BOUND:g}, so a wrong one costs "
                "much but not infinitely."
            )
        if ("separation", names[m]) in found:
            message += " The fit to all rows has none either, and its finding gives the remedy."
        elif procedure.penalised:  # only what is not penalised can diverge
            message += " Take terms out of keep." if procedure.keeps else " The events are too few."
        else:
            message += either(merged_levels(model), fewer_terms(model), ridge(model))
        yield Finding("separation", severity("separated", m, "warning", "note"), names[m], message)
    for m in members("unseen"):
        levels = sorted(set().union(*(tally.levels.get(m, ()) for tally, _ in tallies.values())))
        message = (
            f"For {where('unseen', m, 'held-out row')}, the training rows lacked the level "
            f"({listed(f'{level!r} of {factor}' for factor, level in levels)}), so the training "
            "rows' average effect stood in for it. Consider merging rare levels."
        )
        yield Finding("unseen_level", severity("unseen", m, "warning", "note"), names[m], message)
    for m in members("undetermined"):
        message = (
            f"In {where('undetermined', m)}, the training rows left a coefficient undetermined, "
            "as with a rare 0/1 column or an empty cell. The solution of least norm was used."
        )
        yield Finding("undetermined", "note", names[m], message)
    for m in members("outside"):
        message = (
            f"For {where('outside', m, 'held-out row')}, the predicted mean was outside the range "
            f"that {model.family.label} allows, which makes the likelihood and deviance "
            "infinite."
        ) + either(default_link(model), "give loss='mse', which stays finite")
        yield Finding(
            "outside_domain", severity("outside", m, "serious", "warning"), names[m], message
        )
