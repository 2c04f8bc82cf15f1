"""Which responses suit which families."""

import numpy as np
import pytest

from selreport.errors import DataError
from selreport.families import auto_families, parse_family


def array(values):
    return None if values is None else np.array(values, float)


@pytest.mark.parametrize(
    ("name", "y", "weights", "message"),
    [
        ("binomial", [0, 2], None, "such as 2 .*cbind"),
        ("binomial", [0, 0.25], None, "0.25.*cbind.*var_weights.*quasibinomial"),
        ("binomial", [0, 0.25], [3, 3], "0.75.*quasibinomial"),
        ("binomial", [0, 1], [1.5, 3], "trials.*1.5"),
        ("quasibinomial", [-0.1, 1], None, "-0.1"),
        ("poisson", [1, 2.5], None, "2.5.*quasipoisson"),
        ("poisson", [1, 2e6 + 0.5], None, "2000000.5"),
        ("negbin", [1, 2], [1, 1.25], "var_weights.*2.5"),
        ("quasipoisson", [-3, 2], None, "-3.*gaussian"),
        ("gamma", [0, 0, 2], None, "2 rows.*tweedie"),
        ("inverse_gaussian", [-1, 2], None, "-1.*gaussian"),
        ("tweedie", [0, -2], None, "-2"),
        ("gaussian", [0, np.inf], None, "inf"),
    ],
)
def test_a_response_outside_the_support_is_refused(name, y, weights, message):
    with pytest.raises(DataError, match=message) as error:
        parse_family(name).distribution.check(array(y), array(weights), "claims")
    assert "'claims'" in str(error.value)


@pytest.mark.parametrize(
    ("y", "weights", "binomial", "exposure", "expected"),
    [
        ([0, 1], None, False, False, "binomial(logit) binomial(probit) binomial(cloglog)"),
        ([1 / 49, 1], [49, 2], False, False, "binomial(logit) binomial(probit) binomial(cloglog)"),
        ([0, 1], None, False, True, "poisson(log) negbin(log) gaussian(log)"),
        ([0, 1], None, True, True, "binomial(log)"),
        ([0, 5], None, False, False, "poisson negbin gaussian"),
        ([1, 5], None, False, False, "poisson negbin gaussian gamma inverse_gaussian lognormal"),
        ([0, 3 / 0.7], [2, 0.7], False, False, "poisson negbin"),
        ([0.5, 5], None, False, False, "gaussian gamma inverse_gaussian lognormal"),
        ([0, 5.5], None, False, False, "tweedie gaussian"),
        ([0, 5.5e-9], None, False, False, "tweedie gaussian"),
        ([-1, 5], None, False, False, "gaussian"),
    ],
)
def test_auto(y, weights, binomial, exposure, expected):
    given = array(y), array(weights), binomial, exposure
    assert auto_families(*given, plain=True)[0] == tuple(map(parse_family, expected.split()))
    for family in auto_families(*given)[0]:
        family.distribution.check(array(y), array(weights), "y")


@pytest.mark.parametrize(
    ("y", "weights", "first"),
    [
        ([3e13, 5e14, 2e15], None, "gaussian"),
        ([3, 5, 2], [1, 2, 3], "gaussian"),
        ([3, 0, 2], [1, 2, 3], "tweedie"),
        ([3, 0, 2], [1, 1, 1], "poisson"),
    ],
)
def test_auto_takes_huge_or_weighted_whole_numbers_as_amounts(y, weights, first):
    families, _ = auto_families(array(y), array(weights), False, False)
    assert families[0].distribution.name == first


def test_negbin_refuses_counts_too_large_to_estimate_alpha():
    with pytest.raises(DataError, match="counts up to"):
        parse_family("negbin").distribution.check(np.array([1, 2e15]), None, "y")
