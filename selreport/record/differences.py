"""Where a rerun's results depart from a record's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from selreport.arrays import Array
from selreport.assessment.rules import CV_RULES
from selreport.data.sample import BLANK, MISSING
from selreport.findings import counted
from selreport.record.benchmarks import benchmark_changes
from selreport.record.build import record_fit, record_outcome, versions
from selreport.record.call import SUPPLIED
from selreport.record.schema import TEXT_COLUMNS
from selreport.record.tolerances import (
    RELATIVE,
    coefficient_tolerances,
    nuisance_tolerances,
    table_tolerances,
)
from selreport.results.fit import fit_of
from selreport.results.results import Results

_NUMBER = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Difference:
    """One way in which a rerun departs from the record.

    Attributes
    ----------
    kind : {"data", "result", "note"}
        A note is something that another release of selreport added or judges otherwise.
    subject : str
        For data, a column or an argument. For a result, a field such as "table.aic".
    message : str
    """

    kind: Literal["data", "result", "note"]
    subject: str
    message: str

    def __str__(self) -> str:
        return self.message


def result_differences(record: dict[str, Any], results: Results) -> Iterator[Difference]:
    """Yield each result that differs by more than floating-point noise."""
    check = _Check(record, results)
    yield from check.setting()
    if len(check.names) != len(results.table):
        yield _differs("table", "The number of candidates", len(check.names), len(results.table))
        return
    yield from check.table()
    yield from check.picks()
    yield from check.chosen()
    yield from check.validation()
    yield from check.findings()
    yield from (Difference("result", *change) for change in benchmark_changes(record, results))


class _Check:
    """A record beside its rerun. Candidates are matched by their position in the table."""

    def __init__(self, record: dict[str, Any], results: Results) -> None:
        self.old, self.new, self.results = record, record_outcome(results), results
        self.old_cells, self.new_cells = _by_column(self.old), _by_column(self.new)
        self.names = self.old_cells["candidate"]
        self.allowed = table_tolerances(results)
        self.same_release = record["versions"]["selreport"] == versions()["selreport"]

    def setting(self) -> Iterator[Difference]:
        old, new = _setting(self.old), _setting(self.new)
        if self.old["call"]["arguments"]["loss"] == SUPPLIED:
            del old["loss", "The loss"]  # a function may go by any name
        for (subject, title), value in old.items():
            if value != new[subject, title]:
                yield _differs(subject, title, value, new[subject, title])

    def table(self) -> Iterator[Difference]:
        on_path = [alpha is not None for alpha in self.new_cells.get("alpha", self.names)]
        for column, old in self.old_cells.items():
            if (new := self.new_cells.get(column)) is None:
                message = f"The record's table has a column {column!r:.60} that the rerun's lacks."
                yield Difference("result", f"table.{column}", message)
                continue
            if column in TEXT_COLUMNS:
                wrong = [a != b for a, b in zip(old, new, strict=True)]
                if column == "candidate" and "alpha" in self.new_cells:
                    for at in np.flatnonzero(np.logical_and(wrong, on_path)).tolist():
                        wrong[at] = not _same_but_last_digits(old[at], new[at])
                rows = np.flatnonzero(wrong)
            else:
                rows = _apart(old, new, self.allowed.get(column, 0))
            yield from _first(f"table.{column}", f"{column!r} of", self.names, old, new, rows)
        for column in (column for column in self.new_cells if column not in self.old_cells):
            yield self._by_release(f"table.{column}", f"The record lacks the column {column!r}.")

    def picks(self) -> Iterator[Difference]:
        old, new = self.old["picks"], self.new["picks"]
        for rule in dict.fromkeys([*old, *new]):
            if rule not in old:
                yield self._by_release(f"picks.{rule}", f"The record lacks the pick of {rule}.")
            elif rule not in new or not self._tied(rule, old[rule], new[rule]):
                yield _differs(f"picks.{rule}", f"The pick of {rule:.60}", old[rule], new.get(rule))

    def chosen(self) -> Iterator[Difference]:
        old, choice = self.old["chosen"], self.results.choice
        if not self._tied(self.results.rule, old["candidate"], choice):
            yield _differs("chosen", "The chosen candidate", old["candidate"], choice)
            return
        name = self.results.table.index[self.names.index(old["candidate"])]
        new, fit = record_fit(self.results, name, withhold=False), fit_of(self.results, name)
        for key, allowed in nuisance_tolerances(self.results, fit).items():
            if _apart([old[key]], [new[key]], allowed).size:
                yield _differs(f"chosen.{key}", f"The chosen fit's {key}", old[key], new[key])
        before, after = (
            [[row[i] for row in x["coefficients"]] for i in range(3)] for x in (old, new)
        )
        if before[0] != after[0]:
            yield _differs("chosen.coefficients", "The list of coefficients", before[0], after[0])
            return
        titles = ("The coefficient", "The standard error of")
        for title, a, b, tolerance in zip(
            titles, before[1:], after[1:], coefficient_tolerances(self.results, fit), strict=True
        ):
            # A record from before these were withheld has their values, which are checked.
            withheld = [j for j in new["withheld"] if a[j] is None]
            rows = np.setdiff1d(_apart(a, b, tolerance), withheld)
            yield from _first("chosen.coefficients", title, before[0], a, b, rows)

    def validation(self) -> Iterator[Difference]:
        old, new = self.old["validation"], self.new["validation"]
        if old is None or new is None:
            if old is not None:
                yield Difference("result", "validation", "The rerun has no nested validation.")
            elif new is not None:
                yield self._by_release("validation", "The record lacks the nested validation.")
            return
        allowed = self.allowed["cv"][[row for row, _ in new["frequencies"]]].max(initial=0)
        for key in ("cv", "cv_se"):
            if _apart([old[key]], [new[key]], allowed).size:
                title = f"The nested validation's {key}"
                yield _differs(f"validation.{key}", title, old[key], new[key])
        shares = [dict(x["frequencies"]) for x in (old, new)]
        a, b = ([share.get(row, 0) for row in range(len(self.names))] for share in shares)
        title = "The share of outer folds won by"
        yield from _first("validation.frequencies", title, self.names, a, b, _apart(a, b, RELATIVE))

    def findings(self) -> Iterator[Difference]:
        old, new = _findings(self.old), _findings(self.new)
        blank = {x["rows"]["dropped"].get(BLANK, 0) for x in (self.old, self.new)}
        for has, lacks, these, others in (
            ("record", "rerun", old, new),
            ("rerun", "record", new, old),
        ):
            for (code, severity), rows in these.items():
                if code == "rows_dropped" and len(blank) > 1:
                    continue  # its severity counts the rows that are blank in unused columns too
                if extra := sorted(rows - others.get((code, severity), set())):
                    about = "" if extra[0] < 0 else f" for {self.names[extra[0]]!r}"
                    more = f" and {len(extra) - 1:,} more" if len(extra) > 1 else ""
                    yield self._by_release(
                        f"findings.{code}",
                        f"The {has} has the finding {code!r:.60} ({severity}){about}{more}, which "
                        f"the {lacks} lacks.",
                    )

    def _tied(self, rule: str, recorded: str, rerun: str) -> bool:
        """Say whether two picks are one row, or rows that the rule can't tell apart."""
        rows = [self.names.index(recorded), self.new_cells["candidate"].index(rerun)]
        return rows[0] == rows[1] or all(
            abs(np.subtract(*self.results.table[column].to_numpy()[rows].clip(-1e300, 1e300)))
            <= self.allowed[column][rows].min()
            for column in ("cv" if rule in CV_RULES else rule, "k")
        )

    def _by_release(self, subject: str, message: str) -> Difference:
        return Difference("result" if self.same_release else "note", subject, message)


def _setting(record: dict[str, Any]) -> dict[tuple[str, str], Any]:
    rows, dropped = record["rows"], dict(record["rows"]["dropped"])
    if BLANK in dropped:  # whether a row is wholly blank depends on unused columns too
        dropped[MISSING] = dropped.get(MISSING, 0) + dropped.pop(BLANK)
    splits = {
        (key, f"The {what} of the {key}"): record[key] and record[key][field]
        for key in ("folds", "resamples")
        for field, what in (("kind", "kind"), ("count", "number"), ("sha256", "fingerprint"))
    }
    return {
        ("rows.used", "The number of rows used"): rows["used"],
        ("rows.n", "The number of observations"): rows["n"],
        ("rows.dropped", "The count of dropped rows"): dropped,
        ("response.name", "The response"): record["response"]["name"],
        ("response.event", "The event"): record["response"]["event"],
        ("loss", "The loss"): record["loss"],
        ("rule", "The rule"): record["rule"],
        **splits,
    }


def _by_column(record: dict[str, Any]) -> dict[str, Sequence[Any]]:
    table = record["table"]
    return dict(zip(table["columns"], zip(*table["rows"], strict=True), strict=True))


def _findings(record: dict[str, Any]) -> dict[tuple[str, str], set[int]]:
    """Return the rows that each kind of finding is about, with -1 for the whole comparison."""
    rows: dict[tuple[str, str], set[int]] = {}
    for finding in record["findings"]:
        key = finding["code"], finding["severity"]
        rows.setdefault(key, set()).update(finding["rows"] or [-1])
    return rows


def _same_but_last_digits(old: str, new: str) -> bool:
    """Compare names that hold a rounded penalty, whose exact value is in the column alpha."""
    if _NUMBER.sub("0", old) != _NUMBER.sub("0", new):
        return False
    a, b = (np.array(_NUMBER.findall(name), dtype=float) for name in (old, new))
    return bool(np.allclose(a, b, rtol=0.011, atol=0))


def _apart(old: Sequence[Any], new: Sequence[Any], allowed: Array | float) -> Array:
    """Return where cells differ by more than is allowed; an empty cell equals only another."""
    a, b = (np.array([np.nan if x is None else float(x) for x in cells]) for cells in (old, new))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.flatnonzero(~((a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= allowed)))


def _differs(subject: str, title: str, old: Any, new: Any, more: str = "") -> Difference:
    before, after = ("empty" if x is None else f"{x!r:.200}" for x in (old, new))
    return Difference("result", subject, f"{title} is {after}, but {before} in the record{more}.")


def _first(
    subject: str,
    title: str,
    names: Sequence[str],
    old: Sequence[Any],
    new: Sequence[Any],
    rows: Array,
) -> Iterator[Difference]:
    """Yield one difference for all the `rows` of a column, quoting the first."""
    for at in rows[:1].tolist():
        more = f" (one of {counted(rows.size, 'difference')})" if rows.size > 1 else ""
        yield _differs(subject, f"{title} {names[at]!r:.200}", old[at], new[at], more)
