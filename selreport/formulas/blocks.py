"""A block of design columns: the row-wise products of some factors' columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from selreport.arrays import Array
from selreport.errors import DataError
from selreport.formulas.contrasts import Coding, Indicators, Scores


class Part(NamedTuple):
    """A factor within a block. A numeric one has no coding."""

    factor: str
    width: int
    coding: Coding | None


class Entries(NamedTuple):
    """Cells of a block, at most one a row: a whole column, or else some rows and their columns."""

    rows: Array | None
    columns: Array | int
    values: Array | float


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of one term under one coding, with the first factor's varying fastest.

    Its methods take the factors' data by name: codes (n,), or numbers (width, n).
    """

    parts: tuple[Part, ...]
    names: tuple[str, ...]

    def entries(self, data: Mapping[str, Array]) -> Iterator[Entries]:
        """Yield every cell that can be non-zero, in pieces no longer than a column.

        Indicators only choose each row's column, so their number of levels costs nothing.
        """
        if len(self.names) == len(self.parts) == 1 and self.parts[0].coding is None:
            yield Entries(None, 0, data[self.parts[0].factor][0])  # wide designs have thousands
            return
        shift, present, stride = None, None, 1
        spread = []
        for part in self.parts:
            if isinstance(part.coding, Indicators):
                column = part.coding.column_of[data[part.factor]]
                present = column >= 0 if present is None else present & (column >= 0)
                shift = column * stride if shift is None else shift + column * stride
            else:
                spread.append([(part, j, j * stride) for j in range(part.width)])
            stride *= part.width
        rows = None if present is None else present.nonzero()[0]
        columns = 0 if shift is None else shift[rows]
        taken = slice(None) if rows is None else rows
        for choice in product(*spread):
            pieces = [_column(part, j, data[part.factor], taken) for part, j, _ in choice]
            yield Entries(rows, columns + sum(x[2] for x in choice), self._multiply(pieces))

    def mixed_rows(
        self, data: Mapping[str, Array], rows: Array, shares: Mapping[str, Array]
    ) -> Array:
        """Return some rows, with the factors in `shares` at those mixtures of their levels."""
        result = np.ones((len(rows), 1))
        for factor, width, coding in self.parts:
            if coding is None:
                piece = data[factor][:, rows].T
            elif factor in shares:
                piece = coding.mix(shares[factor])
            else:
                piece = coding.rows(data[factor][rows])
            shape = len(rows), width * result.shape[1]
            result = (piece[:, :, None] * result[:, None, :]).reshape(shape)
        return result

    def _multiply(self, pieces: list[Array]) -> Array | float:
        if len(pieces) < 2:
            return pieces[0] if pieces else 1.0
        with np.errstate(all="ignore"):
            result = pieces[0] * pieces[1]
            for piece in pieces[2:]:
                result *= piece
        if not np.isfinite(result).all():
            raise DataError(
                f"The interaction {self.names[0]:.80} is too large for floating point. "
                "Rescale its columns."
            )
        return result


def _column(part: Part, j: int, data: Array, rows: Array | slice) -> Array:
    if isinstance(part.coding, Scores):
        return part.coding.matrix[:, j][data[rows]]
    return data[j][rows]
