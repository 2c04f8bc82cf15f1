"""The best least-squares subsets of each size, by branch and bound.

A node has fixed some terms and dropped others; the rest are free. As in Furnival and Wilson's
leaps and bounds it is seen from both ends. From below it holds the free columns, less their
projection on the fixed ones. From above it holds the dual basis, in which dropping a term is the
same projection and the response's squared length is 1 / RSS. Dropping d free terms costs at least
as much as dropping the d-th cheapest alone. That bound is tried first, and then `_joint_bounds`.

The nodes of one depth are worked on together, whichever training set they belong to.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from selreport.arrays import Array, dot, pieces
from selreport.solver.batch import PerFit
from selreport.solver.problem import times

_RIDGE = 1e-8  # a length lent to each column, so that aliased ones have a dual basis too
_FLOOR = 1e-6  # a share of the total sum of squares added to every RSS, so that none is zero
_NEAR = 1 + 1e-6  # within this factor of the best, exact arithmetic must decide
_JOINT_FROM = 9  # free terms, from which the dearer bound pays
_CELLS = 2**17  # numbers in a batch of nodes


@dataclass(frozen=True)
class _Nodes(PerFit):
    """N nodes with m free terms, which are in order of width."""

    split: Array  # (N,)
    fixed: Array  # (N,) sets of terms, as bits
    size: Array  # (N,) the number of fixed terms
    free: Array  # (N, m) a bit for each
    below: Array  # (N, 1 + free columns, r), the response first
    above: Array


def contenders(vectors: Array, term_of: Array, needs: Array, wanted: Array) -> tuple[Array, Array]:
    """Return the subsets whose RSS is the least for their size, or all but.

    Parameters
    ----------
    vectors : (B, p + 1, r) array
        From `squares.compress`.
    term_of : (p,) array
        Each column's term, or -1 for a column in every subset.
    needs : (T, T) array of bool
        Whether term i needs term j.
    wanted : (T + 1,) array of bool
        The sizes to find.

    Returns
    -------
    split : (R,) array
    chosen : (R, T) array of bool
    """
    bits = 1 << np.arange(len(needs), dtype=np.int64)
    widths = np.bincount(term_of[term_of >= 0], minlength=len(needs))
    order = np.argsort(widths, kind="stable")
    columns = np.concatenate([np.flatnonzero(term_of == term) for term in (-1, *order)])
    below = _triangle(vectors[:, np.r_[columns, -1]], int((term_of < 0).sum()))
    above = np.linalg.inv(below).transpose(0, 2, 1)
    none = np.zeros(len(vectors), dtype=np.int64)
    free = np.tile(bits[order], (len(vectors), 1))
    root = _Nodes(np.arange(len(vectors)), none, none, free, *np.roll([below, above], 1, axis=2))

    tree = _Tree(widths[order].tolist(), needs @ bits, wanted, len(vectors))
    tree.dive(root, fixing=True)
    tree.dive(root, fixing=False)
    tree.explore(root)
    split, size, subset, squares = map(np.concatenate, zip(*tree.found, strict=True))
    near = squares <= _NEAR * tree.best[split, size]
    split, subset = np.unique([split[near], subset[near]], axis=1)
    return split, subset[:, None] & bits > 0


def _triangle(vectors: Array, always: int) -> Array:
    """Return the vectors in as few dimensions, less their projection on the first `always`."""
    count, size, _ = vectors.shape
    rows = np.concatenate([vectors, np.tile(_RIDGE * np.eye(size), (count, 1, 1))], axis=2)
    rows[:, -1, -1] = 0
    triangle = np.asarray(np.linalg.qr(rows.transpose(0, 2, 1), mode="r"))[:, always:, always:]
    response = triangle[:, :, -1]
    response /= np.sqrt(dot(response, response))[:, None] + 1e-150
    response[:, -1] = np.sqrt(response[:, -1] ** 2 + _FLOOR)
    return triangle.transpose(0, 2, 1)


class _Tree:
    """The search's state: the least RSS so far of each training set and size."""

    def __init__(self, widths: list[int], needs: Array, wanted: Array, count: int) -> None:
        self.widths = widths
        self.needs = [(1 << term, int(bits)) for term, bits in enumerate(needs) if bits]
        self.best = np.tile(np.where(wanted, np.inf, -np.inf), (count, 1))
        self.found: list[tuple[Array, Array, Array, Array]] = []

    def dive(self, nodes: _Nodes, fixing: bool) -> None:
        """Find good subsets to beat, by forward selection or backward elimination."""
        while nodes.free.shape[1] > 1:
            added, dropped = self._visit(nodes)
            fix, drop = self._branch(nodes, -added if fixing else -dropped)
            nodes = fix if fixing else drop

    def explore(self, nodes: _Nodes) -> None:
        """Visit every descendant that might hold a better subset."""
        m = nodes.free.shape[1]
        dropped = self._visit(nodes)[1]
        # A visit settles the sizes within one term of either end.
        sizes = nodes.size[:, None] + np.arange(m - 2, 1, -1)
        best = self.best[nodes.split[:, None], sizes]
        bounds = np.sort(dropped, axis=1)[:, 1 : max(m - 2, 1)]
        hopeful = (bounds <= _NEAR * best) & (best > _FLOOR * (1 + 1e-9))
        possible = self._has_margins(nodes.fixed, nodes.fixed + nodes.free.sum(axis=1))
        alive = np.flatnonzero(hopeful.any(axis=1) & possible)
        if m >= _JOINT_FROM and self.widths[m - 1] == 1 and len(alive):
            bounds = _joint_bounds(nodes.above[alive])
            alive = alive[(hopeful[alive] & (bounds <= _NEAR * best[alive])).any(axis=1)]
        for piece in pieces(len(alive), _CELLS / nodes.below[0].size):
            self.explore(_Nodes.join(self._branch(nodes[alive[piece]], dropped[alive[piece]])))

    def _visit(self, nodes: _Nodes) -> tuple[Array, Array]:
        """Record the subsets at both ends; return the RSS on adding and on dropping each term."""
        m = nodes.free.shape[1]
        added = _remaining(nodes.below, self.widths[:m])
        dropped = 1 / _remaining(nodes.above, self.widths[:m])
        change = np.c_[np.zeros(len(added), dtype=np.int64), nodes.free]
        fixed, size, moved = nodes.fixed[:, None], nodes.size[:, None], np.arange(m + 1) > 0
        everything = fixed + change.sum(axis=1, keepdims=True)
        self._record(nodes.split, size + moved, fixed + change, added)
        self._record(nodes.split, size + m - moved, everything - change, dropped)
        return added[:, 1:], dropped[:, 1:]

    def _record(self, split: Array, sizes: Array, subsets: Array, squares: Array) -> None:
        near = (squares <= _NEAR * self.best[split[:, None], sizes]).nonzero()
        valid = self._has_margins(subsets[near], subsets[near])
        near = near[0][valid], near[1][valid]
        np.minimum.at(self.best, (split[near[0]], sizes[near]), squares[near])
        self.found.append((split[near[0]], sizes[near], subsets[near], squares[near]))

    def _has_margins(self, subsets: Array, within: Array) -> Array:
        valid = np.ones(len(subsets), dtype=bool)
        for term, margins in self.needs:
            valid &= (subsets & term == 0) | (within & margins == margins)
        return valid

    def _branch(self, nodes: _Nodes, merit: Array) -> tuple[_Nodes, _Nodes]:
        """Return the children that fix and that drop the best of the widest free terms."""
        count, m = nodes.free.shape
        width = self.widths[m - 1]
        first = self.widths.index(width)
        each, term = np.arange(count), first + merit[:, first:].argmax(axis=1)
        free, bit = nodes.free[:, :-1].copy(), nodes.free[each, term]
        moved = np.flatnonzero(term < m - 1)  # the last term takes the place of the one that goes
        free[moved, term[moved]] = nodes.free[moved, -1]
        columns = (nodes.below.shape[1] - (m - term) * width)[:, None] + np.arange(width)

        def without(vectors: Array) -> tuple[Array, Array]:
            axes = _orthonormal(vectors[each[:, None], columns])
            rest = vectors[:, :-width].copy()
            rest[moved[:, None], columns[moved]] = vectors[moved, -width:]
            along = rest @ axes.transpose(0, 2, 1)
            return rest, rest - (along * axes if width == 1 else along @ axes)

        below, below_fixed = without(nodes.below)
        above, above_dropped = without(nodes.above)
        return (
            _Nodes(nodes.split, nodes.fixed + bit, nodes.size + 1, free, below_fixed, above),
            _Nodes(nodes.split, nodes.fixed, nodes.size, free, below, above_dropped),
        )


def _remaining(vectors: Array, widths: list[int]) -> Array:
    """Return the response's squared length, and then what each term leaves of it."""
    y, start = vectors[:, 0], 1
    explained = [np.zeros((len(y), 1))]
    for width, run in groupby(widths):
        count = len(list(run))
        block = vectors[:, start : start + count * width]
        start += count * width
        if width == 1:
            explained.append(times(block, y) ** 2 / np.einsum("bij,bij->bi", block, block))
        else:
            axes = _orthonormal(block.reshape(len(y) * count, width, -1)).reshape(block.shape)
            explained.append((times(axes, y) ** 2).reshape(len(y), count, width).sum(axis=2))
    return dot(y, y)[:, None] - np.hstack(explained)


def _joint_bounds(above: Array) -> Array:
    """Return lower bounds on the RSS after dropping any 2, ..., m - 2 of m single columns.

    Dropping D costs z' C^-1 z on D, z being the standardised coefficients and C their correlation.
    That is at least 2t z'z - t^2 z'Cz for any t, which splits into a share for each column once
    the column is given the partners that are worst for it.
    """
    y, duals, m = above[:, 0], above[:, 1:], above.shape[1] - 1
    squares = 1 / dot(y, y)
    beta = times(duals, y) * squares[:, None]
    duals = duals - beta[..., None] * y[:, None]
    products = duals @ duals.transpose(0, 2, 1)
    diagonal = np.einsum("bii->bi", products)
    scaled = beta / diagonal
    costs = (beta * scaled)[:, None]
    products *= scaled[:, :, None] * scaled[:, None]
    diagonal[...] = -np.inf
    worst = costs + np.sort(products, axis=2)[:, :, :2:-1].cumsum(axis=2).transpose(0, 2, 1)
    t = np.clip(costs.sum(axis=2) / (worst.sum(axis=2) + 1e-300), 0, 4)[..., None]
    shares = np.sort(t * (2 * costs - t * worst), axis=2)
    return squares[:, None] + np.einsum("bdj,dj->bd", shares, np.tri(m - 3, m, 1))


def _orthonormal(blocks: Array) -> Array:
    """Return orthonormal axes for each (width, r) block."""
    if blocks.shape[1] == 1:
        return blocks / np.sqrt(dot(blocks[:, 0], blocks[:, 0]))[:, None, None]
    return np.linalg.qr(blocks.transpose(0, 2, 1))[0].transpose(0, 2, 1)
