"""What the user asks to have compared."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from selreport.assessment.procedure import Glm, Procedure
from selreport.errors import ArgumentError
from selreport.formulas import Formula
from selreport.model import Model
from selreport.selection.from_statsmodels import is_result, specification


@dataclass(frozen=True, eq=False)
class Candidate:
    """A formula with a family of its own.

    Parameters
    ----------
    formula : str
    family : str, statsmodels Family or list, optional
        By default, the `family` given to `compare`.
    offset, exposure, var_weights : column name, Series or array, optional
        For this candidate alone.

    Examples
    --------
    >>> Candidate("Days ~ Eth + Age", family="negbin").formula
    'Days ~ Eth + Age'
    """

    formula: str
    family: Any = None
    _: KW_ONLY
    offset: Any = None
    exposure: Any = None
    var_weights: Any = None

    def check(self, formula: Formula) -> None:
        """Refuse, before the data is read, a formula that this kind of candidate can't use."""

    def procedures(self, model: Model) -> list[Procedure]:
        """Return the procedures whose members are this candidate's rows in the table."""
        return [Glm(model)]


@dataclass(frozen=True, eq=False)
class Entry:
    """A candidate, the name that the user gave it, and any frequency weights that it brings."""

    candidate: Candidate
    name: str | None = None
    freq_weights: Any = None


def entries(candidates: Any, name: str | None = None) -> Iterator[Entry]:
    """Flatten the `candidates` argument."""
    if isinstance(candidates, str):
        yield Entry(Candidate(candidates), name)
    elif isinstance(candidates, Candidate):
        yield Entry(candidates, name)
    elif isinstance(candidates, Mapping):
        for key, value in candidates.items():
            yield from entries(value, str(key) if name is None else f"{name}: {key}")
    elif is_result(candidates):
        arguments, freq_weights = specification(candidates)
        yield Entry(Candidate(**arguments), name, freq_weights)
    elif isinstance(candidates, Iterable) and not isinstance(candidates, pd.DataFrame | bytes):
        # A set has no order of its own, and the table must be the same in every run.
        items = sorted(candidates, key=str) if isinstance(candidates, set) else list(candidates)
        for entry in (entry for item in items for entry in entries(item)):
            label = entry.name or entry.candidate.formula
            named = entry.name if name is None else name if len(items) == 1 else f"{name}: {label}"
            yield Entry(entry.candidate, named, entry.freq_weights)
    else:
        raise ArgumentError(
            f"A candidate can't be of type {type(candidates).__name__}. Give a formula such as "
            "'y ~ x', sr.Candidate, a set such as sr.subsets, a statsmodels result, or a list or "
            "dict of these, and the data as the second argument."
        )
