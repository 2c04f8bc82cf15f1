"""The call to `compare`: as JSON, as readable Python, and back again as arguments."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from selreport.errors import ArgumentError
from selreport.procedures.candidates import Candidate, Entry
from selreport.procedures.common_scale import OWN_ARGUMENTS
from selreport.procedures.parts import PART_ARGUMENTS
from selreport.procedures.paths import GroupLasso, Penalised, elastic_net, group_lasso, lasso, ridge
from selreport.procedures.searches.best_subset import BestSubset, best_subset
from selreport.procedures.searches.screen import Screen, screen
from selreport.procedures.searches.stepwise import Stepwise, stepwise
from selreport.procedures.sets import Nested, Subsets, nested, subsets
from selreport.results.benchmark_inputs import argument_name
from selreport.results.inputs import own_name
from selreport.results.results import BY_VALUE, Results

SUPPLIED = {"supplied": True}  # stands for an array, a splitter or a function
DEFAULTS = {
    "family": ["gaussian(identity)"],
    "loss": None,
    "cv": "auto",
    "groups": None,
    "bootstrap": "auto",
    "rule": None,
    "offset": None,
    "exposure": None,
    "var_weights": None,
    "freq_weights": None,
    "sigma2": None,
    "namespace": [],
    "seed": 0,
}
# The names of the kinds and of their options are part of the format.
KINDS: dict[str, tuple[Callable[..., Candidate], tuple[str, ...]]] = {
    "formula": (Candidate, ()),
    "nested": (nested, ()),
    "subsets": (subsets, ("keep", "max_terms")),
    "ridge": (ridge, ("alphas", "keep")),
    "lasso": (lasso, ("alphas", "keep")),
    "elastic_net": (elastic_net, ("alphas", "l1_ratio", "keep")),
    "group_lasso": (group_lasso, ("alphas", "keep")),
    "stepwise": (stepwise, ("direction", "criterion", "keep")),
    "best_subset": (best_subset, ("sizes", "keep")),
    "screen": (screen, ("top", "keep")),
}
_KIND_OF = {
    Candidate: "formula",
    Nested: "nested",
    Subsets: "subsets",
    GroupLasso: "group_lasso",
    Stepwise: "stepwise",
    BestSubset: "best_subset",
    Screen: "screen",
}
_MOST_SHOWN = 12  # candidates in the text of a call


def record_call(results: Results) -> dict[str, Any]:
    """Return the candidates and the other arguments as JSON values."""
    call = results.call
    arguments = {key: _plain(call.arguments[key]) for key in DEFAULTS}
    arguments["namespace"] = named_in_formulas(results, arguments["namespace"])
    if call.arguments["repeats"] is not None:
        arguments["repeats"] = call.arguments["repeats"]
    if benchmarks := call.arguments["benchmarks"]:
        arguments["benchmarks"] = {name: _plain(what) for name, what in benchmarks.items()}
    return {
        "candidates": [_record_entry(entry) for entry in call.entries],
        "arguments": arguments,
    }


def formula_text(candidates: Iterable[Mapping[str, Any]]) -> str:
    """Join the formulas of some candidates' fields, with those of their further parts."""
    keys = ("formula", *PART_ARGUMENTS)
    return "\n".join(fields.get(key) or "" for fields in candidates for key in keys)


def named_in_formulas(results: Results, names: Iterable[str]) -> list[str]:
    """Return the names that appear as words in some candidate's formula."""
    text = formula_text(vars(entry.candidate) for entry in results.call.entries)
    text += "\n" + re.sub(r"\\(.)", r"\1", text)  # as it reads without the escapes in backticks
    return [
        name
        for name in map(str, names)
        if name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
    ]


def wanted_by_value(call: Mapping[str, Any]) -> list[str]:
    """Return the names of the arguments that the record could not hold."""
    names = [key for key, value in call["arguments"].items() if value == SUPPLIED]
    for position, entry in enumerate(call["candidates"]):
        names += [own_name(key, position) for key in OWN_ARGUMENTS if entry.get(key) == SUPPLIED]
    return names


def rebuild_candidates(call: Mapping[str, Any], supplied: Mapping[str, Any]) -> list[Any]:
    """Return the `candidates` argument, made by the public constructors so that they check it."""
    candidates: list[Any] = []
    for position, entry in enumerate(call["candidates"]):
        make, options = KINDS[entry["kind"]]
        own = {
            key: supplied.get(own_name(key, position), entry[key])
            for key in OWN_ARGUMENTS
            if key in entry
        }
        given = {key: entry[key] for key in (*options, *PART_ARGUMENTS) if key in entry}
        candidate = make(entry["formula"], family=entry.get("family"), **given, **own)
        candidates.append({entry["name"]: candidate} if "name" in entry else candidate)
    return candidates


def call_text(results: Results) -> str:
    """Return the call as Python, without the defaults, and shortened if it has many candidates.

    An array, a splitter or a function appears as a variable named after its argument.
    """
    call = record_call(results)
    entries = call["candidates"]
    names = [entry.get("name") for entry in entries]
    as_dict = None not in names and len(set(names)) == len(names)
    items = []
    for position, entry in enumerate(entries[:_MOST_SHOWN]):
        text = _entry_text(entry, position)
        text = f"{entry['name']!r}: {text}" if "name" in entry else text
        items.append(f"{{{text}}}," if "name" in entry and not as_dict else f"{text},")
    if len(entries) > _MOST_SHOWN:
        items.append(f"# and {len(entries) - _MOST_SHOWN:,} more, which the record lists")
    if len(entries) > 1 or as_dict:
        opening, closing = "{}" if as_dict else "[]"
        items = [opening, *(f"    {item}" for item in items), f"{closing},"]
    arguments = [
        f"{key}={_value_text(key, value, key)},"
        for key, value in call["arguments"].items()
        if value != DEFAULTS.get(key) or key == "seed"
    ]
    text = "\n    ".join(["sr.compare(", *items, "data,", *arguments]) + "\n)"
    if (judgement := results.judgement) is not None:
        text += f".choose(\n    {judgement.candidate!r},\n    reason={judgement.reason!r},\n)"
    return text


def _plain(value: Any) -> Any:
    if value is BY_VALUE:
        return dict(SUPPLIED)
    return list(value) if isinstance(value, tuple) else value


def _kind(candidate: Candidate) -> str:
    if type(candidate) is Penalised:
        return {0.0: "ridge", 1.0: "lasso"}.get(candidate.l1_ratio, "elastic_net")
    if type(candidate) not in _KIND_OF:
        raise ArgumentError(
            f"A record can't hold a candidate of your own class {type(candidate).__name__}. Use "
            "formulas, and the sets, paths and searches of selreport."
        )
    return _KIND_OF[type(candidate)]


def _record_entry(entry: Entry) -> dict[str, Any]:
    candidate, kind = entry.candidate, _kind(entry.candidate)
    optional = {"name": entry.name} | {
        key: getattr(candidate, key) for key in ("family", *OWN_ARGUMENTS, *PART_ARGUMENTS)
    }
    options = {key: _plain(getattr(candidate, key)) for key in KINDS[kind][1]}
    if isinstance(candidate, Penalised) and not candidate.keep:
        del options["keep"]  # so that releases without it can read the record
    return {
        "kind": kind,
        "formula": candidate.formula,
        **options,
        **{key: _plain(value) for key, value in optional.items() if value is not None},
    }


def _entry_text(entry: Mapping[str, Any], position: int) -> str:
    options = [
        f"{key}={_value_text(key, value, own_name(key, position))}"
        for key, value in entry.items()
        if key not in ("kind", "formula", "name") and value not in (None, [])
    ]
    if entry["kind"] == "formula" and not options:
        return repr(entry["formula"])
    maker = KINDS[entry["kind"]][0].__name__
    return f"sr.{maker}({', '.join([repr(entry['formula']), *options])})"


def _value_text(key: str, value: Any, variable: str) -> str:
    if value == SUPPLIED:
        return variable
    if key == "namespace":
        return "{" + ", ".join(f"{name!r}: {name}" for name in value) + "}"
    if key == "benchmarks":
        items = (f"{x!r}: {_value_text('', y, argument_name(x))}" for x, y in value.items())
        return "{" + ", ".join(items) + "}"
    if key == "family" and isinstance(value, list) and len(value) == 1:
        return repr(value[0])
    return repr(value)
