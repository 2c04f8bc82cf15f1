"""A report's test set in its record: the fingerprints of its columns, and the figures on it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from selreport.assessment.workers import numerics
from selreport.data.columns import as_frame, read_columns
from selreport.errors import ArgumentError, SelreportError
from selreport.record.data import restore_data
from selreport.record.differences import Difference
from selreport.record.fingerprints import fingerprint
from selreport.record.numbers import HUGE, apart, cell
from selreport.record.schema import TEST_FIGURES
from selreport.results.evaluation import NewSample, read_test
from selreport.results.performance.measures import measures
from selreport.results.performance.predicted import on_new_rows
from selreport.results.results import Results

_RELATIVE = 1e-5  # coefficients are solved more closely, but new rows may lie far out
_ABSOLUTE = 1e-12  # for a figure that is zero but for rounding


def record_test(test: NewSample, figures: Mapping[str, float], by: Sequence[str]) -> dict[str, Any]:
    """Return the record's field for a test set, given the measures on it and its subgroups."""
    results = test.results
    sources = [x for each in results.plan.procedures for x in each.model.sources.values()]
    sources += [*test.sample.sources.values(), *(each.source for each in results.benchmarks)]
    columns = read_columns(
        test.given, dict.fromkeys([*test.sample.columns, *filter(None, sources), *by])
    )
    return {
        "rows": len(test.given),
        "columns": [{"name": name, **fingerprint(column)} for name, column in columns.items()],
        **{key: cell(float(figures[key])) for key in TEST_FIGURES},
    }


def check_given(record: Mapping[str, Any], test: Any) -> None:
    """Refuse a test set that the record lacks, and ask for one that it has."""
    if "test" in record and test is None:
        raise ArgumentError(
            "The report has a test set, of which a record holds only fingerprints. Give it again: "
            "sr.reproduce(path, data, test=...)."
        )
    if "test" not in record and test is not None:
        raise ArgumentError("The record has no test set to check. Leave test= out.")


def restore_test(record: Mapping[str, Any], test: Any) -> tuple[Any, list[Difference]]:
    """Return the test set in its recorded form, and how its cells differ."""
    frame, changed = restore_data({**record, "data": record["test"]}, as_frame(test))
    return frame, [Difference("data", f"test.{x.subject}", f"Test set: {x}") for x in changed]


def differences_on_test(
    record: Mapping[str, Any], frame: Any, results: Results
) -> Iterator[Difference]:
    """Yield where the rerun's figures on an unchanged test set differ from the record's."""
    try:
        with numerics():
            test = read_test(results, frame).determined()
            found = measures(on_new_rows(test, results.choice, {}))
    except SelreportError as error:
        yield Difference("result", "test", f"The test set can't be scored. {error}")
        return
    for key in TEST_FIGURES:
        old, new = record["test"][key], found[key]
        allowed = 0 if key == "n" else _RELATIVE * min(abs(new), HUGE) + _ABSOLUTE
        if apart([old], [new], allowed).any():
            message = f"The test set's {key!r} is {new:.10g}, but {old} in the record."
            yield Difference("result", f"test.{key}", message)
