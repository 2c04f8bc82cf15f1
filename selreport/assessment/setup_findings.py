"""Findings that follow from how a comparison was set up, and not from any one fit."""

from collections.abc import Iterator

from selreport.assessment.plan import Plan
from selreport.findings import Finding
from selreport.procedures.common_scale import CommonScale

NO_BOOTSTRAP = Finding(
    "no_bootstrap",
    "note",
    None,
    "The bootstrap was left out, as folds of your own suggest that rows depend on each other. "
    "Give groups= to resample whole groups, or bootstrap=200 if the rows are independent.",
)


def general_findings(common: CommonScale, plan: Plan) -> Iterator[Finding]:
    """Yield the findings about the families, the reference models and the searches."""
    models = [procedure.model for procedure in plan.procedures]
    if common.event is not None and all(model.family.is_least_squares for model in models):
        message = (
            f"{common.response} is binary, but the family is Gaussian, which can predict outside "
            "0 to 1 and misstates the likelihood. Use family='binomial'."
        )
        yield Finding("binary_response", "serious", None, message)
    if common.mismatch:
        message = (
            f"The likelihoods can't be compared, as {common.mismatch}. So no likelihood criterion "
            "makes a pick; read AIC and BIC only within one family."
        )
        yield Finding("likelihoods_differ", "warning", None, message)
    stand_ins = {
        model.family.label: reference
        for model, reference in zip(models, plan.references, strict=True)
        if plan.sigma2 is None and model.has_cp and not (reference and reference.is_union)
    }
    for family, reference in stand_ins.items():
        outcome = (
            "Cp is empty"
            if reference is None
            else f"Cp takes it from {reference.procedure.labels[0]}"
        )
        message = (
            f"A {family} model with all the candidates' terms can't estimate the noise variance "
            f"from these rows, so {outcome}. Give sigma2= if the variance is known."
        )
        yield Finding("cp_reference", "note", None, message)
    for position in (x for x in plan.spared if plan.procedures[x].full.usable.any()):
        message = (
            "It trails by over 10 in both AIC and BIC, and leaving out each row would be slow or "
            "would not test it. So its held-out errors come from ten folds, which makes them "
            "slightly higher than the others' would be. Give cv=10 to score all alike."
        )
        for name in plan.names[plan.members(position)]:
            yield Finding("other_folds", "note", name, message)
    for procedure, members in plan:
        if procedure.searches:
            message = (
                "Its terms were chosen by looking at the response, which its AIC, BIC, TIC, Cp, "
                "standard errors and p-values don't charge for. Cross-validation and the bootstrap "
                "repeat the search, and do."
            )
            for name in plan.names[members]:
                yield Finding("searched", "warning", name, message)
        if not plan.loss.applies(procedure.likelihood):
            message = (
                f"{procedure.model.family.label} has no likelihood, so the default loss, the "
                "negative log-likelihood, can't rank it, and its errors are empty. Its means are "
                "its parent family's, with wider standard errors. To rank it too, give loss='mse'."
            )
            for name in plan.names[members]:
                yield Finding("not_ranked", "note", name, message)
