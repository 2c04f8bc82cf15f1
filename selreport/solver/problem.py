"""What the solver is given, and the linear algebra that its steps share."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from selreport.arrays import ALL, Array, Rows
from selreport.families import Family
from selreport.solver.basis import Basis
from selreport.solver.matrix import Matrix


class Status(IntEnum):
    """How a fit ended. From `NOT_CONVERGED` on, its predictions are not to be used."""

    CONVERGED = 0
    SEPARATED = 1
    NOT_CONVERGED = 2
    FAILED = 3


@dataclass(frozen=True)
class Problem:
    """A GLM on n rows: eta = Z theta + offset, with dispersion phi / weights."""

    basis: Basis
    matrix: Matrix
    family: Family
    y: Array
    offset: Array | None
    weights: Array | None

    def eta(self, theta: Array, rows: Rows = ALL) -> Array:
        """Return the linear predictor: (B, r) to (B, rows)."""
        eta = self.matrix.predictor(theta, rows)
        if self.offset is not None:
            eta += self.offset[rows]
        return eta

    @cached_property
    def rough(self) -> "Problem":
        """The same problem in the matrix's faster precision."""
        matrix = self.matrix.rough
        y, offset, weights = (
            None if values is None else values.astype(matrix.dtype, copy=False)
            for values in (self.y, self.offset, self.weights)
        )
        assert y is not None
        return replace(self, matrix=matrix, y=y, offset=offset, weights=weights)

    @property
    def unitless(self) -> bool:
        """Whether eta is free of the response's units."""
        return self.family.link.name not in ("identity", "inverse", "inverse_squared", "sqrt")


def times(squares: Array, vectors: Array) -> Array:
    """Multiply (B, r, r) matrices by (B, r) vectors."""
    return (squares @ vectors[..., None])[..., 0]
