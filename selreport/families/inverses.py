"""The domain and the inverse of a monotone function that is known only by its values and slope."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array

_FAR = 1e150  # as good as infinite, yet safe to square
_LADDER = 2.0 ** np.arange(-70, 500, 0.125)  # distances of every size, each 9% above the last
_REFINEMENTS, _POINTS = 20, 257  # in closing in on an end of the domain: each gains eight bits
_MOST_STEPS, _SOLVED = 50, 1e-8  # Newton's method converges quadratically, so this leaves 1e-16
_ROUNDING = 1e-12  # a relative fall in g that is no turn


@dataclass(frozen=True)
class Curve:
    """A function with its derivative, monotone from `low` to `high`."""

    g: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    increasing: bool = True
    low: float = -np.inf
    high: float = np.inf

    @np.errstate(all="ignore")
    def values(self, y: Array) -> Array:
        """Return g(y)."""
        return np.full(np.shape(y), self.g(y), float)

    @np.errstate(all="ignore")
    def slopes(self, y: Array) -> Array:
        """Return g'(y)."""
        return np.full(np.shape(y), self.slope(y), float)

    def around(self, least: float, greatest: float, increasing: bool) -> "Curve":
        """Return the curve on the widest monotone branch that holds the given values."""
        curve = replace(self, increasing=increasing)
        return replace(curve, low=curve._end(least, -1), high=curve._end(greatest, 1))

    @np.errstate(all="ignore")
    def _end(self, start: float, side: int) -> float:
        """Walk outwards until g is undefined or turns back, then close in on that place."""
        sign = 1 if self.increasing else -1
        steps = (abs(start) or 1) * _LADDER[_LADDER > 1e-6]
        y = start + side * np.r_[0, steps[steps < _FAR]]
        end = side * np.inf
        for _ in range(_REFINEMENTS):
            z = self.values(y)
            onward = side * sign * np.diff(z) >= -_ROUNDING * np.abs(z[1:])
            fine = onward & np.isfinite(z[1:]) & ~(sign * self.slopes(y[1:]) < 0)
            if fine.all():
                break
            last = np.argmin(fine)
            end, y = y[last], np.linspace(y[last], y[last + 1], _POINTS)
        return float(end)

    def image(self) -> tuple[float, float]:
        """Return the least and the greatest value of g."""
        ends = self.values(np.clip([self.low, self.high], -_FAR, _FAR))
        return float(ends.min()), float(ends.max())

    def plateaus(self) -> list[float]:
        """Return the limits of g at the infinite ends where it grows more slowly than a log."""
        limits = []
        for end in filter(np.isinf, (self.low, self.high)):
            y = np.sign(end) * np.array([1e50, 1e100, np.inf])
            near, far = np.abs(y[:2] * self.slopes(y[:2]))
            if not far > 0.9 * near:  # y g'(y) is constant for a log, and falls for slower curves
                z = self.values(y)
                limits.append(float(z[1] if np.isnan(z[2]) else z[2]))
        return limits


@dataclass(frozen=True)
class Affine:
    """The inverse of a y + b."""

    factor: float
    shift: float

    def __call__(self, z: Array) -> Array:
        """Return y."""
        return (z - self.shift) / self.factor


@dataclass(frozen=True)
class Exponential:
    """The inverse of a log(y + c) + b."""

    origin: float
    factor: float
    rate: float
    shift: float

    def __call__(self, z: Array) -> Array:
        """Return y."""
        return self.origin + self.factor * np.exp(self.rate * (z - self.shift))


@dataclass(frozen=True)
class Quadratic:
    """The inverse of a sqrt(y + c) + b, whose values lie on one `side` of the vertex."""

    origin: float
    factor: float
    vertex: float
    side: float

    def __call__(self, z: Array) -> Array:
        """Return y."""
        return self.origin + self.factor * np.maximum(self.side * (z - self.vertex), 0) ** 2


@dataclass(frozen=True)
class Tabulated:
    """The inverse of any curve: a table gives a bracket, and Newton's method the rest."""

    curve: Curve
    least: float
    greatest: float

    def __call__(self, z: Array) -> Array:
        """Return y."""
        curve = self.curve
        knots = _knots(curve, self.least, self.greatest, _LADDER)
        table, first = np.unique(curve.values(knots), return_index=True)
        knots, table = knots[first][np.isfinite(table)], table[np.isfinite(table)]
        target = np.clip(z, table[0], table[-1]).ravel()
        cell = np.clip(np.searchsorted(table, target), 1, len(table) - 1)
        left, right = knots[cell - 1], knots[cell]
        y = left + (right - left) * ((target - table[cell - 1]) / (table[cell] - table[cell - 1]))
        low, high = np.minimum(left, right), np.maximum(left, right)
        active = np.arange(len(y))
        for _ in range(_MOST_STEPS):
            at = y[active]
            step = np.nan_to_num((target[active] - curve.values(at)) / curve.slopes(at))
            y[active] = moved = np.clip(at + step, low[active], high[active])
            active = active[np.abs(moved - at) > _SOLVED * np.abs(at)]
            if not active.size:
                break
        y = y.reshape(z.shape)
        bottom, top = (curve.low, curve.high) if curve.increasing else (curve.high, curve.low)
        return np.where(z < table[0], bottom, np.where(z > table[-1], top, y))


Inverse: TypeAlias = Affine | Exponential | Quadratic | Tabulated


def _knots(curve: Curve, least: float, greatest: float, ladder: Array) -> Array:
    """Return points of the domain that cover the data, and crowd towards zero and each end."""
    anchors = np.array([0, least, curve.low, curve.high])[:, None]
    steps = np.r_[0, ladder, -ladder] * (max(abs(least), abs(greatest)) or 1)
    y = np.unique(np.r_[(anchors + steps).ravel(), np.linspace(least, greatest, 65)])
    return y[(y >= max(curve.low, -_FAR)) & (y <= min(curve.high, _FAR))]


@np.errstate(all="ignore")
def closed_form(curve: Curve, least: float, greatest: float) -> Inverse | None:
    """Return the inverse of a curve that is affine, logarithmic or a square root, else None.

    The slope at two points fixes each form's constants. A form is accepted if it then inverts
    the curve on the data and far beyond.
    """
    y = _knots(curve, least, greatest, 2.0 ** np.arange(-4, 9))
    z, run = curve.values(y), 1 / curve.slopes(y)  # run is d y / d z
    size = max(abs(least), abs(greatest))
    inner = np.minimum(y - curve.low, curve.high - y) > 1e-9 * size
    inner |= (least <= y) & (y <= greatest)
    usable = np.flatnonzero(inner & np.isfinite(run) & (run != 0))
    if len(usable) < 3:
        return None
    # dy/dz is constant for an affine g, linear in y for a log, and linear in z for a root.
    ends = usable[[0, -1]]
    i, j = ends[np.argsort(np.abs(run[ends]))]
    middle = usable[np.argmin(np.abs(y[usable]))]
    rate = (run[j] - run[i]) / (y[j] - y[i])
    factor = (run[j] - run[i]) / (2 * (z[j] - z[i]))
    rise = run[i] / (2 * factor)
    forms = (
        Affine(1 / run[middle], z[middle] - y[middle] / run[middle]),
        Exponential(y[i] - run[i] / rate, run[i] / rate, rate, z[i]),
        Quadratic(y[i] - factor * rise**2, factor, z[i] - rise, np.sign(rise)),
    )
    y, z, run = y[usable], z[usable], run[usable]
    tolerance = 1e-10 * (np.abs(y) + size) + 1e-14 * np.abs(z * run)
    return next((form for form in forms if (np.abs(form(z) - y) <= tolerance).all()), None)
