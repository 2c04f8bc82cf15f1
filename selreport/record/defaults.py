"""Spell out the defaults that an earlier release had, so that its records rerun the same job."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from selreport.assessment.rules import FALLBACKS
from selreport.families import parse_family
from selreport.record.rerun import by_column, written_before

# What family="auto" could stand for in 0.1, with each list before any that it contains.
_GAUSSIANS = ("gaussian", "gaussian(log)")
_AUTO = (
    *(f"poisson negbin {each} gamma inverse_gaussian lognormal" for each in _GAUSSIANS),
    *(f"{each} gamma inverse_gaussian lognormal" for each in _GAUSSIANS),
    *(f"poisson negbin {each}" for each in _GAUSSIANS),
    "binomial(logit) binomial(probit) binomial(cloglog)",
    "poisson negbin",
    "binomial(log)",
    "tweedie",
    *_GAUSSIANS,
)


def call_as_run(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record's call, with the rule, families and resamples that its release chose."""
    call: dict[str, Any] = record["call"]
    if not written_before(record, (0, 2)):
        return call
    arguments, table = call["arguments"], by_column(record)
    candidates = [
        entry | {"family": _families(entry, table)}
        if entry.get("family", arguments["family"]) == "auto"
        else entry
        for entry in call["candidates"]
    ]
    rule = arguments["rule"] or _rule(record)
    if arguments["bootstrap"] == "auto":  # 0.1 drew 200 at any size, and none for any splitter
        arguments = arguments | {"bootstrap": 0 if record["resamples"] is None else 200}
    return {"candidates": candidates, "arguments": arguments | {"rule": rule}}


def _rule(record: Mapping[str, Any]) -> str:
    """Return the default of 0.1, or the criterion that replaced it where it had no pick."""
    replaced = any(finding["code"] == "rule_replaced" for finding in record["findings"])
    if replaced and record["rule"] in FALLBACKS:
        return str(record["rule"])
    if record["folds"]:
        return "cv_1se_paired"
    quasi = all(family.startswith("quasi") for family in by_column(record).get("family", ()))
    return "qaicc" if quasi else "aicc"


def _families(entry: Mapping[str, Any], table: Mapping[str, Any]) -> list[str] | str:
    """Find auto's list among the rows of an entry's formula, or else of its left side."""
    columns = (table.get(column, ()) for column in ("candidate", "formula", "family"))
    rows = [(formula or name, family) for name, formula, family in zip(*columns, strict=False)]
    own = [f for text, f in rows if text == entry["formula"] and entry["kind"] == "formula"]
    own = own or [f for text, f in rows if _left_side(text) == _left_side(entry["formula"])]
    runs = [family for family, _ in groupby(own)]
    for names in _AUTO:
        labels = [parse_family(name).label for name in names.split()]
        if any(runs[at : at + len(labels)] == labels for at in range(len(runs))):
            return labels
    return "auto"


def _left_side(formula: str) -> str:
    return "".join(formula.partition("~")[0].split())
