"""How a factor's levels become columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from selreport.arrays import Array
from selreport.errors import LimitError
from selreport.formulas.categories import find_level
from selreport.formulas.limits import MAX_CONTRAST_LEVELS, MAX_POLY_LEVELS
from selreport.formulas.values import Contrast, Misuse, vector, whole


@dataclass(frozen=True, eq=False)
class Indicators:
    """A 0/1 column for each level but the reference, held without a levels x levels matrix.

    `column_of` gives each level's column, and -1 for the reference.
    """

    suffixes: tuple[str, ...]
    column_of: Array

    def rows(self, codes: Array) -> Array:
        """Return the coding of these levels, a row for each."""
        return self.column_of[codes, None] == np.arange(len(self.suffixes))

    def mix(self, shares: Array) -> Array:
        """Return the coding of mixtures of levels."""
        return shares[:, np.flatnonzero(self.column_of >= 0)]


@dataclass(frozen=True, eq=False)
class Scores:
    """Any other coding, as a matrix with a row for each level."""

    suffixes: tuple[str, ...]
    matrix: Array

    def rows(self, codes: Array) -> Array:
        """Return the coding of these levels, a row for each."""
        return self.matrix[codes]

    def mix(self, shares: Array) -> Array:
        """Return the coding of mixtures of levels."""
        return shares @ self.matrix


Coding = Indicators | Scores


def code_levels(levels: tuple[Any, ...], contrast: Contrast, full: bool) -> Coding:
    """Return patsy's coding of `levels`; a `full` one also spans the constant."""
    name, argument = contrast.name, contrast.argument
    if contrast.size not in (None, len(levels)):
        raise Misuse(
            f"its contrast is for {contrast.size} levels, but the rows used have {len(levels)}. "
            "Correct that number"
        )
    if len(levels) == 1:
        return _treatment(levels, None)  # a constant column, which is reported as aliased
    if name == "contr.treatment":
        return _treatment(levels, None if full else whole(argument, "base", 1, len(levels)) - 1)
    if name == "Treatment":
        reference = 0 if argument is None else _position(argument, levels)
        return _treatment(levels, None if full else reference)
    if name == "custom":
        return _custom(argument, len(levels))
    limit = MAX_POLY_LEVELS if name == "Poly" else MAX_CONTRAST_LEVELS
    if len(levels) > limit:
        raise LimitError(
            f"{name} contrasts are limited to {limit:,} levels, and the factor has "
            f"{len(levels):,}. The default coding gives the same model."
        )
    if name == "vector":
        return _treatment(levels, None) if full else _completed(_custom(argument, len(levels)))
    if argument is None:
        coder = getattr(patsy, name)()
    elif name == "Sum":
        coder = patsy.Sum(levels[_position(argument, levels)])
    else:
        scores = vector(argument, "scores")
        if not len(scores) == len(set(scores)) == len(levels):
            raise Misuse(f"it needs a distinct score for each of its {len(levels)} levels")
        coder = patsy.Poly(scores)
    with np.errstate(all="ignore"):
        coded = (coder.code_with_intercept if full else coder.code_without_intercept)(list(levels))
    if not np.isfinite(coded.matrix).all():
        raise Misuse("its scores are too large")
    return Scores(tuple(coded.column_suffixes), coded.matrix)


def _treatment(levels: tuple[Any, ...], reference: int | None) -> Indicators:
    names = [level if isinstance(level, str) else repr(level) for level in levels]
    column_of = np.arange(len(levels))
    if reference is None:
        return Indicators(tuple(f"[{name}]" for name in names), column_of)
    del names[reference]
    column_of[reference:] -= 1
    column_of[reference] = -1
    return Indicators(tuple(f"[T.{name}]" for name in names), column_of)


def _custom(rows: tuple[Any, ...], count: int) -> Scores:
    vectors = [vector(row, "a contrast") for row in rows]
    if len(rows) != count or len(set(map(len, vectors))) != 1 or not np.isfinite(vectors).all():
        raise Misuse(f"its contrast matrix needs {count} finite rows of one length, one per level")
    return Scores(tuple(f"[custom{j}]" for j in range(len(vectors[0]))), np.array(vectors))


def _completed(given: Scores) -> Scores:
    """Add the orthonormal contrasts that a vector leaves, as R does, so that no level is tied."""
    count = len(given.matrix)
    if np.ptp(given.matrix) == 0:
        raise Misuse("its contrast is the same for every level. Give the levels different scores")
    axes = np.linalg.qr(np.c_[np.ones(count), given.matrix], mode="complete")[0]
    return Scores(tuple(f"[custom{j}]" for j in range(count - 1)), np.c_[given.matrix, axes[:, 2:]])


def _position(label: Any, levels: tuple[Any, ...]) -> int:
    """Find a level as patsy does: by value, or else by its position from 0."""
    if label not in levels and isinstance(label, int) and -len(levels) <= label < len(levels):
        return label % len(levels)
    return find_level(label, levels)
