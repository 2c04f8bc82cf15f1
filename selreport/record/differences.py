"""Where a rerun's results depart from a record's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from selreport.arrays import Array
from selreport.assessment.rules import CV_RULES, score_column
from selreport.data.sample import BLANK, MISSING
from selreport.findings import counted
from selreport.record.benchmarks import benchmark_changes
from selreport.record.build import record_fit, versions
from selreport.record.call import SUPPLIED
from selreport.record.changes import explanations
from selreport.record.numbers import HUGE, apart
from selreport.record.rerun import Rerun
from selreport.record.schema import TEXT_COLUMNS
from selreport.record.tolerances import RELATIVE, coefficient_tolerances, nuisance_tolerances
from selreport.results.fit import fit_of
from selreport.results.results import Results

_NUMBER = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?")

_WIDEST_INTERVAL = 20  # standard errors, whose noise an interval's end carries
_STABILITY = 0.005  # rounding may tip the choice in a half-sample or two, of 500
_THIRD_DIGIT = 0.011  # the relative step in the last digit of a penalty, as a name gives it


@dataclass(frozen=True)
class Difference:
    """One way in which a rerun departs from the record.

    Attributes
    ----------
    kind : {"data", "result", "note"}
        A note differs only because another release of selreport wrote the record.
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
        yield check.differs(
            "table", "The number of candidates", len(check.names), len(results.table)
        )
        return
    yield from check.table()
    yield from check.picks()
    yield from check.chosen()
    yield from check.validation()
    yield from check.findings()
    yield from (Difference("result", *change) for change in benchmark_changes(check))


class _Check(Rerun):
    """The comparison of each field. A change since the record's release makes a note of it."""

    def __init__(self, record: dict[str, Any], results: Results) -> None:
        super().__init__(record, results)
        self.same_release = record["versions"]["selreport"] == versions()["selreport"]
        self.explain = explanations(self)
        self.explained: dict[str, tuple[Array, str]] = {}  # by subject: the rows, and a reason

    def setting(self) -> Iterator[Difference]:
        old, new = _setting(self.old), _setting(self.new)
        if self.old["call"]["arguments"]["loss"] == SUPPLIED:
            del old["loss", "The loss"]  # a function may go by any name
        for (subject, title), value in old.items():
            if value != new[subject, title]:
                yield self.differs(subject, title, value, new[subject, title])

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
            else:
                wrong = apart(old, new, self.allowed.get(column, 0)).tolist()
            # A difference from the best candidate moves with the best candidate's error.
            follows = (
                self._explained_by("table.cv", rows=self._best()) if "cv_diff" in column else None
            )
            yield from self._rows(f"table.{column}", f"{column!r} of", old, new, wrong, follows)
        for column in (column for column in self.new_cells if column not in self.old_cells):
            yield self._by_release(f"table.{column}", f"The record lacks the column {column!r}.")

    def picks(self) -> Iterator[Difference]:
        old, new = self.old["picks"], self.new["picks"]
        for rule in dict.fromkeys([*old, *new]):
            if rule not in old:
                yield self._by_release(f"picks.{rule}", f"The record lacks the pick of {rule}.")
            elif rule not in new or not self._tied(rule, old[rule], new[rule]):
                title, follows = f"The pick of {rule:.60}", self._explained_by(_scores(rule))
                yield self.differs(f"picks.{rule}", title, old[rule], new.get(rule), follows)

    def chosen(self) -> Iterator[Difference]:
        old, choice, rule = self.old["chosen"], self.results.choice, self.results.rule
        row = self.names.index(old["candidate"])
        if not self._tied(rule, old["candidate"], choice):
            picked = old["candidate"] == self.old["picks"].get(rule)
            follows = self._explained_by(f"picks.{rule}") if picked else None
            yield self.differs("chosen", "The chosen candidate", old["candidate"], choice, follows)
            if follows is None or not self.results.fitted[row]:
                return
        name = self.results.table.index[row]
        new, fit = record_fit(self.results, name, withhold=False), fit_of(self.results, name)
        for key, allowed in nuisance_tolerances(self.results, fit).items():
            if apart([old[key]], [new[key]], allowed).any():
                message = _message(f"The chosen fit's {key}", old[key], new[key])
                yield _judged(f"chosen.{key}", message, self._reason(f"chosen.{key}", row))
        before, after = (
            [[row[i] for row in x["coefficients"]] for i in range(3)] for x in (old, new)
        )
        if before[0] != after[0]:
            message = _message("The list of coefficients", before[0], after[0])
            yield _judged("chosen.coefficients", message, self._reason("chosen.names", row))
            return
        if old.get("withheld", new["withheld"]) != new["withheld"]:
            title = "The list of withheld coefficients"
            yield self.differs("chosen.withheld", title, old["withheld"], new["withheld"])
        parts = {"chosen.estimates": "The coefficient", "chosen.errors": "The standard error of"}
        tolerances = coefficient_tolerances(self.results, fit, fit.bse.to_numpy())
        for part, a, b, tolerance in zip(parts, before[1:], after[1:], tolerances, strict=True):
            wrong = apart(a, b, tolerance)
            # A record from before these were withheld has their values, which are checked.
            wrong[[j for j in new["withheld"] if a[j] is None]] = False
            if wrong.any():
                message = _first_wrong(parts[part], before[0], a, b, wrong)
                yield _judged("chosen.coefficients", message, self._reason(part, row))

    def validation(self) -> Iterator[Difference]:
        old, new = self.old["validation"], self.new["validation"]
        if old is None or new is None:
            if old is not None:
                yield Difference("result", "validation", "The rerun has no nested validation.")
            elif new is not None:
                yield self._by_release("validation", "The record lacks the nested validation.")
            return
        shares = [dict(x["frequencies"]) for x in (old, new)]
        a, b = ([share.get(row, 0) for row in range(len(self.names))] for share in shares)
        subject, wrong = "validation.frequencies", apart(a, b, RELATIVE)
        # What one candidate gains another loses, so one reason serves for all of them.
        reason = self._explained_by(_scores(self.results.rule)) or self._reason(subject)
        balanced = abs(sum(float(share or 0) for share in a) - 1) < RELATIVE
        if wrong.any():
            message = _first_wrong("The share of outer folds won by", self.names, a, b, wrong)
            yield _judged(subject, message, reason if balanced else None)
        # These are the winners' losses, so they move only with the winners or with their losses.
        winners = [*shares[0], *shares[1]]
        follows = self._explained_by("table.cv", rows=winners) or (reason if wrong.any() else None)
        allowed = self.allowed["cv"][list(shares[1])].max(initial=0)
        tolerances = {
            **dict.fromkeys(("cv", "cv_se"), allowed),
            **dict.fromkeys(("lower", "upper"), _WIDEST_INTERVAL * allowed),
            "null_cv": allowed + RELATIVE * abs(float(new["null_cv"] or 0)),
            "stability": _STABILITY,
        }
        if lacking := ", ".join(key for key in tolerances if key not in old):
            yield self._by_release("validation", f"The record's validation lacks {lacking}.")
        for key in (key for key in tolerances if key in old):
            if apart([old[key]], [new[key]], tolerances[key]).any():
                title = f"The nested validation's {key}"
                yield self.differs(f"validation.{key}", title, old[key], new[key], follows)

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

    def differs(
        self, subject: str, title: str, old: Any, new: Any, follows: str | None = None
    ) -> Difference:
        """Judge a field of no one row; `follows` is the reason of a result that it rests on."""
        if reason := follows or self._reason(subject):
            self.explained[subject] = np.ones(len(self.names), dtype=bool), reason
        return _judged(subject, _message(title, old, new), reason)

    def _rows(
        self,
        subject: str,
        title: str,
        old: Sequence[Any],
        new: Sequence[Any],
        wrong: Sequence[bool],
        follows: str | None,
    ) -> Iterator[Difference]:
        """Yield a note for each reason that explains some cells, and a difference for the rest."""
        if not (left := np.array(wrong)).any():
            return
        for rows, reason in [(left.copy(), follows)] if follows else self.explain(subject):
            if (some := left & rows).any():
                left &= ~rows
                self.explained[subject] = np.array(wrong) & ~left, reason
                yield _judged(subject, _first_wrong(title, self.names, old, new, some), reason)
        if left.any():
            yield _judged(subject, _first_wrong(title, self.names, old, new, left), None)

    def _reason(self, subject: str, row: int | slice = slice(None)) -> str | None:
        """Return the first change between releases that could move a subject in this row."""
        return next((reason for rows, reason in self.explain(subject) if rows[row].any()), None)

    def _explained_by(self, subject: str, rows: list[int] | slice = slice(None)) -> str | None:
        """Return the reason why a subject differed, if it did in these rows and that has one."""
        if subject in self.explained and self.explained[subject][0][rows].any():
            return self.explained[subject][1]
        return None

    def _best(self) -> list[int]:
        return [int(np.nan_to_num(cv, nan=np.inf).argmin()) for cv in self.numbers("cv")]

    def _tied(self, rule: str, recorded: str, rerun: str) -> bool:
        """Say whether two picks are one row, or rows that the rule can't tell apart."""
        rows = [self.names.index(recorded), self.new_cells["candidate"].index(rerun)]
        # Only a one-standard-error rule goes by k before the last digits of the score.
        columns = [score_column(rule), "k"] if rule.startswith("cv_1se") else [score_column(rule)]
        return rows[0] == rows[1] or all(
            abs(np.subtract(*self.results.table[column].to_numpy()[rows].clip(-HUGE, HUGE)))
            <= self.allowed[column][rows].min()
            for column in columns
        )

    def _by_release(self, subject: str, message: str) -> Difference:
        """Judge what one side has and the other lacks, which only another release excuses."""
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


def _scores(rule: str) -> str:
    return "table.cv" if rule in CV_RULES else f"table.{rule}"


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
    return bool(np.allclose(a, b, rtol=_THIRD_DIGIT, atol=0))


def _judged(subject: str, message: str, reason: str | None) -> Difference:
    if reason is None:
        return Difference("result", subject, f"{message}.")
    return Difference("note", subject, f"{message}. {reason}")


def _message(title: str, old: Any, new: Any) -> str:
    before, after = ("empty" if x is None else f"{x!r:.200}" for x in (old, new))
    return f"{title} is {after}, but {before} in the record"


def _first_wrong(
    title: str, names: Sequence[str], old: Sequence[Any], new: Sequence[Any], wrong: Array
) -> str:
    """Describe all the `wrong` cells of a column, quoting the first."""
    at, count = int(wrong.argmax()), int(wrong.sum())
    more = f" (one of {counted(count, 'difference')})" if count > 1 else ""
    return _message(f"{title} {names[at]!r:.200}", old[at], new[at]) + more
