"""Which terms and coefficients of different candidates mean the same thing."""

from collections.abc import Hashable, Iterator, Sequence
from hashlib import sha256
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Array, same
from selreport.errors import ArgumentError
from selreport.formulas import Expression, Term
from selreport.formulas.blocks import Part
from selreport.procedures.model import Model
from selreport.procedures.parts import PART_ARGUMENTS, JointEncoding


class TermPlaces(NamedTuple):
    """Where a model's terms are among all candidates', and the term of the mean that each follows.

    One that a zero or dispersion part has for itself follows none, and has -1.
    """

    at: Array
    follows: Array

    def given(self, used: Array) -> Array:
        """Mark which of those terms each fit has, from the (B, terms) that its mean uses."""
        return np.c_[used, np.ones(len(used), dtype=bool)][:, self.follows]


def common_terms(models: Sequence[Model]) -> tuple[pd.Index, list[TermPlaces]]:
    """Return the labels of all distinct terms, and where each model's terms are among them."""
    factors, found = _Factors(), []
    places: dict[Hashable, int] = {}
    labels: list[str] = []
    zeros_differ = any(getattr(model.formula, "zero", None) for model in models)
    for model in models:
        at, follows = [], []
        for prefix, terms, own in _terms_by_part(model, zeros_differ):
            for key, term in zip(factors.terms(model, terms), terms, strict=True):
                if (prefix, key) not in places:
                    places[prefix, key] = len(labels)
                    labels.append(prefix + term.label)
                at.append(places[prefix, key])
            follows += own
        found.append(TermPlaces(np.array(at, np.intp), np.array(follows, np.intp)))
    return pd.Index(labels, name="term"), found


def _terms_by_part(
    model: Model, zeros_differ: bool
) -> Iterator[tuple[str, Sequence[Term], list[int]]]:
    """Yield each part's prefix, terms and `follows`; a default zero part only if `zeros_differ`."""
    terms, parts = model.formula.terms, model.family.distribution.parts
    yield "", terms, [*range(len(terms))]
    for name in PART_ARGUMENTS:
        if side := getattr(model.formula, name, None):
            yield f"{name}: ", side.terms, [-1] * len(side.terms)
        elif zeros_differ and name == "zero" and any(x.role == name for x in parts):
            fixed = [j for j, term in enumerate(terms) if not term.random]
            yield f"{name}: ", [terms[j] for j in fixed], fixed


def common_columns(models: Sequence[Model]) -> tuple[list[str], list[Array]]:
    """Return the names of all distinct columns, and where each model's columns are among them.

    Columns are matched by the variables and values that they are made of, and not by name.

    Raises
    ------
    ArgumentError
        Where links, responses or codings differ.
    """
    _check_scales(models)
    if models[0].family.is_joint:
        return _common_by_part(models)
    factors, positions = _Factors(), []
    places: dict[Hashable, int] = {}
    names: list[str] = []
    codings: dict[Hashable, tuple[set[Hashable], Model]] = {}
    for model in models:
        keys, columns = factors.terms(model, model.formula.terms), list(factors.columns(model))
        by_term: dict[int, set[Hashable]] = {}
        for column, name, j in zip(columns, model.design.names, model.design.term_of, strict=True):
            by_term.setdefault(j, set()).add(column)
            if column not in places:
                places[column] = len(names)
                names.append(name)
        for j, (key, term) in enumerate(zip(keys, model.formula.terms, strict=True)):
            coding, other = codings.setdefault(key, (by_term.get(j, set()), model))
            if coding != by_term.get(j, set()) and other is not model:
                raise _refusal(other, model, f"code {term.label} differently")
        positions.append(np.array([places[column] for column in columns], dtype=np.intp))
    factors.check_bases()
    return names, positions


def _common_by_part(models: Sequence[Model]) -> tuple[list[str], list[Array]]:
    """Match the columns of each linear predictor by themselves."""
    parts = [list(model.predictors().values()) for model in models]
    places: dict[tuple[int, int], tuple[int, str]] = {}
    positions = [np.empty(model.design.shape[1], dtype=np.intp) for model in models]
    for j, each in enumerate(zip(*parts, strict=True)):
        for model, found, own in zip(models, common_columns(each)[1], positions, strict=True):
            assert isinstance(model.design.encoding, JointEncoding)
            # Under an ordinal family, the first of those found is the intercept, which it lacks.
            columns = np.arange(len(own))[model.design.encoding.slices[j]]
            for column, place in zip(columns, found[len(found) - len(columns) :], strict=True):
                places.setdefault((j, place), (len(places), model.design.names[column]))
                own[column] = places[j, place][0]
    ranked = [places[key] for key in sorted(places)]
    order = np.argsort([first for first, _ in ranked])
    return [name for _, name in ranked], [order[own] for own in positions]


def _refusal(first: Model, second: Model, difference: str) -> ArgumentError:
    return ArgumentError(
        f"Coefficients can't be averaged, as {first.formula.text!r} and {second.formula.text!r} "
        f"{difference}. Use predict() and the weights, or compare candidates that agree in this."
    )


def _check_scales(models: Sequence[Model]) -> None:
    first = models[0]
    if shrunk := next((model for model in models if model.formula.penalised), None):
        raise ArgumentError(
            f"Coefficients can't be averaged, as {shrunk.formula.text!r} has smooths or random "
            "effects, which change what the others mean. Use predict() and the weights."
        )
    for model in models[1:]:
        if (first.family.is_joint or model.family.is_joint) and first.family != model.family:
            raise _refusal(
                first, model, f"differ in their parts, under {first.family} and {model.family}"
            )
        if not same(first.rows.y, model.rows.y):
            raise _refusal(first, model, "model the response on different scales")
        if first.family.link.name != model.family.link.name:
            raise _refusal(first, model, f"differ in link, being {first.family} and {model.family}")


def _digest(values: Array) -> bytes:
    return sha256((np.asarray(values, dtype=float) + 0.0).tobytes()).digest()


class _Factors:
    """Identifies factors and their columns by value, working each out once."""

    def __init__(self) -> None:
        self.identity: dict[str, Hashable] = {}
        self.level_order: dict[str, Array] = {}
        self.coded: dict[tuple[str, int], list[Hashable]] = {}
        self.bases: dict[Hashable, dict[Hashable, tuple[Expression, int, list[Model]]]] = {}

    def terms(self, model: Model, terms: Sequence[Term]) -> list[Hashable]:
        """Take in the factors of some of a model's terms, and return a key for each term."""
        for x in {x.text: x for term in terms for x in term.expressions}.values():
            if x.penalised:
                self.identity[x.text] = x.text
                continue
            data = model.design.data[x.text]
            if x.text not in self.identity:
                self.identity[x.text] = frozenset(x.variables), self._values(x.text, data)
            if data.ndim == 2:
                bases = self.bases.setdefault(frozenset(x.variables), {})
                bases.setdefault(self.identity[x.text], (x, len(data), []))[2].append(model)
        return [frozenset(map(self.identity.get, term.factors)) for term in terms]

    def columns(self, model: Model) -> Iterator[Hashable]:
        """Yield a key for each column of a model that `terms` has taken in."""
        for block in model.design.encoding.blocks:
            yield from map(frozenset, product(*map(self._coded, reversed(block.parts))))

    def check_bases(self) -> None:
        """Refuse rival bases for one variable, such as polynomials or splines of two sizes."""
        for bases in self.bases.values():
            for (x, width, models), (other, other_width, others) in combinations(bases.values(), 2):
                if max(width, other_width) > 1 and not set(models) & set(others):
                    difference = f"use different bases, {x.label} and {other.label}"
                    raise _refusal(models[0], others[0], difference)

    def _values(self, factor: str, data: Array) -> bytes:
        if data.ndim == 2:
            return _digest(data)
        levels, firsts, level = np.unique(data, return_index=True, return_inverse=True)
        self.level_order[factor] = levels[firsts.argsort()]
        return _digest(firsts[level])  # how the rows are grouped, whatever the order of levels

    def _coded(self, part: Part) -> list[Hashable]:
        if (key := (part.factor, id(part.coding))) not in self.coded:
            columns: Sequence[Hashable] = range(part.width)
            if part.coding is not None:
                columns = list(map(_digest, part.coding.rows(self.level_order[part.factor]).T))
            self.coded[key] = [(self.identity[part.factor], column) for column in columns]
        return self.coded[key]
