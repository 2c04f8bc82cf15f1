import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_same_numbers, message, simulated

import selreport as sr

FORMULAS = ["y ~ x", "y ~ x + g"]


def weighted(family):
    rng = np.random.RandomState(1)
    return simulated(family, 60).assign(e=rng.uniform(0.5, 2, 60), f=rng.randint(1, 4, 60))


@pytest.mark.parametrize("family", ["poisson", "negbin", ["poisson", "negbin"]])
def test_a_weighted_rate_equals_the_count_with_exposure(family):
    data, options = weighted("negbin"), {"family": family, "bootstrap": 20}
    count = sr.compare(FORMULAS, data, exposure="e", **options)
    rate = sr.compare(FORMULAS, data.assign(y=data.y / data.e), var_weights="e", **options)
    # Cp is in squared units of the response, which differ.
    first, second = (c.table.select_dtypes("number").drop(columns="cp") for c in (count, rate))
    for column in first:
        assert_allclose(first[column], second[column], 1e-5, 1e-6, err_msg=column)
    assert_allclose(count.best.bse, rate.best.bse, rtol=1e-6)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "negbin", "gamma", "tweedie(power=1.5)"]
)
def test_frequencies_equal_repeated_rows(family):
    data, options = weighted(family), {"family": family, "bootstrap": 20}
    assert_same_numbers(
        sr.compare(FORMULAS, data, freq_weights="f", **options),
        sr.compare(FORMULAS, data.loc[data.index.repeat(data.f)], **options),
        rtol=1e-5,
    )


def test_trials_equal_a_weighted_proportion():
    data, options = weighted("poisson"), {"family": "binomial", "bootstrap": 20}
    data["m"] = data.y + 3 * data.f
    trials = sr.compare("cbind(y, m - y) ~ x", data, **options)
    assert_same_numbers(trials, sr.compare("I(y / m) ~ x", data, var_weights="m", **options))
    expected = stats.binom.logpmf(data.y, data.m, trials.best.fittedvalues).sum()
    assert trials.best.llf == pytest.approx(expected)


def test_a_variance_weight_divides_the_dispersion():
    data = weighted("gamma")
    fit = sr.compare("y ~ x", data, family="gamma", var_weights="e", cv=None, bootstrap=0).best

    def loglik(dispersion):
        shape = data.e / dispersion
        return stats.gamma.logpdf(data.y, shape, scale=fit.fittedvalues / shape).sum()

    assert fit.llf == pytest.approx(loglik(fit.dispersion))
    assert fit.llf > max(loglik(fit.dispersion * step) for step in (0.999, 1.001))


@pytest.mark.parametrize("argument", ["var_weights", "freq_weights", "exposure"])
def test_zero_drops_the_row_and_a_negative_is_refused(argument):
    data, options = weighted("poisson"), {"family": "poisson", "bootstrap": 20, argument: "f"}
    data.loc[5, ["y", "f"]] = 0
    comparison = sr.compare(FORMULAS, data, **options)
    assert "Dropped 1 of 60" in message(comparison, "rows_dropped")
    assert_same_numbers(comparison, sr.compare(FORMULAS, data.drop(5), **options))
    data.loc[5, "f"] = -1
    with pytest.raises(sr.SelreportError, match="negative"):
        sr.compare(FORMULAS, data, **options)


def test_a_count_without_exposure_is_refused():
    data = weighted("poisson")
    data.loc[5, ["y", "e"]] = 2, 0
    with pytest.raises(sr.SelreportError, match="row 5"):
        sr.compare(FORMULAS, data, family="poisson", exposure="e")


def test_weights_that_make_other_counts_are_not_ranked_by_likelihood():
    data = weighted("poisson")
    candidates = {"once": "y ~ x", "scaled": sr.Candidate("y ~ x", var_weights="f")}
    with pytest.raises(sr.SelreportError, match="different counts"):
        sr.compare(candidates, data, family="poisson")
    assert "aic" not in sr.compare(candidates, data, family="poisson", loss="mse").picks


@pytest.mark.parametrize(
    "term",
    [
        "I(x > median(x)) + I(z > quantile(z, 0.3))",
        "I((x - mean(x)) / sd(x)) + I(z / IQR(z)) + I(x * z / sum(x^2))",
        "scale(x) + standardize(z)",
        "poly(x, 3) + poly(cbind(z, x * z), 2)",
        "ns(x, 4) + bs(z, 5)",
        "rcs(x, 4) + cr(z, df=3, constraints='center')",
        "s(x, k=5)",
    ],
)
def test_a_formula_learns_from_every_copy(term):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(40), "z": rng.randn(40)})
    data["y"], data["w"] = np.sin(2 * data["x"]) + rng.randn(40) / 3, 1 + 3 * (data["x"] > 0.5)
    weighted, repeated = (
        sr.compare(f"y ~ {term}", rows, freq_weights=weights, cv=None, bootstrap=0).best
        for rows, weights in ((data, "w"), (data.loc[data.index.repeat(data["w"])], None))
    )
    np.testing.assert_allclose(weighted.params, repeated.params, rtol=1e-6)
    np.testing.assert_allclose(weighted.predict(data), repeated.predict(data), rtol=1e-6)
