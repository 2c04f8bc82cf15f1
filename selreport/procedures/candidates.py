"""What the user asks to have compared."""

from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from selreport.errors import ArgumentError
from selreport.families import parse_family
from selreport.formulas import Formula
from selreport.procedures.additive import regression_of
from selreport.procedures.from_statsmodels import is_result, specification
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression


@dataclass(frozen=True, eq=False)
class Candidate:
    """A formula with settings of its own, to be given to `compare` among the candidates.

    Use it where candidates differ in more than their formulas.

    Parameters
    ----------
    formula : str
        The model, such as "y ~ x + z".
    family : str, statsmodels Family or list, optional
        By default, the `family` given to `compare`. A list gives the table a row for each.
    offset, exposure, var_weights : column name, Series or array, optional
        As in `compare`, but for this candidate alone. If `compare` is given the same argument, the
        two must agree.
    zero : str, optional
        The terms, as in "~ x + z", of the log odds of a zero in a hurdle family, or of an extra
        zero in a zero-inflated one. By default they are those of `formula`, without any offset or
        random effect.
    dispersion : str, optional
        The terms, as in "~ x", of the log of the dispersion. By default it is constant.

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
    zero: str | None = None
    dispersion: str | None = None

    def check(self, formula: Formula) -> None:
        """Refuse, before the data is read, a formula that this kind of candidate can't use."""

    def takes_joint(self, formula: Formula) -> bool:
        """Say whether it can be fitted under a family with several linear predictors."""
        return True

    def procedures(self, model: Model) -> list[Regression]:
        """Return the procedures whose members are this candidate's rows in the table."""
        return [regression_of(model)]


def refuse_penalised(formula: Formula, who: str, reason: str) -> None:
    """Refuse smooths and random effects in a kind of candidate that can't take them."""
    if term := next((term for term in formula.terms if term.penalised), None):
        raise ArgumentError(
            f"{who} can't take {term.label:.80}, as {reason}. Use sr.subsets or sr.stepwise, or "
            "write ns(x, 4) for a smooth and factor(g) for a random effect."
        )


@dataclass(frozen=True, eq=False)
class Entry:
    """A candidate and the user's name for it; from statsmodels, also its weights and its result."""

    candidate: Candidate
    name: str | None = None
    freq_weights: Any = None
    result: Any = None


def entries(candidates: Any, name: str | None = None) -> Iterator[Entry]:
    """Flatten the `candidates` argument."""
    if isinstance(candidates, str):
        yield Entry(Candidate(candidates), name)
    elif isinstance(candidates, Candidate):
        if isinstance(candidates.formula, Candidate | list):
            raise ArgumentError(
                "A Candidate takes one formula, as text. Give a set or a search to compare() as it "
                "is, with any further part after a bar, as in sr.stepwise('y ~ a + b | z')."
            )
        yield Entry(candidates, name)
    elif isinstance(candidates, Mapping):
        for key, value in candidates.items():
            yield from entries(value, str(key) if name is None else f"{name}: {key}")
    elif is_result(candidates):
        arguments, freq_weights = specification(candidates)
        yield Entry(Candidate(**arguments), name, freq_weights, candidates)
    elif hasattr(type(candidates), "fit"):  # before the next test, as an ensemble is iterable
        raise ArgumentError(
            f"A candidate can't be an estimator or an unfitted model ({type(candidates).__name__})."
            " Give a formula such as 'y ~ x', or a set such as sr.lasso('y ~ x + z'). For a "
            "statsmodels model, give the result of its fit()."
        )
    elif isinstance(candidates, Iterable) and not isinstance(candidates, pd.DataFrame | bytes):
        items = [list(entries(item)) for item in candidates]
        if isinstance(candidates, Set) and not isinstance(candidates, MappingView):
            # A set has no order of its own, and the table must be the same in every run.
            items.sort(key=lambda item: list(map(_sort_key, item)))
        for entry in chain.from_iterable(items):
            label = entry.name or entry.candidate.formula
            named = entry.name if name is None else name if len(items) == 1 else f"{name}: {label}"
            yield replace(entry, name=named)
    else:
        raise ArgumentError(
            f"A candidate can't be of type {type(candidates).__name__}. Give a formula such as "
            "'y ~ x', sr.Candidate, a set such as sr.subsets, a statsmodels result, or a list or "
            "dict of these, and the data as the second argument."
        )


def _sort_key(entry: Entry) -> list[str]:
    """Describe an entry by its content alone: an object's repr may hold its address."""
    options = dict(vars(entry.candidate))
    formula, family = options.pop("formula"), options.pop("family")
    families = [
        str(each) if each is None or isinstance(each, str) else parse_family(each).label
        for each in (family if isinstance(family, list | tuple) else [family])
    ]
    values = [np.asarray(value).tolist() for value in options.values()]
    return list(map(str, (formula, type(entry.candidate).__name__, families, values, entry.name)))
