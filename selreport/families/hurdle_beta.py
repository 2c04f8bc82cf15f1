"""Proportions that can be exactly 0 or 1: the zero-one-inflated beta."""

# ruff: noqa: D102 (the methods are documented on Joint)

from dataclasses import dataclass, replace
from typing import Self

from selreport.arrays import Array
from selreport.errors import DataError
from selreport.families.beta import Beta
from selreport.families.distribution import Weights
from selreport.families.hurdle import Hurdle
from selreport.families.joint import Joint
from selreport.families.support import refuse

ENDS = ((0.0,), (1.0,), (0.0, 1.0))


@dataclass(frozen=True)
class HurdleBeta(Hurdle):
    """A hurdle at each of `ends` in turn, and a beta for the responses that clear them."""

    ends: tuple[float, ...] = (0.0,)

    name, kind, links, mean_range = "hurdle_beta", "mixed", Beta.links, Beta.mean_range
    takes_weights, stand_in = True, 0.5

    @property
    def atoms(self) -> tuple[float, ...]:
        return self.ends

    @property
    def point(self) -> float:
        return self.ends[0]

    @property
    def base(self) -> Joint:
        return replace(self, ends=self.ends[1:]) if len(self.ends) > 1 else Beta(self.link)

    @property
    def reading(self) -> str:
        zero = "The zero part is the log odds of a zero. " * (0 in self.ends)
        among = ", among the rows that are not zero" * (0 in self.ends)
        one = f"The one part is the log odds of a 1{among}. " * (1 in self.ends)
        return zero + one + Beta(self.link).reading

    def of(self, y: Array, column: str) -> Self:
        """Return the family with a hurdle at each end that the response reaches, or else at 0."""
        if ((y == 0) | (y == 1)).all():
            raise DataError(
                f"The hurdle_beta family needs values between 0 and 1, but {column!r} has none. "
                "Use family='binomial'."
            )
        return replace(self, ends=tuple(end for end in (0.0, 1.0) if end in y) or self.ends)

    def check(self, y: Array, weights: Weights, column: str) -> None:
        problem = f"The hurdle_beta family needs a response from 0 to 1, but {column!r} has others"
        remedy = "Divide percentages by 100, or use family='hurdle_gamma' for amounts."
        refuse(~((y >= 0) & (y <= 1)), y, problem, remedy)
        for end in {0.0, 1.0} - set(self.ends):
            problem = f"{column!r} was never {end:g} in the rows fitted, but has such values here"
            refuse(y == end, y, problem, "Leave those rows out, or fit to data that has some.")
