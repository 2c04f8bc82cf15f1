"""The families that family="auto" tries."""

import numpy as np

from selreport.arrays import Array
from selreport.families.distribution import Weights, weigh
from selreport.families.family import Family
from selreport.families.joint import Joint
from selreport.families.parse import parse_family
from selreport.families.support import fractional

_BINOMIAL = ("binomial(logit)", "binomial(probit)", "binomial(cloglog)")
_ORDINAL = ("ordinal(logit)", "ordinal(probit)", "ordinal(cloglog)")
_COUNTS = ("poisson", "negbin", "negbin1")
_EXTRA_ZEROS = ("zi_poisson", "zi_negbin", "hurdle_poisson", "hurdle_negbin")
_TRUNCATED = ("truncated_poisson", "truncated_negbin")
_POSITIVE = ("gamma", "inverse_gaussian", "lognormal")
_TWO_PART = ("hurdle_gamma", "hurdle_lognormal")
_LAST_RESORT = "quasibinomial"  # kept only if no family with a likelihood can stay within 0 to 1
_ROUNDED_AMOUNT = 20  # a median from which whole numbers may be amounts, such as costs in dollars
_LEAST_PROPORTION = 1e-6  # smaller values are amounts: there the beta is the gamma to six digits
_LARGEST_COUNT = 1e12  # larger values are amounts: a unit is all but lost in their rounding


def families_of_labels(ordered: bool) -> tuple[tuple[Family, ...], str]:
    """Return the families for a response of more than two labels, and what it is."""
    if ordered:
        return tuple(map(parse_family, _ORDINAL)), "is ordered categories"
    return (parse_family("multinomial"),), "is categories with no order"


def auto_families(
    y: Array,
    weights: Weights,
    binomial: bool,
    has_exposure: bool,
    transformed: bool = False,
    plain: bool = False,
) -> tuple[tuple[Family, ...], str]:
    """Return every likelihood family that suits a response, and what the response is.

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
    plain : bool
        Whether to leave out the families that have several linear predictors.
    """
    gaussian = "gaussian(log)" if has_exposure else "gaussian"
    real = (gaussian,) if has_exposure else (gaussian, "student_t")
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
    elif (binomial or (proportions and not has_exposure)) and whole:
        names, reason = _BINOMIAL, "is binary"
    elif binomial or (proportions and not has_exposure):
        names, reason = (*_BINOMIAL, "beta_binomial"), "is a proportion of known trials"
    elif counts and weights is not None and not whole:
        # The probability of w * y can't be set against a density of y.
        names, reason = ("poisson", "negbin"), "times its weights is a count"
    elif unweighted and y.min() > 0:
        names, reason = (*_COUNTS, *_TRUNCATED, *real, *_POSITIVE), "is positive whole numbers"
    elif unweighted and y.any() and np.median(y[y > 0]) >= _ROUNDED_AMOUNT:
        names = *_COUNTS, *_EXTRA_ZEROS, *_TWO_PART, gaussian
        reason = "is large whole numbers with zeros"
    elif unweighted:
        names, reason = (*_COUNTS, *_EXTRA_ZEROS, gaussian), "is a count with zeros"
    elif y.min() > 0 and _LEAST_PROPORTION < y.max() < 1 and not has_exposure:
        names, reason = ("beta", *real, *_POSITIVE, _LAST_RESORT), "lies between 0 and 1"
    elif y.min() >= 0 and _LEAST_PROPORTION < y.max() <= 1 and not has_exposure:
        others = (*real, *_POSITIVE) if y.min() > 0 else ("tweedie", *_TWO_PART, gaussian)
        names = "hurdle_beta", *others, _LAST_RESORT
        reason = "is a proportion that reaches 0 or 1"
    elif y.min() > 0:
        names, reason = (*real, *_POSITIVE), "is a positive amount"
    elif y.min() == 0:
        names = "tweedie", *_TWO_PART, gaussian
        reason = "is a non-negative amount with exact zeros"
    else:
        names, reason = real, "has negative values"

    def suits(family: Family) -> bool:
        joint = family.distribution
        if not isinstance(joint, Joint):
            return True
        return not plain and (weights is None or joint.takes_weights)

    return tuple(filter(suits, map(parse_family, names))), reason
