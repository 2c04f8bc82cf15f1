"""Safe steps for a likelihood that may be indefinite, or highest at infinity."""

from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, dot, part
from selreport.solver.batch import Batch, PerFit
from selreport.solver.inverse import solve_definite, within
from selreport.solver.newton import DECREMENT
from selreport.solver.problem import times

LONGEST = 2.0  # step in eta, while much is left to gain; a longer one may leap onto a plateau
_MUCH = 1.0  # the Newton decrement of such a step
_FADING, _STRIDE = 0.02, 4  # a long step that gains less heads for infinity, and is stretched
_RECEDING, _RECEDING_WITHIN = 1.2, 0.3  # such a step's length: about 1 down an exponential tail
_LITTLE, _LONGEST_STRIDE = 0.1, 8  # a decrement below which no stride leaps a peak that matters
_ALIKE = 0.1  # the relative difference between two steps down one tail
_FLATTER = 30  # times the curvature along such a step, below which a direction is part of the tail
FLAT = 1e-5  # the information along a direction that diverges; a climb leaves about 1e-8
_ROUNDING = 1e-14  # in a curvature, relative to the largest
_SURE_STEP, _SURE_GAIN = 1e-3, 1e-4  # a length and a decrement, within which no step overshoots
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
        step = solve_definite(squares, vectors, self.axes, ridge, self.pinned)
        gain = np.abs(dot(step, vectors))
        if self.frame is None:
            length = dot(step, step)
        else:
            length = dot(times(self.gram, step * self.unit), step * self.unit) / self.rows
        if len(i := np.flatnonzero(~((length < LONGEST**2) | (gain < _MUCH)))):
            axes, pinned = part(self.axes, i), self.pinned[i]
            if self.frame is not None:
                axes, pinned = self.frame[i], np.zeros_like(pinned)
            step[i] = _safe_step(squares[i], vectors[i], axes, pinned, self.longest[i])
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


@dataclass
class Strides(PerFit):
    """Each fit's last step as it was found, and the multiple of it that was taken.

    Down an exponential tail, Newton's method repeats one step, and each leaves 1 / e of the gain.
    Only the flat part of such a step is lengthened, as the rest would overshoot.
    """

    last: Array
    multiple: Array

    @classmethod
    def of(cls, start: Array) -> "Strides":
        """Return those of fits that have yet to move."""
        return cls(np.zeros(start.shape), np.ones(len(start)))

    def lengthen(self, step: Array, decrement: Array, hessian: Array, batch: JointBatch) -> Array:
        """Return the steps to take. One whose decrement is given as zero stays as it is."""
        last, multiple = self.last, self.multiple
        self.last, self.multiple = step, np.ones(len(step))
        if not len(i := np.flatnonzero((decrement > DECREMENT) & (decrement < _LITTLE))):
            return step
        gram = batch.gram[i]
        move, change = (dot(times(gram, x), x) for x in (step[i], step[i] - last[i]))
        if not (repeats := change < _ALIKE**2 * move).any():
            return step
        i, ridge = i[repeats], (gram * (_FLATTER * decrement[i] / move)[:, None, None])[repeats]
        needed = np.log(decrement[i] / DECREMENT) - 1  # as plain steps must settle the rest
        self.multiple[i] = np.minimum(_STRIDE * multiple[i], needed).clip(1, _LONGEST_STRIDE)
        given = hessian[i] + ridge, times(ridge, step[i]), part(batch.axes, i), 0, batch.pinned[i]
        flat, step = solve_definite(*given), step.copy()
        step[i] += (self.multiple[i, None] - 1) * np.where(np.isnan(flat), 0, flat)
        return step


def _safe_step(
    hessian: Array, gradient: Array, axes: Array | None, pinned: Array, longest: Array
) -> Array:
    """Go uphill along each eigenvector as if the curvature were positive, and never far."""
    squares, largest = within(hessian, axes)
    values, vectors = _eigen(squares, pinned)
    vectors = vectors if axes is None else axes @ vectors
    slopes = times(vectors.transpose(0, 2, 1), gradient)
    steps = slopes / (np.abs(values) + _ROUNDING * largest)
    tame = (slopes * steps < _MUCH) & (values > 0)
    return times(vectors, np.where(tame, steps, steps.clip(-longest, longest)))


def _eigen(squares: Array, pinned: Array) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors, with zeros in the pinned coordinates."""
    if not pinned.any():
        return np.linalg.eigh(squares)
    values, vectors = np.linalg.eigh(squares * ~(pinned[:, None] | pinned[..., None]))
    return values, vectors * ~pinned[..., None]


def is_sure(step: Array, decrement: Array, misfit: Array) -> Array:
    """Mark the steps, in their units, that need only end at a finite `misfit` to be taken.

    Only rounding could refuse them, and in a very precise beta that outweighs what they gain.
    """
    short = np.abs(step).max(axis=1, initial=0) < _SURE_STEP
    return np.asarray(short & (decrement < _SURE_GAIN) & np.isfinite(misfit))


def frame_of(gram: Array, axes: Array | None, pinned: Array) -> Array:
    """Return the (B, r, q) directions that whiten Gram matrices, but for the pinned coordinates."""
    squares, largest = within(gram, axes)
    values, vectors = _eigen(squares, pinned)
    vectors /= np.sqrt(np.where(values > _ROUNDING * largest, values, np.inf))[:, None]
    return np.asarray(vectors if axes is None else axes @ vectors)


def stretched(steps: Array, slopes: Array) -> Array:
    """Lengthen the steps that only follow an exponential tail."""
    receding = np.abs(np.abs(steps) - _RECEDING) < _RECEDING_WITHIN
    return steps * np.where(receding & (slopes * steps < _FADING), _STRIDE, 1)
