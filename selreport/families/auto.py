"""The families that family="auto" tries."""

from selreport.arrays import Array
from selreport.families.distribution import Weights, weigh
from selreport.families.family import Family
from selreport.families.parse import parse_family
from selreport.families.support import fractional

_BINOMIAL = ("binomial(logit)", "binomial(probit)", "binomial(cloglog)")
_POSITIVE = ("gamma", "inverse_gaussian", "lognormal")
_LARGEST_COUNT = 1e12  # larger values are amounts: a unit is all but lost in their rounding


def auto_families(
    y: Array, weights: Weights, binomial: bool, has_exposure: bool, transformed: bool = False
) -> tuple[tuple[Family, ...], str]:
    """Return every likelihood family that suits a response, and a sentence that says why.

    Parameters
    ----------
    y : ndarray of shape (n,)
    weights : ndarray of shape (n,) or None
        The trials, or else the variance weights.
    binomial : bool
        Whether the response was given as two labels, or as successes and failures.
    has_exposure : bool
        If so, every family gets a log link.
    transformed : bool
        Whether y is a transform of the response that is scored, as log(y) is beside y.
    """
    gaussian = "gaussian(log)" if has_exposure else "gaussian"
    whole = not fractional(y).any()
    totals = weigh(y, weights)
    counts = y.min() >= 0 and totals.max() <= _LARGEST_COUNT and not fractional(totals).any()
    # Whole values with weights are no rates, so their weights are precisions, as for amounts.
    unweighted = counts and (weights is None or (weights == 1).all())
    trials = counts and (weights is None or not fractional(weights).any())
    proportions = y.min() >= 0 and y.max() <= 1 and (whole or trials)
    names: tuple[str, ...]
    if transformed:
        names, reason = (gaussian,), "is transformed"
    elif binomial and has_exposure:
        names, reason = ("binomial(log)",), "is binomial and has an exposure"
    elif binomial or (proportions and not has_exposure):
        names, reason = _BINOMIAL, "is binary" if whole else "is a proportion of known trials"
    elif counts and weights is not None and not whole:
        # The probability of w * y can't be set against a density of y.
        names, reason = ("poisson", "negbin"), "times its weights is a count"
    elif unweighted and y.min() > 0:
        names, reason = ("poisson", "negbin", gaussian, *_POSITIVE), "is positive whole numbers"
    elif unweighted:
        names, reason = ("poisson", "negbin", gaussian), "is a count with zeros"
    elif y.min() > 0:
        names, reason = (gaussian, *_POSITIVE), "is a positive amount"
    elif y.min() == 0:
        names, reason = ("tweedie", gaussian), "is a non-negative amount with exact zeros"
    else:
        names, reason = (gaussian,), "has negative values"
    families = tuple(parse_family(name) for name in names)
    *others, last = (family.label for family in families)
    tried = f"{', '.join(others)} and {last} were" if others else f"{last} was"
    return families, f"The response {reason}, so {tried} tried."
