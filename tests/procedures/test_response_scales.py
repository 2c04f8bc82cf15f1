import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import assert_same_numbers, dataset, simulated, small

import selreport as sr


def compare(candidates, data, **options):
    return sr.compare(candidates, data, **{"cv": None, "bootstrap": 0} | options)


def least_squares(x, z):
    mean = np.polyval(np.polyfit(x, z, 1), x)
    return mean, np.sqrt(np.mean((z - mean) ** 2))


def test_logs_and_units_on_the_small_data():
    table = compare(["y ~ x", "log(y) ~ x", "I(y / 10) ~ x"], small()).table
    assert_allclose(table.aic, [67.957, 44.754, 67.957], atol=5e-4)
    assert compare("log(y) ~ x", small()).best.aic == pytest.approx(26.050, abs=5e-4)


def test_danish_fire_losses():
    families = ["gamma", "inverse_gaussian", "lognormal"]
    data = dataset("evir", "danish")
    table = compare("dat ~ 1", data, family=families).table
    laws = stats.gamma, stats.invgauss, stats.lognorm
    expected = [4 - 2 * law.logpdf(data.dat, *law.fit(data.dat, floc=0)).sum() for law in laws]
    assert_allclose(table.aic, expected, rtol=1e-7)
    trend = compare("dat ~ t", data.assign(t=data.index), family=families).table
    assert_allclose(trend.aic, [9539, 8270, 8113], atol=0.5)


@pytest.mark.parametrize(
    ("left", "g", "slope"),
    [
        ("sqrt(y + 3)", lambda y: np.sqrt(y + 3), lambda y: 0.5 / np.sqrt(y + 3)),
        ("I(-1 / y)", lambda y: -1 / y, lambda y: y**-2),
        ("I(5 - 2 * log10(y))", lambda y: 5 - 2 * np.log10(y), lambda y: 2 / y / np.log(10)),
        ("I((y^0.3 - 1) / 0.3)", lambda y: (y**0.3 - 1) / 0.3, lambda y: y**-0.7),
        ("I(y + log(y))", lambda y: y + np.log(y), lambda y: 1 + 1 / y),
        ("log(y + sqrt(y^2 + 1))", np.arcsinh, lambda y: 1 / np.hypot(1, y)),
        ("log(y / (50 - y))", lambda y: special.logit(y / 50), lambda y: 50 / (y * (50 - y))),
    ],
)
def test_jacobians(left, g, slope):
    data = simulated("gamma")
    density = stats.norm.logpdf(g(data.y), *least_squares(data.x, g(data.y)))
    found = compare(["y ~ x", f"{left} ~ x"], data).table.loglik.iloc[1]
    assert found == pytest.approx((density + np.log(slope(data.y))).sum(), rel=1e-9)


def test_back_transformed_means():
    data = simulated("gamma")
    formulas = ["y ~ x", "log(y) ~ x", "sqrt(y) ~ x", "log(y + sqrt(y^2 + 1)) ~ x"]
    comparison = compare(formulas, data)
    inverses = (np.log, np.exp), (np.sqrt, np.square), (np.arcsinh, np.sinh)
    for name, (g, back) in zip(formulas[1:], inverses, strict=True):
        mean, sd = least_squares(data.x, g(data.y))
        z = np.linspace(-9, 9, 401)
        expected = integrate.trapezoid(back(mean[:, None] + sd * z) * stats.norm.pdf(z), z)
        assert_allclose(comparison[name].predict(data), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["nll", "mse"])
def test_lognormal_equals_a_logged_response(loss):
    data, options = simulated("gamma"), {"cv": 5, "bootstrap": 20, "loss": loss}
    assert_same_numbers(
        compare(["y ~ x", "log(y) ~ x"], data, **options),
        compare(["y ~ x", sr.Candidate("y ~ x", family="lognormal")], data, **options),
    )


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        ("z ~ x", {}, "different responses"),
        ("I((y - 8)^2) ~ x", {}, "monotone"),
        ("I(1 / y) ~ x", {"loss": "mse"}, "no mean"),
        ("log(y) ~ x", {"loss": "deviance"}, "scale"),
    ],
)
def test_refusals(other, options, cause):
    with pytest.raises(sr.SelreportError, match=cause):
        compare(["y ~ x", other], simulated("gamma"), **options)
