"""From the arguments of `compare` to its results."""

from collections.abc import Mapping, Sequence
from typing import Any

from selreport.arguments import PER_ROW, checked, recorded_call, request
from selreport.assessment.losses import choose_loss
from selreport.assessment.plan import Plan
from selreport.assessment.resamples import make_resamples
from selreport.assessment.run import assess
from selreport.assessment.splits import make_folds
from selreport.assessment.workers import Workers
from selreport.caveats import NO_BOOTSTRAP, general_findings
from selreport.columns import as_frame, row_name
from selreport.errors import ArgumentError, FitError
from selreport.findings import SEVERITIES, Finding
from selreport.footing import Footing, place
from selreport.inputs import read_inputs
from selreport.results import Results
from selreport.selection.candidates import entries
from selreport.selection.decisive import decisive_rows
from selreport.selection.from_statsmodels import check_same_model
from selreport.selection.rules import (
    CV_RULES,
    FALLBACKS,
    LIKELIHOOD_RULES,
    RULES,
    Contest,
)
from selreport.selection.table import build_table, candidate_names

DEFAULT_RESAMPLES = 200


def run(candidates: Any, data: Any, arguments: Mapping[str, Any], workers: Workers) -> Results:
    """Compare the candidates; `arguments` holds the other arguments of `compare`."""
    frame, listed = as_frame(data), list(entries(candidates))
    options = checked(dict(arguments), listed)
    requests = [request(entry, frame, options) for entry in listed]
    footing, models = place(requests, frame, {key: options[key] for key in PER_ROW})
    sample = footing.sample
    for entry, asked in zip(listed, requests, strict=True):
        if entry.result is not None:
            check_same_model(entry.result, asked, frame, sample.rows)

    every_model = [model for group in models for model in group]
    loss = choose_loss(options["loss"], every_model, footing)
    binary, seed = footing.event is not None, options["seed"]
    folds = make_folds(
        options["cv"],
        sample,
        frame,
        y=footing.observed,
        stratify=binary,
        seed=seed,
        groups=options["groups"],
    )
    bootstrap = options["bootstrap"]
    notes: list[Finding] = []
    if isinstance(bootstrap, str) and bootstrap == "auto":
        dependent = folds is not None and folds.own and sample.groups is None
        bootstrap, notes = (0, [NO_BOOTSTRAP]) if dependent else (DEFAULT_RESAMPLES, [])
    resamples = make_resamples(bootstrap, sample, seed=seed)
    all_quasi = all(model.family.distribution.kind == "quasi" for model in every_model)
    rule = options["rule"] or ("cv_1se_paired" if folds else "qaicc" if all_quasi else "aicc")
    _check_rule(rule, footing, bool(folds), bool(resamples))

    named = [
        (entry.name, entry.candidate.procedures(model))
        for entry, group in zip(listed, models, strict=True)
        for model in group
    ]
    procedures = tuple(procedure for _, group in named for procedure in group)
    plan = Plan(procedures, loss, folds, resamples, sample.groups, options["sigma2"])
    assessment = assess(plan, workers)
    for reference in filter(None, plan.references):
        reference.procedure.release()

    names = candidate_names(named)
    findings = [*sample.findings, *notes, *general_findings(footing, plan, names)]
    findings += [
        Finding(r.code, r.severity, names[r.member], r.message) for r in assessment.remarks
    ]
    contest = Contest.of(plan, names, comparable=footing.mismatch is None)
    picks = {r: at for r in RULES if (at := contest.pick(r, assessment.columns)) is not None}
    rule, remarks = _usable_rule(rule, options["rule"] is None, picks, findings)
    findings += remarks
    for row, other in decisive_rows(plan, contest, assessment, rule, picks[rule]):
        message, by_position = (
            f"The held-out loss of {row_name(index, sample.rows[row])} alone decides the choice: "
            f"without it the rule picks {names[other]}. Check that row for an error."
            for index in (sample.full_index, None)
        )
        chosen = names[picks[rule]]
        findings.append(Finding("decisive_row", "serious", chosen, message, by_position))

    return Results(
        table=build_table(names, procedures, assessment, sample.n, footing.mismatch is None),
        picks={name: names[position] for name, position in picks.items()},
        rule=rule,
        findings=tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))),
        footing=footing,
        plan=plan,
        contest=contest,
        fitted=assessment.columns["fitted"],
        fold_sums=assessment.fold_sums,
        pearson=assessment.columns["pearson"],
        call=recorded_call(listed, options, frame),
        inputs=read_inputs(frame, sample, listed, options, folds),
        workers=workers,
    )


def _check_rule(rule: str, footing: Footing, has_folds: bool, has_resamples: bool) -> None:
    if rule in CV_RULES and not has_folds:
        raise ArgumentError(f"rule={rule!r} needs cross-validation. Set cv, or use rule='aicc'.")
    if rule == "boot_632plus" and not has_resamples:
        raise ArgumentError("rule='boot_632plus' needs resamples. Set bootstrap=200.")
    if rule in LIKELIHOOD_RULES and footing.mismatch:
        raise ArgumentError(
            f"The rule {rule!r} can't rank these candidates: {footing.mismatch}. Use "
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
