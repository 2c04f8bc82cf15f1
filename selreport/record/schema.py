"""The shape of a format-1 record.

Later releases may add fields, so unknown ones are passed over. The call is the exception: it is
run, and so may hold only what is listed here.
"""

import re
from typing import Any

from selreport.assessment.benchmarks import COLUMNS
from selreport.findings import SEVERITIES
from selreport.procedures.common_scale import OWN_ARGUMENTS
from selreport.procedures.parts import PART_ARGUMENTS
from selreport.record.call import KINDS, SUPPLIED, wanted_by_value
from selreport.record.checks import (
    CELL,
    COUNT,
    FLAG,
    LIST,
    NUMBER,
    OBJECT,
    TEXT,
    either,
    known_kind,
    list_of,
    mapping_of,
    object_of,
    one_of,
    require,
    row_of,
    satisfies,
    whole,
)
from selreport.record.fingerprints import LABEL_TYPES, MAX_BLOCKS, NUMERIC_TYPES
from selreport.results.benchmark_inputs import argument_name

TEXT_COLUMNS = ("candidate", "formula", "family")
TEST_FIGURES = ("n", "observed", "expected", "loss", "null_loss")
_TYPES = (*NUMERIC_TYPES, *LABEL_TYPES)


def check_record(record: dict[str, Any]) -> None:
    """Raise `Malformed`, naming the field, unless this is a record of format 1."""
    _RECORD(record, "record")
    columns, rows = record["table"]["columns"], record["table"]["rows"]
    require(
        columns[:1] == ["candidate"] and len(set(columns)) == len(columns),
        "record.table.columns must be distinct, and start with 'candidate'",
    )
    texts = dict.fromkeys(TEXT_COLUMNS, TEXT) | {"formula": either(TEXT, None)}
    row = row_of(*(texts.get(column, CELL) for column in columns))
    list_of(row, least=1)(rows, "record.table.rows")

    names = {cells[0] for cells in rows}
    name = satisfies("a candidate of the table", lambda x: isinstance(x, str) and x in names)
    mapping_of(name)(record["picks"], "record.picks")
    name(record["chosen"]["candidate"], "record.chosen.candidate")
    if "judgement" in record:
        reason = satisfies("some text", lambda x: isinstance(x, str) and bool(x.strip()))
        object_of({"candidate": name, "reason": reason})(record["judgement"], "record.judgement")
    position = whole(0, len(rows) - 1)
    list_of(object_of({"rows": list_of(position)}))(record["findings"], "record.findings")
    if record["validation"] is not None:
        wins = record["validation"]["frequencies"]
        list_of(row_of(position, CELL))(wins, "record.validation.frequencies")
        later = {"lower", "upper", "null_cv", "stability"} & set(record["validation"])
        object_of(dict.fromkeys(sorted(later), CELL))(record["validation"], "record.validation")
    if "test" in record:
        fields = {"rows": COUNT, "columns": list_of(_column, least=1)}
        object_of(fields | dict.fromkeys(TEST_FIGURES, CELL))(record["test"], "record.test")
        tested = [column["name"] for column in record["test"]["columns"]]
        require(len(set(tested)) == len(tested), "record.test.columns repeats a name")
    for part in ("columns", "arguments"):
        listed = [column["name"] for column in record["data"][part]]
        require(len(set(listed)) == len(listed), f"record.data.{part} repeats a name")
    benchmarks = record["call"]["arguments"].get("benchmarks", {})
    if benchmarks:
        scores = object_of(dict.fromkeys(benchmarks, _BENCHMARK))
        object_of({"benchmarks": scores})(record, "record")
    wanted = wanted_by_value(record["call"])
    wanted += [argument_name(name) for name, what in benchmarks.items() if what == SUPPLIED]
    fingerprinted = object_of({"name": one_of(*wanted), "type": one_of(*_TYPES)})
    list_of(fingerprinted)(record["data"]["arguments"], "record.data.arguments")


def _candidate(value: Any, place: str) -> None:
    kind = known_kind(value, place, KINDS)
    options = {key: _OPTIONS[key] for key in KINDS[kind][1]}
    own = dict.fromkeys(OWN_ARGUMENTS if kind == "formula" else (), _PER_ROW)
    own |= dict.fromkeys(PART_ARGUMENTS if kind == "formula" else (), TEXT)
    optional = {"name": TEXT, "family": _FAMILY, **own}
    if "alphas" in options:  # a path names `keep` only where it uses it
        optional["keep"] = options.pop("keep")
    object_of({"kind": TEXT, "formula": TEXT, **options}, optional)(value, place)


def _column(value: Any, place: str) -> None:
    object_of({"name": TEXT, "type": one_of(*_TYPES, "unread")})(value, place)
    if value["type"] in NUMERIC_TYPES:
        grid = row_of(whole(0, 40), whole(0, 2**40))
        object_of({"sha256": _DIGEST, "grids": list_of(grid, 1, MAX_BLOCKS)})(value, place)
    elif value["type"] in LABEL_TYPES:
        object_of({"sha256": _DIGEST, "order": either(list_of(COUNT), None)})(value, place)
        order = value["order"] or []
        require(sorted(order) == list(range(len(order))), f"{place}.order is no permutation")
        ranks = value.get("ranks", [])
        list_of(whole(0, 10**7))(ranks, f"{place}.ranks")
        require(ranks == sorted(set(ranks)), f"{place}.ranks doesn't rise")


_DIGEST = satisfies(
    "a SHA-256 digest", lambda x: isinstance(x, str) and bool(re.fullmatch("[0-9a-f]{64}", x))
)
_FAMILY = either(list_of(TEXT, least=1), "auto")
_PER_ROW = either(TEXT, None, SUPPLIED)
_OPTIONS = {
    "keep": list_of(TEXT),
    "max_terms": either(COUNT, None),
    "alphas": either(list_of(NUMBER), None),
    "l1_ratio": NUMBER,
    "direction": TEXT,
    "criterion": TEXT,
    "sizes": either(list_of(COUNT), None),
    "top": COUNT,
}
_ARGUMENTS = {
    "family": _FAMILY,
    "loss": either(TEXT, None, SUPPLIED),
    "cv": either(
        satisfies("a number of folds or text", lambda x: type(x) in (int, str)), None, SUPPLIED
    ),
    "bootstrap": either(COUNT, "auto", None, SUPPLIED),
    "rule": either(TEXT, None),
    **dict.fromkeys((*OWN_ARGUMENTS, "freq_weights", "groups"), _PER_ROW),
    "sigma2": either(NUMBER, None, SUPPLIED),
    "namespace": list_of(TEXT),
    "seed": COUNT,
}
# A call has these only where it uses them.
_ADDED = {"benchmarks": mapping_of(either(TEXT, SUPPLIED)), "repeats": whole(1)}
_BENCHMARK = object_of(dict.fromkeys(COLUMNS, CELL) | {"refitted": FLAG})
_SPLITS = either(object_of({"kind": TEXT, "count": COUNT, "sha256": _DIGEST}), None)
_FINDING = object_of({"code": TEXT, "severity": one_of(*SEVERITIES), "message": TEXT})
_RECORD = object_of(
    {
        "format": satisfies("1", lambda x: type(x) is int and x == 1),
        "versions": object_of({"selreport": TEXT}),
        "call": object_of(
            {
                "candidates": list_of(_candidate, least=1),
                "arguments": object_of(_ARGUMENTS, _ADDED),
            },
            {},
        ),
        "data": object_of(
            {"rows": COUNT, "columns": list_of(_column, least=1), "arguments": list_of(_column)}
        ),
        "rows": object_of({"used": COUNT, "n": COUNT, "dropped": mapping_of(COUNT)}),
        "response": object_of({"name": TEXT, "event": either(TEXT, None)}),
        "loss": TEXT,
        "rule": TEXT,
        "folds": _SPLITS,
        "resamples": _SPLITS,
        "picks": OBJECT,
        "chosen": object_of(
            {
                "candidate": TEXT,
                "dispersion": CELL,
                "shape": CELL,
                "coefficients": list_of(row_of(TEXT, CELL, CELL)),
            }
        ),
        "validation": either(object_of({"cv": CELL, "cv_se": CELL, "frequencies": LIST}), None),
        "findings": list_of(_FINDING),
        "table": object_of({"columns": list_of(TEXT), "rows": LIST}),
    }
)
