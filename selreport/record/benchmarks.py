"""Benchmarks in a record: what a rerun must be given again, and whether they score the same."""

from collections.abc import Iterator, Mapping
from typing import Any

from selreport.assessment.benchmarks import COLUMNS
from selreport.errors import ArgumentError, suggest
from selreport.record.call import SUPPLIED
from selreport.record.numbers import HUGE, apart
from selreport.record.rerun import Rerun
from selreport.record.tolerances import RELATIVE
from selreport.results.benchmark_inputs import argument_name, by_name


def benchmarks_supplied(call: Mapping[str, Any], benchmarks: Any) -> dict[str, Any]:
    """Return the benchmarks given for a rerun, under the names of their fingerprints."""
    recorded, given = call["arguments"].get("benchmarks", {}), by_name(benchmarks)
    for name in given:
        if name not in recorded:
            raise ArgumentError(
                f"The record has no benchmark {name!r}.{suggest(name, recorded)} Leave it out, as "
                "a rerun can't change the recorded call."
            )
    return {argument_name(name): what for name, what in given.items()}


def benchmarks_missing(call: Mapping[str, Any], supplied: Mapping[str, Any]) -> list[str]:
    """Return the argument that a rerun still needs, as Python, if it needs one."""
    recorded = call["arguments"].get("benchmarks", {})
    wanted = [name for name, what in recorded.items() if what == SUPPLIED]
    if all(supplied.get(argument_name(name)) is not None for name in wanted):
        return []
    return ["benchmarks={" + ", ".join(f"{name!r}: ..." for name in wanted) + "}"]


def rebuild_benchmarks(call: Mapping[str, Any], supplied: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `benchmarks` argument of a rerun."""
    recorded = call["arguments"].get("benchmarks", {})
    return {name: supplied.get(argument_name(name), what) for name, what in recorded.items()}


def benchmark_changes(rerun: Rerun) -> Iterator[tuple[str, str]]:
    """Yield the subject and the message of each benchmark's first score that differs."""
    results = rerun.results
    # A difference also carries the noise of the chosen candidate's refits.
    noise = rerun.allowed["cv"][results.position(results.choice)]
    for benchmark in results.benchmarks:
        name, old = benchmark.name, rerun.old["benchmarks"][benchmark.name]
        size = sum(abs(x) for x in (benchmark.scores["loss"], benchmark.chosen_loss) if x < HUGE)
        new = benchmark.scores | {"refitted": benchmark.refitted}
        for key in ("refitted", *COLUMNS):
            allowed = 0 if key == "refitted" else RELATIVE * size + noise * ("diff" in key)
            if apart([old[key]], [new[key]], allowed).any():
                title = f"{key!r} of the benchmark {name!r:.200}"
                yield f"benchmarks.{key}", f"{title} is {new[key]}, but {old[key]} in the record."
                break
