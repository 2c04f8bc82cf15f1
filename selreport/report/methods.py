"""The methods that a comparison used."""

from collections.abc import Iterator

from selreport.assessment.cv_score import BEYOND_BIC, CAP, FOR_ANY_PREDICTOR, PER_PARAMETER
from selreport.procedures.group_path import GroupPath
from selreport.report.document import Fact, fill
from selreport.report.ranking import nested
from selreport.report.result_views import loss_text
from selreport.results.new_counts import needs_all_cells, quotes_new_counts
from selreport.results.results import Results
from selreport.results.setting import setting_of

_LOSSES = {
    "nll": "It is minus the log probability or density of a row, so it can tell families apart.",
    "deviance": "It is twice a row's log-likelihood ratio against a perfect fit, at dispersion 1.",
    "zero_one": "The event is predicted where its probability exceeds one half.",
}
_WITHIN_FAMILIES = (
    " The likelihood ranks the families. Within one that has a fixed variance function, the same "
    "score on the deviance orders the candidates."
)


def methods(results: Results) -> Iterator[Fact]:
    """State the conventions behind the numbers, for those methods that were used."""
    plan, common_scale, procedures = results.plan, results.common_scale, results.plan.procedures
    fitting = (
        "All candidates use the same rows. Likelihoods keep every constant, and any dispersion or "
        "shape is estimated by maximum likelihood. Model-based standard errors use the expected "
        "information and, where the dispersion is free, Pearson's estimate of it."
    )
    if any(each.model.family.is_joint for each in procedures):
        fitting += " A family with several linear predictors uses the observed information."
    if common_scale.transformed or any(each.model.scale is not None for each in procedures):
        fitting += (
            " A transformed response is scored on the original scale: its density includes the "
            "Jacobian, and its prediction is the mean after transforming back."
        )
    if common_scale.by_interval:
        to = "each count" if common_scale.step == 1 else f"each step of {common_scale.step:,.0f}"
        fitting += f" A continuous family is scored by its probability of rounding to {to}."
    if common_scale.tail_at_zero:
        fitting += " A continuous family scores a zero by its probability of zero or less."
    if common_scale.tail_at_one:
        fitting += " A family with no mass at 1 scores a 1 by its probability of 1 or more."
    yield Fact("Fitting", fitting)
    meaning = "" if plan.loss.own else _LOSSES.get(plan.loss.name, "")
    yield Fact(
        "Loss",
        fill("Errors are means over rows of the {}. {}", loss_text(setting_of(results)), meaning),
    )
    yield Fact("Criteria", _criteria(results))
    if plan.folds is not None:
        yield Fact(
            "Cross-validation",
            f"All candidates share one {plan.folds.description}. The standard error comes from the "
            "spread of the folds' mean losses, and the paired one from the spread of their "
            "differences; as training sets overlap, both are approximate. The one-standard-error "
            "rules take the least k among the candidates within their threshold.",
        )
    if results.rule == "cv_score":
        yield Fact(
            "Score",
            f"In units of chi-square, as for AIC, a row's held-out loss counts at most {CAP:g} "
            f"more than its loss when it is fitted. Then {PER_PARAMETER:g} is added for each "
            f"parameter, and {FOR_ANY_PREDICTOR:g} for having any predictor. A plain model of "
            f"independent rows is charged at most {BEYOND_BIC:g} more than BIC or AICc would, "
            f"and can't win if a larger one leads it by {BEYOND_BIC:g} in BIC. Where a tamer model "
            "has the same variables, one that extrapolates wildly pays for its misses at the "
            "outlying rows behind the very farthest." + (_WITHIN_FAMILIES if plan.families else ""),
        )
    if not results.overridden and not isinstance(validation := nested(results), str):
        samples = "redrawn tables" if needs_all_cells(results) else "random halves of the rows"
        error = (
            "the training error, plus how much more each winner loses on other tables than on its "
            "own. Its interval comes from the spread of those gaps"
            if quotes_new_counts(results)
            else "each winner's mean loss on the rows that played no part in fitting or choosing "
            "it. Its interval comes from the spread, skewness and tail of those losses among "
            "independent rows or groups"
        )
        yield Fact(
            "Validation",
            f"{validation.description} The expected error is {error}. Stability is "
            f"from the share of {samples} that favour the chosen model, lowered because the same "
            "data made the choice.",
        )
    if plan.resamples is not None:
        yield Fact(
            "Bootstrap",
            f"All candidates share {plan.resamples.description}. Efron and Tibshirani's .632+ "
            "estimate blends the training error with the error on the rows that a resample lacks, "
            "leaning on the latter the more a model overfits.",
        )
    if any(each.penalised for each in procedures):
        yield Fact(
            "Penalties",
            "A penalised fit minimises deviance / 2n plus alpha times the penalty, with a free "
            "intercept and columns standardised afresh in each refit. Coefficients are in the "
            "original units. Along a path, the more penalised fit counts as the simpler."
            + " A group lasso penalises each term's root mean square, times the root of its rank."
            * any(isinstance(x, GroupPath) for x in procedures)
            + " Terms named in keep are not penalised." * any(x.keeps for x in procedures),
        )
    if any(each.searches for each in procedures):
        yield Fact(
            "Searches",
            "A search is run again in every fold and resample, so their errors pay for it. The "
            "information criteria of the model that it finds do not.",
        )


def _criteria(results: Results) -> str:
    def has(name: str) -> bool:
        return name in results.table and bool(results.table[name].notna().any())

    parts = {
        "aic": "AIC is -2 log L + 2k, AICc adds 2k(k + 1) / (n - k - 1), and BIC is -2 log L + "
        "k log n.",
        "tic": "TIC replaces AIC's k by an estimate that holds for a wrong model too.",
        "qaic": "QAIC and QAICc divide the parent family's log L by one dispersion, from the model "
        "with all the terms.",
        "cp": "Cp is the mean squared residual plus its optimism, with the noise variance "
        + ("as given." if results.plan.sigma2 else "from a reference model of the same family."),
        "train_err": "A weight is exp(-d / 2), scaled to add to one, where d is a criterion's "
        "distance from its least value.",
    }
    opening = (
        "df is the trace of the hat matrix, and k adds the estimated dispersion and shape "
        "parameters."
    )
    return " ".join([opening, *(text for name, text in parts.items() if has(name))])
