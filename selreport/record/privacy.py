"""What a report or a record must not name: row labels, and levels that may stand for a person."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from selreport.arrays import Array
from selreport.data.sample import Sample
from selreport.findings import Finding
from selreport.procedures.lone_rows import LoneRows, find_lone_rows
from selreport.procedures.regression import Regression
from selreport.results.diagnostics import all_findings
from selreport.results.results import Results

LEAST_NAMED = 5  # rows in a level, a usual least cell size in published tables
_FEW_LEVELS = 12  # a small experiment has few rows a level, but few levels too


def is_personal(codes: Array, sample: Sample) -> Array:
    """Flag each level that singles out one row or one group, or is a rare one among many."""
    sizes = np.bincount(codes, sample.counts)
    personal = sizes < (2 if len(sizes) <= _FEW_LEVELS else LEAST_NAMED)
    if (groups := sample.groups) is not None:
        some_group = np.zeros(len(sizes), dtype=groups.dtype)
        some_group[codes] = groups
        personal |= np.bincount(codes, groups != some_group[codes]) == 0
    return personal


@dataclass(frozen=True)
class Withheld:
    """The personal levels of a comparison's factors.

    Attributes
    ----------
    spellings : list
        Patterns whose one group finds a level, each with the levels' numbers by their text.
    identifiers : set of str
        The columns behind factors whose levels are mostly personal.
    groupings : set of str
        The columns that group random effects.
    """

    spellings: list[tuple[str, dict[str, int]]]
    identifiers: set[str]
    groupings: set[str]

    def hide(self, text: str) -> str:
        """Put a level's number in place of its label, in a coefficient's name or a message."""
        for pattern, numbers in self.spellings:
            text = re.sub(pattern, partial(_numbered, numbers), text)
        return text


def withheld(results: Results) -> Withheld:
    """Return what a comparison's report and record leave unnamed."""
    return results.derive("withheld", lambda: _find(results))


def lone_rows(results: Results, procedure: Regression) -> LoneRows:
    """Return the rows whose responses a procedure's coefficients would give away."""
    return results.derive(("lone_rows", procedure.model), lambda: find_lone_rows(procedure))


def written_findings(results: Results) -> tuple[Finding, ...]:
    """Return every finding as it may be handed over."""
    return results.derive("written_findings", lambda: _reword(results))


def _reword(results: Results) -> tuple[Finding, ...]:
    findings = all_findings(results)
    texts = [finding.by_position or finding.message for finding in findings]
    hidden = {text: withheld(results).hide(text) for text in set(texts)}
    return tuple(replace(x, message=hidden[text]) for x, text in zip(findings, texts, strict=True))


def _find(results: Results) -> Withheld:
    designs = (procedure.model.design for procedure in results.plan.procedures)
    factors = {factor.name: (factor, design) for design in designs for factor in design.factors}
    found = Withheld([], set(), set())
    for procedure in results.plan.procedures:  # a random effect's levels are often people
        for recipe in procedure.model.design.encoding.factors.values():
            found.groupings.update(recipe.kinds if recipe.grouping else ())
    for name, (factor, design) in factors.items():
        personal = is_personal(factor.codes, results.common_scale.sample)
        if personal.mean() > 0.5:
            found.identifiers.update(design.encoding.factors[name].kinds)
        if not (levels := {j + 1: factor.levels[j] for j in np.flatnonzero(personal).tolist()}):
            continue
        in_names = {spell(level): j for j, level in levels.items() for spell in (str, repr)}
        in_messages = {repr(str(level)): j for j, level in levels.items()}
        found.spellings.append(
            (rf"{re.escape(name)}\[(?:[TSHD]\.)?({_any_of(in_names)})\]", in_names)
        )
        found.spellings.append((rf"({_any_of(in_messages)}) of {re.escape(name)}", in_messages))
    return found


def _any_of(texts: dict[str, int]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _numbered(numbers: dict[str, int], match: re.Match[str]) -> str:
    start, end = (at - match.start() for at in match.span(1))
    return f"{match[0][:start]}<level {numbers[match[1]]}>{match[0][end:]}"
