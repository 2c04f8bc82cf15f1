"""Findings, grouped so that a thousand candidates with one finding make one entry."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from selreport.findings import Finding
from selreport.report.document import FindingGroup, Text, fill, series
from selreport.report.ranking import mention, ranking
from selreport.results.results import Results

_FAILURES = ("not_converged", "outside_domain")


def grouped_findings(
    results: Results, findings: Iterable[Finding], variants: int = 3
) -> list[FindingGroup]:
    """Group findings by severity and code.

    What is said of the whole comparison or of the chosen model is always given. Where the other
    candidates have more than `variants` different messages, or notes that differ only in their
    numbers, the best of them stands for all.
    """
    groups: dict[tuple[str, str], dict[str, list[str | None]]] = defaultdict(dict)
    for finding in findings:
        group = groups[finding.severity, finding.code]
        group.setdefault(finding.message, []).append(finding.candidate)
    return [
        FindingGroup(severity, code, subject, message)
        for (severity, code), group in groups.items()
        for subject, message in _entries(results, group, variants, severity == "note")
    ]


def pressing_findings(results: Results, findings: Iterable[Finding]) -> list[FindingGroup]:
    """Return the serious findings and the warnings that bear on the choice.

    Another candidate's do so only where some rule picks it, and it may have lost by a failure.
    """
    picked = set(results.picks.values())
    pressing = (
        finding
        for finding in findings
        if (finding.severity != "note" and finding.candidate in (None, results.choice))
        or (
            finding.severity == "serious"
            and finding.code in _FAILURES
            and finding.candidate in picked
        )
    )
    return grouped_findings(results, pressing, variants=1)


def _entries(
    results: Results, group: dict[str, list[str | None]], variants: int, minor: bool
) -> Iterator[tuple[Text, str]]:
    others = {}
    for message, names in group.items():
        if None in names or results.choice in names:
            yield _subject(results, names), message
        else:
            others[message] = names
    alike = minor and len({re.sub(r"[\d,.]+", "", message) for message in others}) < len(others)
    if len(others) <= variants and not alike:
        yield from ((_subject(results, names), message) for message, names in others.items())
        return
    said = {results.position(str(name)): text for text, names in others.items() for name in names}
    best = next(row for row in ranking(results).tolist() if row in said)
    everyone = [name for names in others.values() for name in names]
    yield fill("{}; {}", _subject(results, everyone), f"for #{best + 1}"), said[best]


def _subject(results: Results, candidates: Sequence[str | None]) -> Text:
    names = [name for name in dict.fromkeys(candidates) if name is not None]
    if not names:
        return ""
    if names == [results.choice]:
        return "The chosen model"
    if len(names) == len(results.table):
        return "Every candidate"
    if len(names) == 1:
        return mention(results, results.position(names[0]))
    others = [name for name in names if name != results.choice]
    rows = sorted(map(results.position, others))
    numbers = series([f"#{row + 1}" for row in rows], most=4)
    if len(others) < len(names):
        return fill("The chosen model, and {}", numbers)
    return fill("Candidates {}", numbers)
