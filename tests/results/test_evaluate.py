"""evaluate() against losses worked out from predictions and scipy's distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import dataset, simulated

import selreport as sr


def halves(family, n=160):
    rng = np.random.RandomState(2)
    data = simulated(family, n).assign(w=rng.randint(1, 5, n), site=rng.randint(0, 9, n))
    return data[: n // 2], data[n // 2 :]


def test_losses_and_paired_standard_errors():
    train, test = halves("gaussian")
    comparison = sr.compare(sr.subsets("y ~ x + z + g"), train, bootstrap=0)
    losses = pd.DataFrame({n: (test.y - comparison[n].predict(test)) ** 2 for n in comparison})
    differences = losses.sub(losses[losses.mean().idxmin()], axis=0)
    expected = np.c_[losses.mean(), losses.sem(), differences.mean(), differences.sem(), [80] * 8]
    table = comparison.evaluate(test)
    assert list(table) == ["loss", "loss_se", "loss_diff", "loss_diff_se", "n"]
    np.testing.assert_allclose(table, expected, atol=1e-10)


def test_a_transformed_response_gains_its_jacobian():
    train, test = halves("gamma")
    comparison = sr.compare(["y ~ x", "log(y) ~ x"], train, bootstrap=0)
    fit = comparison["log(y) ~ x"]
    median = np.exp(fit.params["Intercept"] + fit.params["x"] * test.x)
    expected = -stats.lognorm.logpdf(test.y, np.sqrt(fit.dispersion), scale=median).mean()
    assert comparison.evaluate(test).loss[fit.name] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("candidates", "data", "options"),
    [
        ("y ~ x + g", halves("poisson")[0], {"family": ["poisson", "negbin", "gaussian"]}),
        ("y ~ poly(x, 2)", halves("poisson")[0], {"family": "poisson", "exposure": "w"}),
        ("y ~ x", halves("gamma")[0], {"family": ["gamma", "lognormal"], "var_weights": "w"}),
        (["y ~ x", "sqrt(y) ~ x"], halves("gamma")[0], {"loss": "mae", "var_weights": "w"}),
        (
            "cbind(Menarche, Total - Menarche) ~ Age",
            dataset("MASS", "menarche"),
            {"family": "binomial", "loss": "brier"},
        ),
        ("type ~ glu", dataset("MASS", "Pima.tr"), {"family": "binomial", "loss": "zero_one"}),
    ],
)
def test_the_training_rows_give_the_training_error(candidates, data, options):
    comparison = sr.compare(candidates, data, cv=None, bootstrap=0, **options)
    np.testing.assert_allclose(comparison.evaluate(data).loss, comparison.table.train_err, 1e-9)


def test_all_candidates_lose_the_same_rows():
    train, test = halves("poisson")
    comparison = sr.compare(["y ~ x", "y ~ z"], train, family="poisson", var_weights="w")
    gaps = test.astype({"y": float, "w": float})
    for row, column in zip(test.index, "xzyw", strict=False):
        gaps.loc[row, column] = np.nan
    gaps.loc[test.index[4], "w"] = 0
    pd.testing.assert_frame_equal(comparison.evaluate(gaps), comparison.evaluate(test[5:]))


def test_frequency_weights_are_repeated_rows():
    train, test = halves("gaussian")
    comparison = sr.compare(["y ~ x", "y ~ z"], train, freq_weights="w", bootstrap=0)
    repeated = test.loc[test.index.repeat(test.w)].assign(w=1)
    pd.testing.assert_frame_equal(comparison.evaluate(test), comparison.evaluate(repeated))


def test_standard_errors_are_by_group_and_weighted_as_statsmodels_has_them():
    import statsmodels.api as sm

    train, test = halves("gaussian")
    comparison = sr.compare("y ~ x", train, groups="site", var_weights="w", loss="mse", cv=3)
    squares = (test.y - comparison.best.predict(test)) ** 2
    mean = sm.WLS(squares, np.ones(80), test.w).fit(
        cov_type="cluster", cov_kwds={"groups": test.site}
    )
    row = comparison.evaluate(test).iloc[0]
    assert (row.loss, row.loss_se) == pytest.approx((mean.params.iloc[0], mean.bse.iloc[0]))


def test_an_exposure_given_as_values_is_asked_for_again():
    train, test = halves("poisson")
    candidates = [sr.Candidate("y ~ x", exposure=train.w.to_numpy()), "y ~ z"]
    comparison = sr.compare(candidates, train, family="poisson", loss="mse", bootstrap=0)
    with pytest.raises(sr.SelreportError, match="Pass exposure="):
        comparison.evaluate(test)
    expected = ((test.y - comparison["y ~ x"].predict(test, exposure="w")) ** 2).mean()
    assert comparison.evaluate(test, exposure="w").loss["y ~ x"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (lambda data: data.assign(y=data.y + 0.5), {}, "fractions"),
        (lambda data: data.drop(columns="y"), {}, "'y'"),
        (lambda data: data.assign(g="new"), {}, "new"),
        (lambda data: data[:0], {}, "no rows"),
        (lambda data: data, {"offset": "x"}, "No candidate was fitted with offset"),
    ],
)
def test_unusable_test_data_is_refused(change, arguments, cause):
    train, test = halves("poisson")
    comparison = sr.compare("y ~ x + g", train, family="poisson", cv=None, bootstrap=0)
    with pytest.raises(sr.SelreportError, match=cause):
        comparison.evaluate(change(test), **arguments)
