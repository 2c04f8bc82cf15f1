"""Linear hypotheses about coefficients, written as statsmodels' tests take them."""

from collections.abc import Sequence
from typing import Any

from patsy import DesignInfo

from selreport.arrays import Array


def linear_hypothesis(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Return R and q of R beta = q, from text such as "x = z", a matrix or a pair (R, q)."""
    constraint = DesignInfo(list(names)).linear_constraint(hypothesis)
    return constraint.coefs, constraint.constants[:, 0]
