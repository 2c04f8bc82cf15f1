"""A monotone transform of the response, and the way back from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, DataError
from selreport.families.distribution import Nuisance, Weights, row_dispersion
from selreport.families.family import Family
from selreport.families.inverses import (
    Affine,
    Curve,
    Exponential,
    Inverse,
    Quadratic,
    Tabulated,
    closed_form,
)
from selreport.families.quadrature import expectation
from selreport.families.support import refuse

Function: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Scale:
    """A strictly monotone transform g of a response column. Make one with `Scale.of`.

    Attributes
    ----------
    text : str
        The transform as the user wrote it.
    curve : Curve
        g and its slope, on the widest interval around the data where g is monotone.
    back : Inverse
        The inverse of g.
    """

    text: str
    curve: Curve
    back: Inverse

    @classmethod
    def of(cls, text: str, g: Function, slope: Function, raw: Array) -> "Scale":
        """Return the scale with transform `g` and derivative `slope`, for the values `raw`.

        Raises
        ------
        DataError
            If g is not finite and strictly monotone on `raw`.
        """
        y = np.unique(np.asarray(raw, float))
        curve = Curve(g, slope)
        z, slopes = _finite_values(text, curve, y), curve.slopes(y)
        direction = np.sign(np.nansum(np.sign(slopes))) or np.sign(z[-1] - z[0])
        steps, rising = direction * np.diff(z), direction * slopes
        # Neighbours may tie, or all but tie, through rounding alone.
        rounding = (steps >= -4 * np.spacing(np.abs(z[1:]))) & (rising[1:] > 0) & (rising[:-1] > 0)
        wrong = (rising < 0) | np.r_[direction == 0, ~((steps > 0) | rounding)]
        if wrong.any() or (len(y) > 1 and not rising.any()):
            at = max(int(np.argmax(wrong)), 1)
            raise DataError(
                f"The response {text} is not strictly monotone on the data: it turns, jumps or is "
                f"flat near {y[min(at, len(y) - 1)]:.10g}, so it can't be compared on the scale of "
                "its column. Use a monotone transform, or give every candidate the same left side."
            )
        curve = curve.around(y[0], y[-1], increasing=bool(direction > 0))
        return cls(text, curve, closed_form(curve, y[0], y[-1]) or Tabulated(curve, y[0], y[-1]))

    @property
    def increasing(self) -> bool:
        """Whether g rises."""
        return self.curve.increasing

    @property
    def is_affine(self) -> bool:
        """Whether g only changes the origin and the units."""
        return isinstance(self.back, Affine)

    def forward(self, raw: Array) -> Array:
        """Return g(raw), or raise a DataError where it isn't finite."""
        return _finite_values(self.text, self.curve, np.asarray(raw, float))

    def log_jacobian(self, raw: Array) -> Array:
        """Return log |g'(raw)|, or raise a DataError where it isn't finite."""
        raw = np.asarray(raw, float)
        self.forward(raw)
        slopes = np.abs(self.curve.slopes(raw))
        refuse(
            ~((slopes > 0) & (slopes < np.inf)),
            raw,
            f"The response {self.text} has no density on the scale of its column, "
            "as its slope is zero or infinite at some values",
            "Shift the column inside the transform, or give every candidate the same left side.",
        )
        return np.log(slopes)

    def interval(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return raw bounds on the model's scale, in order.

        A bound beyond the domain of g takes the whole tail.
        """
        curve, top = self.curve, np.inf if self.increasing else -np.inf
        lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        low, high = (
            np.where(under, -top, np.where(over, top, curve.values(raw)))
            for raw, under, over in (
                (lower, lower <= curve.low, lower > curve.high),
                (upper, upper < curve.low, upper >= curve.high),
            )
        )
        return (low, high) if self.increasing else (high, low)

    def has_mean(self, family: Family) -> bool:
        """Return whether `mean` is defined for a family fitted on this scale."""
        distribution = family.distribution
        if self.is_affine or (isinstance(self.back, Quadratic) and distribution.kind != "quasi"):
            return True
        # Where g levels off, an infinite raw value has a finite image, which must be out of reach.
        lowest = distribution.mean_range[0]
        return distribution.kind == "continuous" and all(
            np.isfinite(lowest) and limit <= lowest for limit in self.curve.plateaus()
        )

    @np.errstate(all="ignore")
    def mean(self, family: Family, eta: Array, nuisance: Nuisance, weights: Weights) -> Array:
        """Return the mean of the back-transformed distribution.

        It is infinite for a row whose parameters give too heavy a tail, such as a gamma with a
        large dispersion fitted to a log.
        """
        if not self.has_mean(family):
            raise ArgumentError(
                f"{self.text} fitted as {family.label} has no mean on the scale of its column. "
                "Use a loss that needs none, such as 'nll', or another transform."
            )
        back, distribution, mu = self.back, family.distribution, family.link.inverse(eta)
        if isinstance(back, Affine):
            return back(mu)
        dispersion = row_dispersion(nuisance, weights)
        if isinstance(back, Quadratic):
            variance = dispersion * distribution.variance(mu, nuisance.shape, weights)
            return back.origin + back.factor * ((mu - back.vertex) ** 2 + variance)
        if isinstance(back, Exponential) and distribution.name == "gaussian":
            return back(mu + back.rate * dispersion / 2)
        return expectation(back, self.curve.image(), distribution, mu, dispersion)


def log_scale(column: str) -> Scale:
    """Return the scale of the log-normal family."""
    return Scale(f"log({column})", Curve(np.log, np.reciprocal, low=0.0), Exponential(0, 1, 1, 0))


def _finite_values(text: str, curve: Curve, raw: Array) -> Array:
    values = curve.values(raw)
    refuse(
        ~np.isfinite(values),
        raw,
        f"The response {text} isn't finite at some values of its column",
        "Shift the column inside the transform, or use a family that allows them, "
        "such as 'tweedie' for zeros.",
    )
    return values
