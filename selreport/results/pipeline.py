"""From the arguments of `compare` to its results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pandas as pd

from selreport.assessment.contingency import check_family_known, table_finding
from selreport.assessment.decisive import decisive_rows, wild_predictions
from selreport.assessment.default_splits import FOLDS, default_folds, default_resamples
from selreport.assessment.losses import Loss, choose_loss
from selreport.assessment.plan import Plan
from selreport.assessment.rules import (
    CV_RULES,
    FALLBACKS,
    LIKELIHOOD_RULES,
    RULES,
    Contest,
    one_family,
)
from selreport.assessment.run import Assessment, assess
from selreport.assessment.setup_findings import NO_BOOTSTRAP, general_findings
from selreport.assessment.table import build_table, candidate_names
from selreport.assessment.workers import Workers
from selreport.data.columns import as_frame
from selreport.errors import ArgumentError, FitError
from selreport.findings import Finding, by_severity
from selreport.procedures.candidates import Candidate, Entry, entries
from selreport.procedures.common_scale import CommonScale, Request, on_common_scale
from selreport.procedures.from_statsmodels import check_independent, check_same_model
from selreport.procedures.model import Model
from selreport.procedures.plausible import implausible
from selreport.procedures.regression import Regression
from selreport.results.arguments import checked, recorded_call, request
from selreport.results.benchmark_inputs import read_benchmarks
from selreport.results.benchmarks import with_benchmarks
from selreport.results.inputs import read_inputs
from selreport.results.options import Candidates, Data, Options
from selreport.results.results import Results
from selreport.splits.parse import make_folds
from selreport.splits.resamples import make_resamples
from selreport.splits.scheme import Splits

_LIKELY_REFITS = 100  # that a comparison takes the time of, judged before its splits are known


def run(candidates: Candidates, data: Data, options: Options, workers: Workers) -> Results:
    """Compare the candidates."""
    frame, listed = as_frame(data), list(entries(candidates))
    options = checked(options, listed)
    common, models = _models(listed, frame, options)
    every_model = [model for group in models for model in group]
    loss = choose_loss(options.loss, every_model, common)
    rule = options.rule or "cv_score"
    if options.rule is None and options.cv is None:
        rule = "qaicc" if all(model.likelihood.is_quasi for model in every_model) else "aicc"

    named = [
        (entry.name, entry.candidate.procedures(model))
        for entry, group in zip(listed, models, strict=True)
        for model in group
    ]
    procedures = tuple(procedure for _, group in named for procedure in group)
    refits = _LIKELY_REFITS * (options.cv is not None)
    workers.expect(
        refits * sum(x.cost for x in procedures), max(x.model.stored_cells for x in procedures)
    )
    folds, spared, resamples, notes = _splits(options, common, frame, procedures, loss)
    _check_rule(rule, common, every_model, bool(folds), bool(resamples))
    if rule == "tic" and any(x.shrinks for x in procedures):
        raise ArgumentError(
            "Penalised fits, smooths and random effects have no TIC, so rule='tic' can't choose "
            "among these candidates. Use the default rule or 'aic', or leave those out."
        )
    sample, names = common.sample, candidate_names(named)
    plan = Plan(
        procedures,
        names,
        loss,
        folds,
        resamples,
        sample.groups,
        options.sigma2,
        spared,
        sample.columns,
    )
    benchmarks = read_benchmarks(options, frame, common, plan)
    assessment = assess(plan, workers)
    findings = [*sample.findings, *notes, *general_findings(common, plan), *assessment.findings]

    contest = Contest.of(plan, comparable=common.mismatch is None)
    picks = {r: at for r in RULES if (at := contest.pick(r, assessment.columns)) is not None}
    rule, replaced = _usable_rule(rule, options.rule is None, picks, findings)
    findings += [*replaced, *_about_the_choice(plan, contest, assessment, rule, picks, common)]
    results = Results(
        table=build_table(plan, assessment, sample.n, contest.comparable),
        picks={name: names[position] for name, position in picks.items()},
        rule=rule,
        findings=by_severity(findings),
        common_scale=common,
        plan=plan,
        contest=contest,
        fitted=assessment.columns["fitted"],
        fold_sums=assessment.fold_sums,
        row_losses=assessment.row_losses,
        capped_losses=assessment.capped_losses,
        pearson=assessment.columns["pearson"],
        call=recorded_call(listed, options, frame),
        inputs=read_inputs(frame, sample, listed, options, folds),
        workers=workers,
    )
    return with_benchmarks(results, benchmarks)


def _about_the_choice(
    plan: Plan,
    contest: Contest,
    assessment: Assessment,
    rule: str,
    picks: Mapping[str, int],
    common: CommonScale,
) -> list[Finding]:
    """Return what single rows did to the choice, or else that the rows are a table's cells."""
    chosen, sample = picks[rule], common.sample
    if plan.folds is not None:
        if common.auto_note and rule == "cv_score":
            check_family_known(plan.cv_score, chosen, assessment.columns, sample.n)
        if on_table := table_finding(plan.cv_score, chosen, assessment.columns, sample.n):
            return [on_table]
    return [
        *decisive_rows(plan, contest, assessment, rule, chosen, sample),
        *wild_predictions(plan, assessment, rule, chosen, sample),
    ]


def _models(
    listed: Sequence[Entry], frame: pd.DataFrame, options: Options
) -> tuple[CommonScale, list[list[Model]]]:
    """Return the common scale, and each entry's models on it."""
    requests = [request(entry, frame, options) for entry in listed]
    plain = [type(entry.candidate) is Candidate for entry in listed]
    screen = partial(implausible, sole=plain == [True], sets=not all(plain))
    common, models = on_common_scale(requests, frame, options.per_row, screen)
    for entry, asked in zip(listed, requests, strict=True):
        if entry.result is not None:
            check_same_model(entry.result, asked, frame, common.sample.rows)
            if options.per_row.get("groups") is None:
                check_independent(entry.result)
    return common, list(_without_echoes(listed, requests, models))


def _without_echoes(
    listed: Sequence[Entry], requests: Sequence[Request], models: Sequence[list[Model]]
) -> Iterator[list[Model]]:
    """Keep one copy of the model that formulas become where a family ignores their other parts."""
    first: dict[tuple[str, str], list[str]] = {}
    for entry, asked, group in zip(listed, requests, models, strict=True):
        if type(entry.candidate) is not Candidate or entry.name or asked.own:
            yield group
            continue
        parts = [side.text for side in asked.parts.values()]
        origins = (first.setdefault((x.formula.text, x.family.label), parts) for x in group)
        yield [x for x, origin in zip(group, origins, strict=True) if origin == parts] or group


def _splits(
    options: Options,
    common: CommonScale,
    frame: pd.DataFrame,
    procedures: Sequence[Regression],
    loss: Loss,
) -> tuple[Splits | None, dict[int, Splits], Splits | None, list[Finding]]:
    """Return the folds, those of `Plan.spared`, the resamples, and any finding about them."""
    sample, seed, bootstrap, notes = common.sample, options.seed, options.bootstrap, []
    cv, repeats = FOLDS if options.cv_is_auto else options.cv, options.repeats
    slow: Sequence[int] = ()
    if options.cv_is_auto and repeats is None:
        cv, repeats, slow = default_folds(procedures, sample, loss)
    make = partial(
        make_folds,
        sample=sample,
        frame=frame,
        y=common.observed,
        stratify=common.event is not None,
        seed=seed,
        groups=options.groups,
        repeats=repeats or 1,
    )
    folds, ten = make(cv), make(FOLDS) if slow else None
    spared = dict.fromkeys(slow, ten) if ten else {}
    if isinstance(bootstrap, str) and bootstrap == "auto":
        bootstrap = default_resamples(procedures, sample, common.observed, loss)
        if folds is not None and folds.dependent and sample.groups is None:
            bootstrap, notes = 0, [NO_BOOTSTRAP]
    return folds, spared, make_resamples(bootstrap, sample, seed=seed), notes


def _check_rule(
    rule: str,
    common_scale: CommonScale,
    models: Sequence[Model],
    has_folds: bool,
    has_resamples: bool,
) -> None:
    if rule in CV_RULES and not has_folds:
        raise ArgumentError(f"rule={rule!r} needs cross-validation. Set cv, or use rule='aicc'.")
    if rule == "boot_632plus" and not has_resamples:
        raise ArgumentError("rule='boot_632plus' needs resamples. Set bootstrap=200.")
    if rule == "cp" and not one_family(models):
        raise ArgumentError(
            "Cp measures only the squared error of the mean, so it can't choose among families. "
            "Use the default rule or 'aicc', or compare one family at a time."
        )
    if rule in LIKELIHOOD_RULES and common_scale.mismatch:
        raise ArgumentError(
            f"The rule {rule!r} can't rank these candidates: {common_scale.mismatch}. Use "
            "cross-validation with loss='mse' or 'mae'."
        )


def _usable_rule(
    rule: str, by_default: bool, picks: Mapping[str, int], findings: Sequence[Finding]
) -> tuple[str, list[Finding]]:
    """Return the rule, or a criterion in its place where the default finds no finite score."""
    if rule in picks:
        return rule, []
    for other in FALLBACKS if by_default else ():
        if other in picks:
            message = (
                f"No candidate has a finite score for {RULES[rule]}, so the choice is by "
                f"{RULES[other]}. The other findings say why."
            )
            return other, [Finding("rule_replaced", "serious", None, message)]
    codes = ("failed", "not_converged", "outside_domain", "tic_undefined", "cp_reference")
    causes = [f"{f.candidate or 'All'}: {f.message}" for f in findings if f.code in codes]
    others = f" These rules do have a pick: {', '.join(picks)}." if picks else ""
    raise FitError(
        f"No candidate has a finite score for rule={rule!r}.{others} {' '.join(causes[:2])}".strip()
    )
