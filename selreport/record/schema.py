"""The shape of a format-1 record.

Later releases may add fields, so unknown ones are passed over. The call is the exception: it is
run, and so may hold only what is listed here.
"""

import re
import reprlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from selreport.assessment.benchmarks import COLUMNS
from selreport.findings import SEVERITIES
from selreport.procedures.common_scale import OWN_ARGUMENTS
from selreport.procedures.parts import PART_ARGUMENTS
from selreport.record.call import KINDS, SUPPLIED, wanted_by_value
from selreport.record.fingerprints import LABEL_TYPES, MAX_BLOCKS, NUMERIC_TYPES
from selreport.results.benchmark_inputs import argument_name

Check: TypeAlias = Callable[[Any, str], None]  # takes a value and its place in the record
TEXT_COLUMNS = ("candidate", "formula", "family")
TEST_FIGURES = ("n", "observed", "expected", "loss", "null_loss")
_TYPES = (*NUMERIC_TYPES, *LABEL_TYPES)
_LATER = ", which may come from a later release of selreport"


class Malformed(Exception):
    """A field has the wrong shape."""


def check_record(record: dict[str, Any]) -> None:
    """Raise `Malformed`, naming the field, unless this is a record of format 1."""
    _RECORD(record, "record")
    columns, rows = record["table"]["columns"], record["table"]["rows"]
    _require(
        columns[:1] == ["candidate"] and len(set(columns)) == len(columns),
        "record.table.columns must be distinct, and start with 'candidate'",
    )
    texts = dict.fromkeys(TEXT_COLUMNS, _TEXT) | {"formula": _or(_TEXT, None)}
    row = _row(*(texts.get(column, _CELL) for column in columns))
    _list(row, least=1)(rows, "record.table.rows")

    names = {cells[0] for cells in rows}
    name = _is("a candidate of the table", lambda x: isinstance(x, str) and x in names)
    _mapping(name)(record["picks"], "record.picks")
    name(record["chosen"]["candidate"], "record.chosen.candidate")
    if "judgement" in record:
        reason = _is("some text", lambda x: isinstance(x, str) and bool(x.strip()))
        _object({"candidate": name, "reason": reason})(record["judgement"], "record.judgement")
    position = _whole(0, len(rows) - 1)
    _list(_object({"rows": _list(position)}))(record["findings"], "record.findings")
    if record["validation"] is not None:
        wins = record["validation"]["frequencies"]
        _list(_row(position, _CELL))(wins, "record.validation.frequencies")
        later = {"lower", "upper", "null_cv", "stability"} & set(record["validation"])
        _object(dict.fromkeys(sorted(later), _CELL))(record["validation"], "record.validation")
    if "test" in record:
        fields = {"rows": _COUNT, "columns": _list(_column, least=1)}
        _object(fields | dict.fromkeys(TEST_FIGURES, _CELL))(record["test"], "record.test")
        tested = [column["name"] for column in record["test"]["columns"]]
        _require(len(set(tested)) == len(tested), "record.test.columns repeats a name")
    for part in ("columns", "arguments"):
        listed = [column["name"] for column in record["data"][part]]
        _require(len(set(listed)) == len(listed), f"record.data.{part} repeats a name")
    benchmarks = record["call"]["arguments"].get("benchmarks", {})
    if benchmarks:
        _object({"benchmarks": _object(dict.fromkeys(benchmarks, _BENCHMARK))})(record, "record")
    wanted = wanted_by_value(record["call"])
    wanted += [argument_name(name) for name, what in benchmarks.items() if what == SUPPLIED]
    fingerprinted = _object({"name": _one_of(*wanted), "type": _one_of(*_TYPES)})
    _list(fingerprinted)(record["data"]["arguments"], "record.data.arguments")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise Malformed(problem)


def _is(what: str, test: Callable[[Any], bool]) -> Check:
    def check(value: Any, place: str) -> None:
        if not test(value):
            raise Malformed(f"{place} must be {what}, not {reprlib.repr(value)}")

    return check


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _whole(least: int, most: float = float("inf")) -> Check:
    what = f"a whole number from {least} " + ("up" if most == float("inf") else f"to {most}")
    return _is(what, lambda x: type(x) is int and least <= x <= most)


def _one_of(*options: str) -> Check:
    return _is(f"one of {', '.join(options)}", lambda x: isinstance(x, str) and x in options)


def _or(check: Check, *others: Any) -> Check:
    return lambda value, place: None if value in others else check(value, place)


def _list(item: Check, least: int = 0, most: float = float("inf")) -> Check:
    def check(value: Any, place: str) -> None:
        _LIST(value, place)
        _require(least <= len(value) <= most, f"{place} can't have {len(value)} items")
        for at, each in enumerate(value):
            item(each, f"{place}[{at}]")

    return check


def _row(*items: Check) -> Check:
    def check(value: Any, place: str) -> None:
        _LIST(value, place)
        _require(len(value) == len(items), f"{place} must have {len(items)} items")
        for at, (item, each) in enumerate(zip(items, value, strict=True)):
            item(each, f"{place}[{at}]")

    return check


def _mapping(item: Check) -> Check:
    def check(value: Any, place: str) -> None:
        _OBJECT(value, place)
        for key, each in value.items():
            item(each, f"{place}[{key!r:.60}]")

    return check


def _object(required: Mapping[str, Check], only: Mapping[str, Check] | None = None) -> Check:
    """Check the `required` fields. Given `only`, those are the sole others allowed."""

    def check(value: Any, place: str) -> None:
        _OBJECT(value, place)
        for key, field in required.items():
            _require(key in value, f"{place} lacks the field {key!r}")
            field(value[key], f"{place}.{key}")
        if only is not None:
            for key in sorted(value.keys() - required.keys()):
                _require(key in only, f"{place} has the unknown field {key!r:.60}{_LATER}")
                only[key](value[key], f"{place}.{key}")

    return check


def _candidate(value: Any, place: str) -> None:
    _object({"kind": _TEXT})(value, place)
    kind = value["kind"]
    _require(kind in KINDS, f"{place} is of the unknown kind {kind!r:.60}{_LATER}")
    options = {key: _OPTIONS[key] for key in KINDS[kind][1]}
    own = dict.fromkeys(OWN_ARGUMENTS if kind == "formula" else (), _PER_ROW)
    own |= dict.fromkeys(PART_ARGUMENTS if kind == "formula" else (), _TEXT)
    optional = {"name": _TEXT, "family": _FAMILY, **own}
    if "alphas" in options:  # a path names `keep` only where it uses it
        optional["keep"] = options.pop("keep")
    _object({"kind": _TEXT, "formula": _TEXT, **options}, optional)(value, place)


def _column(value: Any, place: str) -> None:
    _object({"name": _TEXT, "type": _one_of(*_TYPES, "unread")})(value, place)
    if value["type"] in NUMERIC_TYPES:
        grid = _row(_whole(0, 40), _whole(0, 2**40))
        _object({"sha256": _DIGEST, "grids": _list(grid, 1, MAX_BLOCKS)})(value, place)
    elif value["type"] in LABEL_TYPES:
        _object({"sha256": _DIGEST, "order": _or(_list(_COUNT), None)})(value, place)
        order = value["order"] or []
        _require(sorted(order) == list(range(len(order))), f"{place}.order is no permutation")
        ranks = value.get("ranks", [])
        _list(_whole(0, 10**7))(ranks, f"{place}.ranks")
        _require(ranks == sorted(set(ranks)), f"{place}.ranks doesn't rise")


_OBJECT = _is("an object", lambda x: isinstance(x, dict))
_LIST = _is("a list", lambda x: isinstance(x, list))
_TEXT = _is("text", lambda x: isinstance(x, str))
_NUMBER = _is("a number", _is_number)
_CELL = _or(_NUMBER, None, "inf", "-inf")
_COUNT = _whole(0)
_DIGEST = _is(
    "a SHA-256 digest", lambda x: isinstance(x, str) and bool(re.fullmatch("[0-9a-f]{64}", x))
)
_FAMILY = _or(_list(_TEXT, least=1), "auto")
_PER_ROW = _or(_TEXT, None, SUPPLIED)
_OPTIONS = {
    "keep": _list(_TEXT),
    "max_terms": _or(_COUNT, None),
    "alphas": _or(_list(_NUMBER), None),
    "l1_ratio": _NUMBER,
    "direction": _TEXT,
    "criterion": _TEXT,
    "sizes": _or(_list(_COUNT), None),
    "top": _COUNT,
}
_ARGUMENTS = {
    "family": _FAMILY,
    "loss": _or(_TEXT, None, SUPPLIED),
    "cv": _or(_is("a number of folds or text", lambda x: type(x) in (int, str)), None, SUPPLIED),
    "bootstrap": _or(_COUNT, "auto", None, SUPPLIED),
    "rule": _or(_TEXT, None),
    **dict.fromkeys((*OWN_ARGUMENTS, "freq_weights", "groups"), _PER_ROW),
    "sigma2": _or(_NUMBER, None, SUPPLIED),
    "namespace": _list(_TEXT),
    "seed": _COUNT,
}
# A call has these only where it uses them.
_ADDED = {"benchmarks": _mapping(_or(_TEXT, SUPPLIED)), "repeats": _whole(1)}
_BENCHMARK = _object(
    dict.fromkeys(COLUMNS, _CELL) | {"refitted": _is("true or false", lambda x: type(x) is bool)}
)
_SPLITS = _or(_object({"kind": _TEXT, "count": _COUNT, "sha256": _DIGEST}), None)
_FINDING = _object({"code": _TEXT, "severity": _one_of(*SEVERITIES), "message": _TEXT})
_RECORD = _object(
    {
        "format": _is("1", lambda x: type(x) is int and x == 1),
        "versions": _object({"selreport": _TEXT}),
        "call": _object(
            {"candidates": _list(_candidate, least=1), "arguments": _object(_ARGUMENTS, _ADDED)}, {}
        ),
        "data": _object(
            {"rows": _COUNT, "columns": _list(_column, least=1), "arguments": _list(_column)}
        ),
        "rows": _object({"used": _COUNT, "n": _COUNT, "dropped": _mapping(_COUNT)}),
        "response": _object({"name": _TEXT, "event": _or(_TEXT, None)}),
        "loss": _TEXT,
        "rule": _TEXT,
        "folds": _SPLITS,
        "resamples": _SPLITS,
        "picks": _OBJECT,
        "chosen": _object(
            {
                "candidate": _TEXT,
                "dispersion": _CELL,
                "shape": _CELL,
                "coefficients": _list(_row(_TEXT, _CELL, _CELL)),
            }
        ),
        "validation": _or(_object({"cv": _CELL, "cv_se": _CELL, "frequencies": _LIST}), None),
        "findings": _list(_FINDING),
        "table": _object({"columns": _list(_TEXT), "rows": _LIST}),
    }
)
