"""Safe steps for a likelihood that may be indefinite, or highest at infinity."""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, dot
from selreport.solver.batch import Batch
from selreport.solver.inverse import is_definite, within
from selreport.solver.problem import times

LONGEST = 2.0  # step in eta, while much is left to gain; a longer one may leap onto a plateau
_MUCH = 1.0  # the Newton decrement of such a step
_FADING, _STRIDE = 0.02, 4  # a long step that gains less heads for infinity, and is stretched
_RECEDING, _RECEDING_WITHIN = 1.2, 0.3  # such a step's length: about 1 down an exponential tail
FLAT = 1e-5  # the information along a direction that diverges; a climb leaves about 1e-8
_ROUNDING = 1e-14  # in a curvature, relative to the largest
_COLLAPSED = 1e11  # the growth in information that shows a dispersion to be falling to zero


@dataclass(frozen=True)
class JointBatch(Batch):
    """Fits whose observed information may be indefinite.

    `unit` is the (B, r) scale of theta, and `longest` the (B, 1) limit on a safe step. `lone`
    marks the same (B, r) coordinates in every fit, whose block of the information is diagonal.
    `frame` has (B, r, q) directions of unit length over the training rows, by which to measure
    steps where their course can decide the peak. Without it, the coordinates serve.
    """

    unit: Array
    longest: Array
    lone: Array
    frame: Array | None

    def solve(self, squares: Array, vectors: Array, ridge: Array | float = 1e-16) -> Array:
        """Return Newton's step, or where that is wild or leads downhill, a safer one."""
        squares, vectors = squares * self.unit[:, None], vectors * self.unit
        squares *= self.unit[..., None]
        for each in squares, vectors:
            if not np.isfinite(each.sum()):
                each[~np.isfinite(each)] = 0
        if self.lone.any():
            step = self._by_elimination(squares, vectors, ridge)
        else:
            step = self._whole(squares, vectors, ridge)
        return step * self.unit * ~self.collapsed(np.einsum("bii->b", squares))[:, None]

    def collapsed(self, trace: Array) -> Array:
        """Mark the fits whose density grows without bound, as they fit some rows exactly."""
        return np.asarray(trace > _COLLAPSED * self.size)

    def _whole(self, squares: Array, vectors: Array, ridge: Array | float) -> Array:
        step = super().solve(squares, vectors, ridge)
        gain = np.abs(dot(step, vectors))
        if self.frame is None:
            length = dot(step, step)
        else:
            length = dot(times(self.gram, step * self.unit), step * self.unit) / self.rows
        wild = ~((length < LONGEST**2) | (gain < _MUCH)) | ((length > 0.8) & (gain < _FADING))
        if len(i := np.flatnonzero(wild | ~is_definite(squares, self.axes, self.pinned))):
            step[i] = _safe_step(squares[i], vectors[i], self[i])
        return step

    def _by_elimination(self, squares: Array, vectors: Array, ridge: Array | float) -> Array:
        """Make each lone coordinate safe by its own pivot, which leaves a small system."""
        lone, rest = self.lone[0], np.flatnonzero(~self.lone[0])
        diagonal, slopes, border = np.einsum("bii->bi", squares), vectors[:, lone], squares[:, rest]
        pivots = np.maximum(np.abs(diagonal[:, lone]), np.abs(slopes) / self.longest)
        pivots += _ROUNDING * diagonal.max(axis=1, keepdims=True, initial=1e-300)
        pivots[self.pinned[:, lone]] = np.inf
        shares, step = border[..., lone] / pivots[:, None], np.empty(vectors.shape)
        small = replace(self, pinned=self.pinned[:, rest], gram=self.gram[:, :0], frame=None)
        schur = border[..., rest] - shares @ border[..., lone].swapaxes(1, 2)
        step[:, rest] = small._whole(schur, vectors[:, rest] - times(shares, slopes), ridge)
        own = stretched(slopes / pivots, slopes)
        step[:, lone] = own - times(shares.swapaxes(1, 2), step[:, rest])
        return step


def _safe_step(hessian: Array, gradient: Array, batch: JointBatch) -> Array:
    """Go uphill along each eigenvector as if the curvature were positive, and never far."""
    axes, pinned, longest = batch.axes, batch.pinned, batch.longest
    if batch.frame is not None:
        axes, pinned = batch.frame, np.zeros_like(pinned)
    squares, largest = within(hessian, axes)
    squares *= ~(pinned[:, None] | pinned[..., None])
    values, vectors = np.linalg.eigh(squares)
    vectors *= ~pinned[..., None]
    vectors = vectors if axes is None else axes @ vectors
    slopes = times(vectors.transpose(0, 2, 1), gradient)
    steps = slopes / (np.abs(values) + _ROUNDING * largest)
    tame = (slopes * steps < _MUCH) & (values > 0)
    return times(vectors, np.where(tame, stretched(steps, slopes), steps.clip(-longest, longest)))


def frame_of(gram: Array, axes: Array | None, pinned: Array) -> Array:
    """Return the (B, r, q) directions that whiten Gram matrices, but for the pinned coordinates."""
    squares, largest = within(gram, axes)
    values, vectors = np.linalg.eigh(squares * ~(pinned[:, None] | pinned[..., None]))
    vectors *= ~pinned[..., None]
    vectors /= np.sqrt(np.where(values > _ROUNDING * largest, values, np.inf))[:, None]
    return np.asarray(vectors if axes is None else axes @ vectors)


def stretched(steps: Array, slopes: Array) -> Array:
    """Lengthen the steps that only follow an exponential tail."""
    receding = np.abs(np.abs(steps) - _RECEDING) < _RECEDING_WITHIN
    return steps * np.where(receding & (slopes * steps < _FADING), _STRIDE, 1)
