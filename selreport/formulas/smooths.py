"""The bases of penalised splines, as in Wood's Generalized Additive Models, chapter 5.

In one variable all are cubic splines, penalised by the integral of f''(x)^2. A basis here holds
only the curved part, in coordinates where that penalty is the coefficients' sum of squares.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.formulas.limits import MAX_SMOOTH_K, check_cells
from selreport.formulas.summaries import mean, variance
from selreport.formulas.values import (
    Misuse,
    Numbers,
    Replay,
    Value,
    counted_column,
    one_column,
    vector,
    whole,
)

BASES = ("tp", "cr", "cc")
_DEFAULT_K = 10  # mgcv's
_MOST_KNOTS = 2_000  # of a thin plate spline, as in mgcv
_POWER_STEPS = 10  # eigenvalues fall as j^-4, so with twice the vectors each step gains 16 times


@dataclass(frozen=True, eq=False)
class Curves:
    """Cubic splines in u = (x - low) / width, that continue as lines beyond [0, 1] or repeat.

    Attributes
    ----------
    knots : (m,) array
    curvatures : (m, k) array
        The second derivatives at the knots, between which they are linear.
    start : (2, k) array
        The values and the slopes at u = 0.
    """

    low: float
    width: float
    cyclic: bool
    knots: Array
    curvatures: Array
    start: Array

    def __call__(self, x: Value) -> Numbers:
        """Return the basis."""
        u, splines = (one_column(x) - self.low) / self.width, self._splines
        check_cells(len(u) * self.start.shape[1], "The spline basis")
        inside = u % 1 if self.cyclic else np.clip(u, 0, 1)
        basis = splines(inside)
        if not self.cyclic:
            beyond = np.flatnonzero(inside != u)
            basis[beyond] += (u - inside)[beyond, None] * splines(inside[beyond], 1)
        return Numbers(np.ascontiguousarray(basis.T))

    @cached_property
    def _splines(self) -> Any:
        from scipy.interpolate import PPoly

        gaps = np.diff(self.knots)[:, None]
        jerks = np.diff(self.curvatures, axis=0) / np.where(gaps > 0, gaps, np.inf)
        splines = PPoly(np.array([jerks, self.curvatures[:-1]]), self.knots).antiderivative(2)
        splines.c[2] += self.start[1]
        splines.c[3] += self.start[0] + self.knots[:-1, None] * self.start[1]
        return splines


def smooth(x: Value, *, k: Value = None, bs: Value = "tp", knots: Value = None) -> Replay:
    """Learn the k - 2 curved columns of a smooth, which sum to zero over the rows."""
    from scipy.interpolate import CubicSpline, PPoly

    (values, copies), cyclic = counted_column(x), bs == "cc"
    points = _knots(np.unique(values), k, bs, knots)
    low, width = points[0], points[-1] - points[0]
    size, points = len(points), (points - low) / width
    if bs == "tp":
        splines = _thin_plate(points, _dimension(k, size, 3))
    else:  # each is 1 at one inner knot, and 0 at the other knots
        splines = CubicSpline(points, np.eye(size, size - 2, -1), 0, _ENDS[bs])

    # f'' is linear between knots, so Gauss's two-point rule integrates its square exactly.
    half = np.diff(splines.x)[:, None] / 2
    nodes = splines.x[:-1, None] + half * (1 + np.array([-1, 1]) / np.sqrt(3))
    root = (splines(nodes, 2) * np.sqrt(half)[..., None]).reshape(nodes.size, -1)
    splines = PPoly(splines.c @ np.linalg.inv(np.linalg.qr(root, mode="r")), splines.x)

    # Lines aren't penalised, so taking them out changes no fit. Nor does a rotation, which makes
    # the columns orthogonal, with the smoothest first (Demmler and Reinsch).
    curvatures, start = splines(points, 2), np.array([splines(0.0), splines(0.0, 1)])
    basis = Curves(low, width, cyclic, points, curvatures, start)(x).values
    u = (values - low) / width
    share, centre = (np.ones(len(u)) if copies is None else copies), mean(u, copies)
    share = share / share.sum()
    slope = basis @ (share * (u - centre)) / variance(u, copies, 0) * (not cyclic)
    lines = np.array([basis @ share - slope * centre, slope])
    basis -= lines.T @ np.array([np.ones(len(u)), u])
    rotation = np.linalg.eigh(basis * share @ basis.T)[1][:, ::-1]
    rotation *= np.where((splines(0.0) - lines[0]) @ rotation < 0, -1, 1)
    return Curves(low, width, cyclic, points, curvatures @ rotation, (start - lines) @ rotation)


_ENDS = {"cr": "natural", "cc": "periodic"}


def _knots(distinct: Array, k: Value, bs: str, given: Value) -> Array:
    """Return the knots given, or else the distinct values or some quantiles of them."""
    least = 4 if bs == "cc" else 3
    if len(distinct) < least:
        raise Misuse(
            f"it needs {least} distinct values, and the rows used have {len(distinct)}. "
            "Use the column as a plain term"
        )
    if given is not None:
        points = np.unique(vector(given, "knots"))
        if bs == "tp" or not np.isfinite(points).all():
            raise Misuse("knots must be finite, and go with bs = 'cr' or 'cc'")
        if bs != "cc" or len(points) != 2:
            whole(len(points), "the number of knots", least, MAX_SMOOTH_K)
            if k not in (None, len(points)):
                raise Misuse(f"its knots give k = {len(points)}. Leave out k or knots")
            return points
        wrapped = points[0] + (distinct - points[0]) % (points[1] - points[0])
        distinct = np.union1d(points, wrapped)
    size = _dimension(k, len(distinct), least)
    if bs == "tp":
        spaced = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_KNOTS))
        return distinct[spaced.round().astype(int)]
    return np.quantile(distinct, np.linspace(0, 1, size))


def _dimension(k: Value, distinct: int, least: int) -> int:
    if k is None or k == -1:  # mgcv's spelling of the default
        return min(_DEFAULT_K, distinct)
    if (size := whole(k, "k", least, MAX_SMOOTH_K)) > distinct:
        raise Misuse(f"k = {size} needs as many distinct values, and there are {distinct}. Lower k")
    return size


def _thin_plate(knots: Array, k: int) -> Any:
    """Return Wood's (2003) splines: sums of d_j |x - x_j|^3, for d in k leading eigenvectors."""
    from scipy.interpolate import PPoly

    powers = knots[:, None] ** np.arange(4)

    def times_kernel(d: Array) -> Array:
        """Multiply by E_ij = |x_i - x_j|^3 in linear time, from the moments on either side."""
        below = np.cumsum(powers.T[:, :, None] * d, axis=1)
        return np.einsum("im,mij->ij", powers[:, ::-1] * [1, -3, 3, -1], 2 * below - below[:, -1:])

    ranks = (np.arange(len(knots)) + 0.5) / len(knots)
    vectors = np.cos(np.pi * np.outer(ranks, np.arange(min(2 * k + 4, len(knots)))))
    for _ in range(_POWER_STEPS):
        vectors = np.linalg.qr(times_kernel(vectors))[0]
    values, rotation = np.linalg.eigh(vectors.T @ times_kernel(vectors))
    vectors = vectors @ rotation[:, np.argsort(-np.abs(values))[:k]]
    # With d orthogonal to lines, the spline is straight beyond the ends, and f''' jumps by d.
    jumps = vectors @ np.linalg.qr(vectors.T @ powers[:, :2], mode="complete")[0][:, 2:]
    return PPoly(np.cumsum(jumps, axis=0)[None, :-1], knots).antiderivative(3)
