"""The decision, in sentences drawn from the numbers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from selreport.arrays import Array
from selreport.assessment.rules import CV_RULES, RULES, score_column
from selreport.findings import Finding, counted
from selreport.procedures.parts import other_factors
from selreport.report.document import (
    Block,
    Fact,
    Facts,
    Findings,
    Paragraph,
    Text,
    code,
    fill,
    series,
    strong,
)
from selreport.report.document.numbers import (
    fixed,
    percent,
    significant,
    to_within,
    trimmed,
    with_error,
)
from selreport.report.findings import grouped_findings, pressing_findings
from selreport.report.judgement import judgement
from selreport.report.ranking import (
    SHORT,
    column,
    mention,
    nested,
    paired_difference,
    ranking,
    runner_up,
    short_name,
)
from selreport.report.result_views import error_figures, response_text, spells
from selreport.report.wording import family_name
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.new_counts import quotes_new_counts
from selreport.results.results import Results
from selreport.results.setting import setting_of
from selreport.results.uncertainty import close_rivals
from selreport.results.validation import Validation

_MOST_WARNINGS = _MOST_RIVALS = 3  # on the first screen
_MOST_KEPT = 12


def decision(
    results: Results, findings: Sequence[Finding], verdicts: Sequence[Paragraph]
) -> Iterator[Block]:
    """Say what was chosen, how sure that is, what error to expect and what to worry about."""
    validation = nested(results)
    yield Paragraph(_lead(results), "lead")
    yield Facts(list(_headline(results, validation, findings)), headline=True)
    yield from judgement(results)
    title = "The rule's pick." if results.overridden else "The choice."
    yield Paragraph((strong(title), " ", _rule(results), _classic(results)))
    close = _close(results)
    sureness = (
        *_stability(results, validation),
        *_rivals(results, close),
        *_runner_up(results, close),
    )
    if sureness:
        yield Paragraph((strong("How sure it is."), sureness))
    yield Paragraph((strong("The error to expect."), " ", _expected(results, validation)))
    yield from verdicts

    pressing = pressing_findings(results, findings)
    serious = sum(group.level == "serious" for group in pressing)
    shown = pressing[: max(serious, _MOST_WARNINGS)]
    if not pressing:
        verdict = "The checks raised no serious finding or warning that bears on the choice."
        if any(finding.severity != "note" for finding in findings):
            verdict += " A later section has some about other candidates."
    else:
        verdict = "these bear on the choice" if len(shown) > 1 else "this bears on the choice"
        verdict = verdict.capitalize() if serious else f"Nothing is serious, but {verdict}"
        verdict += ":" if shown == pressing else ", and a later section has more:"
    yield Paragraph((strong("What to worry about."), " ", verdict))
    if shown:
        yield Findings(shown)


def _lead(results: Results) -> Text:
    written = str(results.table.at[results.choice, "formula"])
    fit = estimate_of(results, results.choice)
    formula: Text = ""
    if fit.penalised:
        formula = _kept(fit)
    elif not spells(results.choice, written):
        formula = fill(", which is {}", code(written))
    opening = "The chosen model" if len(results.table) > 1 else "The only candidate"
    return fill(
        "{} is {}{}, with the {} family and the {} link.",
        opening,
        code(short_name(results, results.position(results.choice))),
        formula,
        family_name(fit.model.family.label),
        fit.link_name,
    )


def _kept(fit: Estimate) -> Text:
    """Name the terms that a penalty left in the chosen model."""
    terms, kept = fit.model.formula.terms, [code(term.label) for term in fit.kept_terms]
    if not kept:
        return ", which keeps no term"
    share = "every term" if len(kept) == len(terms) else f"{len(kept)} of {len(terms):,} terms"
    return fill(", which keeps {} ({})", share, series(kept, _MOST_KEPT))


def _headline(
    results: Results, validation: Validation | str, findings: Sequence[Finding]
) -> Iterator[Fact]:
    if isinstance(validation, Validation):
        error, interval, null = error_figures(validation)
        yield Fact("Expected error", error, f"(95% interval {interval}); {null} with no predictors")
        if len(results.table) > 1 or validation.stability < 1:
            chance = "chance that fresh data lead to the same model"
            yield Fact("Stability", _chance(validation.stability), chance)
    if len(results.table) > 1:
        # A rule that has no score for this model, as AIC for a quasi family, is no vote against it.
        chosen = results.position(results.choice)
        votes = [
            name == results.choice
            for rule, name in results.picks.items()
            if not np.isnan(column(results, score_column(rule))[chosen])
        ]
        yield Fact("Agreement", f"{sum(votes)} of {len(votes)}", "rules pick this model")
    levels = [group.level for group in grouped_findings(results, findings)]
    rest = " and ".join(counted(levels.count(x), x) for x in ("warning", "note") if x in levels)
    serious = sum(group.level == "serious" for group in pressing_findings(results, findings))
    if serious:
        yield Fact("Findings", f"{serious} serious", rest and f"besides {rest}")
    else:
        yield Fact("Findings", "None serious" if rest else "None", rest and f"({rest})")


def _chance(share: float) -> str:
    """Show an estimated chance, which a simulation can't prove to be zero."""
    return percent(max(share, 1e-9))


def _rule(results: Results) -> Text:
    size, sample = len(results.table), results.common_scale.sample
    rows = counted(sample.n, "row" if sample.n == sample.size else "observation")
    rule = fill("{} ({})", RULES[results.rule], code(results.rule))
    if size == 1:
        return fill("It was fitted to {}, and {} had nothing else to pick.", rows, rule)
    return fill(
        "{} was picked from {} candidates, each fitted to the same {}, by {}{}",
        f"#{results.position(results.picks[results.rule]) + 1}" if results.overridden else "It",
        f"{size:,}",
        rows,
        rule,
        _threshold(results),
    )


def _threshold(results: Results) -> str:
    """Finish the sentence on the rule with the numbers that decided its pick."""
    chosen, rule = results.position(results.picks[results.rule]), results.rule
    if rule not in CV_RULES:
        return f", which is {_score(rule, column(results, rule)[chosen], 4)}."
    if rule == "cv_score" and _on_table(results) and results.ruled_out.any():
        return ". In a table, that puts last any candidate that a larger one plainly beats in BIC."
    if rule == "cv_score":
        return (
            ". That is the error on held-out rows, of which no single one may count too much, plus "
            "a small charge for each parameter."
        )
    if rule == "cv_min":
        return "."
    cv, excess = column(results, "cv"), column(results, "cv_diff")[chosen]
    least = results.position(results.picks["cv_min"])
    if rule == "cv_1se":
        error = column(results, "cv_se")[least]
        show = to_within([error])
        return (
            ": the simplest candidate whose cross-validated error is within one standard error of "
            f"the least. The threshold is {show(cv[least])} + {show(error)} = "
            f"{show(cv[least] + error)}, and it scores {show(cv[chosen])}."
        )
    meaning = (
        ": the simplest candidate whose cross-validated error exceeds the least by no more than "
        "one standard error of that difference."
    )
    errors = column(results, "cv_diff_se")
    if chosen != least:
        show = to_within([errors[chosen]])
        threshold = show(errors[chosen])
        return f"{meaning} Its excess is {show(excess)}, against a threshold of {threshold}."
    k, paths = column(results, "k"), results.contest.paths
    is_simpler = np.where(paths == paths[chosen], np.arange(len(k)) < chosen, k < k[chosen] - 1e-6)
    simpler = np.flatnonzero(is_simpler & np.isfinite(cv) & (cv - cv[least] > errors))
    meaning += " It has the least error itself"
    if not len(simpler):
        return f"{meaning}." if is_simpler.any() else f"{meaning}, and no candidate is simpler."
    nearest = simpler[cv[simpler].argmin()]
    show = to_within([errors[nearest]])
    return (
        f"{meaning}; the best simpler candidate, #{nearest + 1}, has an excess of "
        f"{show(cv[nearest] - cv[least])} against a threshold of {show(errors[nearest])}."
    )


def _on_table(results: Results) -> bool:
    return any(finding.code == "contingency_table" for finding in results.findings)


def _score(rule: str, value: float, digits: int) -> str:
    """Show a loss to some digits, and a criterion, whose scale is absolute, to one decimal."""
    return significant(value, digits) if rule in ("cp", "boot_632plus") else fixed(value, 1)


def _classic(results: Results) -> Text:
    name = results.picks.get("cv_1se")
    if name is None or results.rule == "cv_1se" or len(results.table) == 1:
        return ""
    verdict: Text = "agrees"
    if name != results.picks[results.rule]:
        verdict = ("picks ", mention(results, results.position(name)))
    return fill(" The classic one-standard-error rule ({}) {}.", code("cv_1se"), verdict)


def _runner_up(results: Results, close: Array | None) -> Iterator[Text]:
    chosen, other = results.position(results.choice), runner_up(results)
    if other is None or results.overridden:
        if len(results.table) > 1 and not results.overridden:
            yield " No other candidate has a finite score, so there is no runner-up."
        return
    is_named = close is not None and other in _off_path(results, close)[:_MOST_RIVALS]
    yield fill(" The runner-up is {}.", f"#{other + 1}" if is_named else mention(results, other))
    rule = results.rule
    if rule not in CV_RULES:
        scores, weight = column(results, rule), column(results, f"weight_{rule}")
        gap = scores[other] - scores[chosen]
        yield f" Its {SHORT[rule]} is "
        yield (
            f"higher by {_score(rule, gap, 2)}" if gap > 1e-9 * abs(scores[chosen]) else "the same"
        )
        if np.isfinite(weight[chosen]):
            yield (
                f", and it has {percent(weight[other])} of the {SHORT[rule]} weight to the chosen "
                f"model's {percent(weight[chosen])}"
            )
        yield "."
    if quotes_new_counts(results) or (paired := paired_difference(results, other, chosen)) is None:
        return
    difference, error = paired
    if max(abs(difference), error) <= 1e-9 * abs(column(results, "cv")[chosen]):
        yield " The two have the same cross-validated error in every fold."
        return
    # Rivals are told by the rows' capped losses, with which the folds' standard error can clash.
    clashes = close is not None and bool(other in close) == (abs(difference) > 2 * error)
    size = significant(abs(difference), 2) if clashes else with_error(abs(difference), error)
    yield f" Its cross-validated error is {'higher' if difference > 0 else 'lower'} by {size}."


def _close(results: Results) -> Array | None:
    """Return the rows that are too close to call, the best first; None if that can't be asked."""
    if results.plan.folds is None or len(results.table) == 1:
        return None
    order = ranking(results)
    return order[close_rivals(results)[order]]


def _off_path(results: Results, rows: Array) -> Array:
    """Return those of some rows that are not other penalties on the chosen model's path."""
    paths = results.contest.paths
    return rows[paths[rows] != paths[results.position(results.choice)]]


def _rivals(results: Results, close: Array | None) -> Iterator[Text]:
    if close is None:
        return
    others = _off_path(results, close)
    names = [mention(results, row) for row in others[: _MOST_RIVALS + 1]]
    if len(others) > len(names):
        names[-1] = counted(len(others) - _MOST_RIVALS, "other")
    if len(on_path := np.setdiff1d(close, others)):
        alphas = column(results, "alpha")[[results.position(results.choice), *on_path]]
        names.append(f"the penalties from {trimmed(alphas.min(), 2)} to {trimmed(alphas.max(), 2)}")
    if quotes_new_counts(results):
        yield fill(" On redrawn tables, {} also won.", series(names)) if names else ""
    elif names:
        yield fill(
            " These data can't tell it from {}: the held-out errors differ by under two standard "
            "errors.",
            series(names),
        )
    else:
        yield (
            " With outlying losses capped, every other candidate's held-out error differs by over "
            f"two standard errors{', or the counts reject it' * bool(results.ruled_out.any())}."
        )


def _stability(results: Results, validation: Validation | str) -> Iterator[Text]:
    if isinstance(validation, str) or (len(results.table) == 1 and validation.stability == 1):
        return
    share = validation.stability
    same = "a model with the same terms" if results.locate(results.choice)[0].adaptive else "it"
    lead = "lead the rule" if results.overridden else "lead"
    yield f" The chance that fresh data of this size would {lead} to {same}"
    yield f" is about {_chance(share)}".replace("about <", "under ").replace("about >", "over ")
    among_several = share < 0.5 and not results.overridden
    kind = "model" if _no_better(results, validation) else "good model"
    yield f", so take it as one {kind} among several." if among_several else "."


def _no_better(results: Results, validation: Validation) -> bool:
    """Say whether a model with terms is expected to predict no better than one without."""
    fit = estimate_of(results, results.choice)
    has_terms = bool(fit.kept_terms or other_factors(fit.model.formula))
    return has_terms and validation.cv >= validation.null_cv


def _expected(results: Results, validation: Validation | str) -> Text:
    response = fill("The response is {}.", response_text(results.common_scale.described))
    loss = setting_of(results).loss_words
    if isinstance(validation, str):
        return fill(
            "None can be quoted. {} The loss is the mean {}. {}", validation, loss, response
        )
    if not math.isfinite(validation.cv):
        figure = f"The mean {loss} on new rows is infinite, as some held-out prediction failed"
    else:
        error, interval, null = error_figures(validation)
        where = "For a missing cell" if _on_table(results) else "On new rows like these"
        where = "For new counts in these cells" if quotes_new_counts(results) else where
        figure = f"{where}, expect a mean {loss} of {error} (95% interval {interval})"
        if "squared error" in loss and not results.plan.loss.own:
            figure += f", whose square root is {significant(math.sqrt(validation.cv))}"
        figure += f". With no predictors it would be {null}"
        figure += ", so don't count on the model to predict" * _no_better(results, validation)
    source = "This is from nested cross-validation, which pays for having made a choice."
    if quotes_new_counts(results):
        source = (
            "This is the training error plus its optimism on redrawn tables. It allows for no more "
            "overdispersion than the residuals show."
        )
    elif len(results.table) == 1:
        source = "This is from cross-validation."
    elif results.overridden:
        source = (
            "This is the model's own cross-validated error. A judgement can't be repeated in each "
            "fold, so the figure is too low if these results swayed it."
        )
    elif np.isinf(column(results, "cv")[results.position(results.choice)]):
        source += " The chosen model's own cross-validated error is infinite."
    return fill("{}. {} {}", figure, source, response)
