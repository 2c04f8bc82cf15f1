"""Several predictors' designs, as an intercept for each level of a factor and a border."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from selreport.arrays import Array
from selreport.families.joint import Part
from selreport.solver.joint_matrix import Columns, JointMatrix
from selreport.solver.matrix import DenseMatrix, Matrix

_FEWEST_LEVELS = 10  # with fewer, the whole information is as quick to decompose
_ROUNDING = 1e-8  # the share of a direction that may vary within the levels, if it is theirs
_CALL = 1500  # products that take as long as one call of BLAS
_DECOMPOSITION = 100  # the time to decompose r columns, in products over rows for each r^3


@dataclass(frozen=True, eq=False)
class ByLevel:
    """Coordinates that are the q of the border, and then L intercepts for each of m predictors.

    Attributes
    ----------
    order : (n,) array
        The rows, sorted by level. Everything here has them in that order.
    sizes : (L,) array
    columns : list of (q_j, n) arrays
        Each predictor's border: a constant, and the columns that vary within the levels, centred
        there. Without the factor, they are all of its columns.
    slices : list of slice
        Where those are in the border.
    place : dict
        The position among the m of each predictor that has the factor.
    redundant : (q,) array of bool
        The constants that the levels' intercepts make needless, to hold at zero.
    forth, back : arrays
        Take theta to these coordinates, and back again.
    like : array
        For each coordinate, one of theta that has the same units.
    """

    order: Array
    sizes: Array
    columns: list[Array]
    slices: list[slice]
    place: dict[int, int]
    redundant: Array
    forth: Array
    back: Array
    like: Array

    @property
    def border(self) -> int:
        """The width of the border."""
        return len(self.redundant)

    @cached_property
    def starts(self) -> Array:
        """Each level's first row."""
        return self.sizes.cumsum() - self.sizes

    def sums(self, values: Array) -> Array:
        """Add up (..., n) values within the levels."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def project(self, values: Array, j: int) -> Array:
        """Return the (B, q_j, L) sums within the levels of (B, n) values times a border."""
        if values.size * len(self.columns[j]) < _CALL * len(self.sizes):
            return self.sums(values[:, None] * self.columns[j])
        columns = self.columns[j].T
        sums = np.empty((len(self.sizes), len(values), columns.shape[1]))
        for rows, out in zip(self._rows, sums, strict=True):
            np.matmul(values[:, rows], columns[rows], out)
        return sums.transpose(1, 2, 0)

    @cached_property
    def _rows(self) -> list[slice]:
        return list(map(slice, self.starts.tolist(), self.sizes.cumsum().tolist()))

    @cached_property
    def matrix(self) -> JointMatrix:
        """The borders side by side."""
        shared = {id(own): Columns(DenseMatrix(own)) for own in self.columns}
        parts = tuple(shared[id(own)] for own in self.columns)
        return JointMatrix(parts, tuple(self.slices), {}, len(self.order), {})

    def predictors(self, theta: Array) -> list[Array]:
        """Return the linear predictors, each (B, n) or (B, 1)."""
        eta = [np.dot(theta[:, at], own) for at, own in zip(self.slices, self._brief, strict=True)]
        intercepts = theta[:, self.border :].reshape(len(theta), len(self.place), -1)
        for j, own in self.place.items():
            eta[j] = eta[j] + intercepts[:, own].repeat(self.sizes, axis=1)
        return eta

    @cached_property
    def _brief(self) -> list[Array]:
        """The columns, with one entry for a lone constant, which some densities are quicker for."""
        return [own[:, :1] if (own == own[:, :1]).all() else own for own in self.columns]


def by_level(matrix: JointMatrix, parts: Sequence[Part], codes: Array) -> ByLevel | None:
    """Return the layout for a factor, or None if no predictor has it or little would be gained."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    sizes, n, levels = sizes[sizes > 0], matrix.n, int(np.count_nonzero(sizes))
    q = sum(own.width - levels * (own.width + own.first >= levels) for own in matrix.parts)
    if levels < _FEWEST_LEVELS or n * q**2 > _DECOMPOSITION * matrix.width**3:
        return None
    members = sparse.csr_array((np.ones(n), order, np.r_[0, sizes.cumsum()]), (levels, n))
    split = {
        own: _split(own.stored or DenseMatrix(np.ones((1, n))), members)
        for own in set(matrix.parts)
    }
    each = [split[own] for own in matrix.parts]
    having = [j for j, own in enumerate(each) if own[-1]]
    if not having:
        return None
    q, slices = 0, [slice(0)] * len(each)
    for j in np.argsort([at.start for at in matrix.slices]):  # so that thresholds come first
        slices[j] = slice(q, q := q + len(each[j][0]))

    forth = np.zeros((matrix.width, q + levels * len(having)))
    back, like, redundant = forth.T.copy(), np.empty(forth.shape[1], np.intp), np.zeros(q, bool)
    thresholds = [matrix.slices[j].start for j, x in enumerate(parts) if x.role == "threshold"]
    for j, (_, to, fro, has_factor) in enumerate(each):
        at, first, own = matrix.slices[j], matrix.parts[j].first, np.r_[slices[j]]
        if has_factor:
            redundant[own[0]] = True
            own = np.r_[own, q + levels * having.index(j) + np.arange(levels)]
        forth[at, own], back[own, at], like[own] = to[first:], fro[:, first:], at.start
        if first:  # the thresholds stand for this intercept, with the opposite sign
            back[np.ix_(own, thresholds)] = -fro[:, :1] * to[0, -1]
            redundant[0] = True
    columns, place = [own[0] for own in each], {j: i for i, j in enumerate(having)}
    return ByLevel(order, sizes, columns, slices, place, redundant, forth, back, like)


def _split(stored: Matrix, members: sparse.csr_array) -> tuple[Array, Array, Array, bool]:
    """Return one design's border, its maps forth and back, and whether it spans the levels."""
    n, sizes = stored.n, np.diff(members.indptr)[:, None]
    sums = sparse.csr_array(stored.grouped(members)).toarray()
    gram = stored.gram(np.ones((1, n)))[0]
    # The share of each direction that varies within the levels: none of it, if it is theirs.
    shares, directions = linalg.eigh(gram - sums.T @ (sums / sizes), gram)
    has_factor = np.count_nonzero(shares < _ROUNDING) == len(sizes)
    varying = directions[:, len(sizes) * has_factor :].T * np.sqrt(n)
    columns, forth = stored.predictor(varying)[:, members.indices], gram @ varying.T / n
    if not has_factor:
        return columns, forth, varying, False
    columns, steps = np.vstack([np.ones(n), columns]), sums @ directions @ directions.T
    forth = np.hstack([np.zeros((len(gram), 1)), forth, (sums / sizes).T])
    return columns, forth, np.vstack([steps.sum(axis=0), varying, steps]), True
