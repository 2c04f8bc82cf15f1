"""From the arguments of `compare` to its results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from selreport.assessment.losses import check_loss, choose_loss
from selreport.assessment.plan import Plan
from selreport.assessment.resamples import make_resamples
from selreport.assessment.run import Assessment, assess
from selreport.assessment.splits import make_folds
from selreport.assessment.workers import Workers
from selreport.columns import as_frame, row_name
from selreport.errors import ArgumentError, FitError, unknown
from selreport.families import Family, parse_family
from selreport.findings import SEVERITIES, Finding
from selreport.footing import OWN_ARGUMENTS, Footing, Request, place
from selreport.formulas import parse
from selreport.inputs import read_inputs
from selreport.per_row import per_row
from selreport.results import BY_VALUE, Call, Results
from selreport.selection.candidates import Entry, entries
from selreport.selection.decisive import decisive_rows
from selreport.selection.rules import (
    CV_RULES,
    FALLBACKS,
    LIKELIHOOD_RULES,
    RULES,
    path_labels,
    pick,
)
from selreport.selection.sets import whole_number
from selreport.selection.table import build_table, candidate_names

PER_ROW = (*OWN_ARGUMENTS, "freq_weights", "groups")
DEFAULT_RESAMPLES = 200


def run(candidates: Any, data: Any, arguments: Mapping[str, Any], workers: Workers) -> Results:
    """Compare the candidates; `arguments` holds the other arguments of `compare`."""
    frame, listed = as_frame(data), list(entries(candidates))
    options = _checked(dict(arguments), listed)
    requests = [_request(entry, frame, options) for entry in listed]
    footing, models = place(requests, frame, {key: options[key] for key in PER_ROW})
    sample = footing.sample

    loss = choose_loss(options["loss"], [model for group in models for model in group], footing)
    binary, seed = footing.event is not None, options["seed"]
    folds = make_folds(options["cv"], sample, frame, y=footing.observed, stratify=binary, seed=seed)
    bootstrap = options["bootstrap"]
    notes: list[Finding] = []
    if isinstance(bootstrap, str) and bootstrap == "auto":
        dependent = folds is not None and folds.own and sample.groups is None
        bootstrap, notes = (0, [_NO_BOOTSTRAP]) if dependent else (DEFAULT_RESAMPLES, [])
    resamples = make_resamples(bootstrap, sample, seed=seed)
    all_quasi = all(
        model.family.distribution.kind == "quasi" for group in models for model in group
    )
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
    findings = [*sample.findings, *notes, *_general_findings(footing, plan, names)]
    findings += [
        Finding(r.code, r.severity, names[r.member], r.message) for r in assessment.remarks
    ]
    picks = _picks(assessment, plan, footing)
    rule, remarks = _usable_rule(rule, options["rule"] is None, picks, findings)
    findings += remarks
    for row, other in decisive_rows(plan, assessment, rule, picks[rule]):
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
        fold_sums=assessment.fold_sums,
        pearson=assessment.columns["pearson"],
        call=_call(listed, options, frame),
        inputs=read_inputs(frame, sample, listed, options, folds),
        workers=workers,
    )


_NO_BOOTSTRAP = Finding(
    "no_bootstrap",
    "note",
    None,
    "The bootstrap was left out, as folds of your own suggest that rows depend on each other. "
    "Give groups= to resample whole groups, or bootstrap=200 if the rows are independent.",
)


def _checked(options: dict[str, Any], listed: Sequence[Entry]) -> dict[str, Any]:
    """Refuse arguments that are wrong whatever the data, and make functions picklable."""
    if not listed:
        raise ArgumentError("There are no candidates. Give at least one formula, such as 'y ~ x'.")
    check_loss(options["loss"])
    rule, sigma2, namespace = options["rule"], options["sigma2"], options["namespace"] or {}
    if rule is not None and not (isinstance(rule, str) and rule in RULES):
        raise unknown("rule", rule, RULES)
    if sigma2 is not None and not (isinstance(sigma2, Real) and 0 < float(sigma2) < np.inf):
        raise ArgumentError(f"sigma2={sigma2!r} can't be used. Give a positive variance, or None.")
    if not isinstance(namespace, Mapping):
        raise ArgumentError("namespace must be a dict from a name to a function or a constant.")
    options["seed"] = whole_number("seed", options["seed"], least=0)
    options["loss"] = _picklable(options["loss"])
    options["namespace"] = {name: _picklable(value) for name, value in namespace.items()}

    brought = [entry.freq_weights for entry in listed]
    if options["freq_weights"] is None and any(weights is not None for weights in brought):
        if not all(np.array_equal(weights, brought[0]) for weights in brought):
            raise ArgumentError(
                "Some statsmodels results were fitted with frequency weights that the other "
                "candidates lack. Give freq_weights= to compare(), for all of them."
            )
        options["freq_weights"] = brought[0]
    return options


def _picklable(value: Any) -> Any:
    """Wrap a Python function, which may be a lambda or defined in a notebook."""
    if not (callable(value) and hasattr(value, "__code__")):
        return value
    from joblib import wrap_non_picklable_objects

    return wrap_non_picklable_objects(value)


def _families(spec: Any) -> tuple[Family, ...] | None:
    """Parse a `family` argument; None stands for "auto"."""
    if isinstance(spec, str) and spec == "auto":
        return None
    families = tuple(map(parse_family, spec if isinstance(spec, list | tuple) else [spec]))
    if not families:
        raise ArgumentError("The list of families is empty. Name at least one, or use 'auto'.")
    return tuple(dict.fromkeys(families))


def _request(entry: Entry, frame: pd.DataFrame, options: Mapping[str, Any]) -> Request:
    candidate = entry.candidate
    own = {key: value for key in OWN_ARGUMENTS if (value := getattr(candidate, key)) is not None}
    roles = [*own.values(), *(options[key] for key in (*PER_ROW, "cv"))]
    excluded = [
        role if isinstance(role, str) else str(role.name)
        for role in roles
        if isinstance(role, str | pd.Series)
    ]
    formula = parse(
        candidate.formula, frame.columns.tolist(), options["namespace"], dot_excludes=excluded
    )
    candidate.check(formula)
    return Request(
        formula, _families(options["family"] if candidate.family is None else candidate.family), own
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


def _picks(assessment: Assessment, plan: Plan, footing: Footing) -> dict[str, int]:
    paths = path_labels(plan.procedures)
    columns = assessment.columns | {
        "k": np.where(assessment.columns["fitted"], assessment.columns["k"], np.nan)
    }
    rules = [rule for rule in RULES if not (footing.mismatch and rule in LIKELIHOOD_RULES)]
    return {rule: at for rule in rules if (at := pick(rule, columns, paths)) is not None}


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


def _general_findings(footing: Footing, plan: Plan, names: Sequence[str]) -> Iterator[Finding]:
    models = [procedure.model for procedure in plan.procedures]
    if footing.event is not None and all(model.family.is_least_squares for model in models):
        message = (
            f"{footing.response} is binary, but the family is Gaussian, which can predict outside "
            "0 to 1 and misstates the likelihood. Use family='binomial'."
        )
        yield Finding("binary_response", "serious", None, message)
    if footing.mismatch:
        message = (
            f"The likelihoods can't be compared, as {footing.mismatch}. So no likelihood criterion "
            "makes a pick; read AIC and BIC only within one family."
        )
        yield Finding("likelihoods_differ", "warning", None, message)
    stand_ins = {
        model.family.label: reference
        for model, reference in zip(models, plan.references, strict=True)
        if plan.sigma2 is None and model.scale is None and not (reference and reference.is_union)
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
    start = 0
    for procedure in plan.procedures:
        if procedure.searches:
            message = (
                "Its terms were chosen by looking at the response, which its AIC, BIC, TIC, Cp, "
                "standard errors and p-values don't charge for. Cross-validation and the bootstrap "
                "repeat the search, and do."
            )
            for name in names[start : start + procedure.size]:
                yield Finding("searched", "warning", name, message)
        start += procedure.size


def _call(listed: Sequence[Entry], options: Mapping[str, Any], frame: pd.DataFrame) -> Call:
    """Reduce the arguments to what a record can hold."""

    def family(spec: Any) -> Any:
        families = None if spec is None else _families(spec)
        return spec if families is None else tuple(each.label for each in families)

    def plain(key: str, value: Any) -> Any:
        if isinstance(value, pd.Series) and key != "bootstrap":
            return per_row(frame, key, value).source or BY_VALUE
        value = value.item() if isinstance(value, np.generic) else value
        return value if value is None or isinstance(value, str | int | float) else BY_VALUE

    def stripped(entry: Entry) -> Entry:
        own = {key: plain(key, getattr(entry.candidate, key)) for key in OWN_ARGUMENTS}
        return Entry(
            replace(entry.candidate, family=family(entry.candidate.family), **own), entry.name
        )

    arguments = {key: plain(key, value) for key, value in options.items()}
    arguments |= {"family": family(options["family"]), "namespace": tuple(options["namespace"])}
    return Call(tuple(map(stripped, listed)), arguments)
