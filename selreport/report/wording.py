"""Findings for a report's reader, who may know no Python: a remedy's call is put in words."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from selreport.findings import Finding
from selreport.record.privacy import written_findings
from selreport.results.results import Results

_FAMILIES = {
    "negbin": "negative binomial",
    "lognormal": "log-normal",
    "negbin1": "linear negative binomial",
    "student_t": "Student t",
    "beta_binomial": "beta-binomial",
    "zi": "zero-inflated",
    "gaussian": "Gaussian",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "quasipoisson": "quasi-Poisson",
    "quasibinomial": "quasi-binomial",
}


def family_name(label: str) -> str:
    """Return a family's name, such as "zi_negbin(log)", in words."""
    name = label.partition("(")[0]
    return _FAMILIES.get(name) or " ".join(_FAMILIES.get(word, word) for word in name.split("_"))


def _families(match: re.Match[str]) -> str:
    names = re.findall(r"'(\w+)'", match[0])
    named = " or ".join(family_name(name) for name in names if name != "auto")
    return " or ".join(
        [f"the {named} family"] * bool(named) + ["another family"] * ("auto" in names)
    )


_PHRASES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"family='\w+'(?: or '\w+')*": _families,
    r"\b(?:zi_|hurdle_|truncated_|beta_)?(?:gaussian|(?:quasi)?(?:poisson|binomial)|negbin1?|gamma|"
    r"lognormal|inverse_gaussian|student_t|tweedie)\([\w=., ]*\)": lambda m: (
        f"the {family_name(m[0])} family"
    ),
    r", (?:as in sr\.Candidate\(|by ending the search).*(?=\.$)": " with terms of its own",
    r"the terms in keep,": "the unpenalised terms,",
    r"take the term out of keep": "penalise the term",
    r"the calibration table": "the plots of its predictions",
    r"\bsr\.ridge\b": "a ridge penalty",
    r"take standard errors from cov_params\('(\w+)'\)": r"use robust (\1) standard errors",
    r"Take terms out of keep": "Penalise more of the terms",
    r"Write \(1 \| (.+?)\)( in a plain formula)? to shrink": r"Give \1 a random effect\2 to shrink",
    r"Write ns\(x, 4\) for": "Use a natural spline in place of",
    r", as in 'y ~ x \| 1'": "",
    r", as in \(1 \| g\)|, with evaluate\(\)| such as ns\(x, 3\)|, ns\(x, 3\),": "",
    r"(?:give|compare by) loss='mse'": "compare by squared error",
    r"Give groups= to resample whole groups, or bootstrap=200 if": "Name the groups to resample "
    "them whole, or ask for the bootstrap if",
    r" Give cv=10 to score all alike\.": "",
    r"Give sigma2= if the variance": "Give the variance if it",
    r"\bvar_weights(?=\.$)": "the variance weight",
}


def report_findings(results: Results, more: Iterable[Finding] = ()) -> tuple[Finding, ...]:
    """Return the findings as a report gives them, after any `more` serious ones of its own."""
    findings = written_findings(results)
    worded = {text: in_words(text) for text in {finding.message for finding in findings}}
    return (*more, *(replace(each, message=worded[each.message]) for each in findings))


def in_words(message: str) -> str:
    """Return a finding's message without the Python that it has for the analyst."""
    for pattern, words in _PHRASES.items():
        message = re.sub(pattern, words, message)
    return re.sub(r"(^|\. )the (?=[\w -]+ family)", r"\1The ", message)
