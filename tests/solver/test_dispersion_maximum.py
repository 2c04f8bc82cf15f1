"""A model whose dispersion has terms holds the plain one, so its maximum is at least as high."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import codes

import selreport as sr

QUICK = {"cv": None, "bootstrap": 0}
ON_EDGE = [
    "gaussian(sqrt)",
    "inverse_gaussian(inverse)",
    "tweedie(identity, power=1.5)",
    "tweedie(sqrt, power=1.5)",
]
PAIRS = [
    f"{name}({link}{', power=1.5' * (name == 'tweedie')})"
    for name in ("gaussian", "gamma", "inverse_gaussian", "tweedie")
    for link in ("log", "identity", "inverse", "inverse_squared", "sqrt")
]


def skewed(seed):
    rng = np.random.RandomState(seed)
    n = rng.choice([25, 60, 200])
    u, z, w = rng.rand(n), rng.rand(n), rng.randn(n)
    mu = [np.exp(2 * u + 0.5 * w), 4 * u + 0.05, 1 / (0.1 + u)][seed % 3]
    shape = rng.choice([0.5, 2, 10])
    return pd.DataFrame({"u": u, "z": z, "w": w, "y": mu * rng.gamma(shape, 1 / shape, n)})


@pytest.mark.parametrize("family", [each for each in PAIRS if each not in ON_EDGE])
def test_terms_in_the_dispersion_never_lower_the_likelihood(family):
    for seed in range(8):
        comparison = sr.compare(
            ["y ~ u + w", "y ~ u + w | z"], skewed(seed), family=family, **QUICK
        )
        plain, varying = comparison.table["loglik"]
        assert varying > plain - 1e-6
        assert "not_converged" not in codes(comparison)


@pytest.mark.parametrize(
    ("link", "inverse"), [("identity", np.positive), ("inverse", np.reciprocal)]
)
def test_a_step_out_of_the_range_does_not_end_the_climb(link, inverse):
    data = skewed(6)
    comparison = sr.compare("y ~ u + w | z", data, family=f"gamma({link})", **QUICK)
    assert "separation" not in codes(comparison)
    fit = comparison.best

    def misfit(b):
        mu = inverse(b[0] + b[1] * data["u"] + b[2] * data["w"])
        spread = np.exp(b[3] + b[4] * data["z"])
        density = stats.gamma.logpdf(data["y"], 1 / spread, scale=mu * spread)
        return np.nan_to_num(-density.sum(), nan=1e12)

    best = optimize.minimize(misfit, fit.params, method="Nelder-Mead")
    assert -fit.llf == pytest.approx(best.fun, abs=1e-6)


@pytest.mark.parametrize(("seed", "levels", "spread"), [(0, 2, ""), (0, 2, "| z"), (27, 12, "| z")])
def test_a_tiny_mean_does_not_hide_the_other_rows(seed, levels, spread):
    data = skewed(seed)
    data["g"] = pd.Categorical(data.index % levels)
    comparison = sr.compare(
        f"y ~ u + w + g {spread}", data, family="inverse_gaussian(identity)", **QUICK
    )
    assert not {"separation", "not_converged"} & set(codes(comparison))
    y, mu = data["y"].to_numpy(), np.asarray(comparison.best.fittedvalues)
    x = np.c_[data[["u", "w"]], np.eye(levels)[data["g"]]]
    z = np.c_[np.ones(len(y)), data["z"]][:, : 1 + bool(spread)]
    scale = np.mean((y - mu) ** 2 / y / mu**2)
    error = np.sqrt(scale * mu**3)[:, None]
    moves = np.linalg.qr(x / error)[0] * error  # or the optimiser would stop short too

    def misfit(b):
        mean, shape = mu + moves @ b[z.shape[1] :], np.exp(z @ b[: z.shape[1]]) / scale
        return np.nan_to_num(-stats.invgauss.logpdf(y, mean / shape, scale=shape).sum(), nan=1e12)

    best = optimize.minimize(misfit, np.zeros(x.shape[1] + z.shape[1]))
    assert -comparison.best.llf == pytest.approx(best.fun, abs=1e-7)


def test_a_level_of_zeros_is_still_separated():
    data = skewed(0).assign(g=list("abcde") * 5)
    data.loc[data["g"] == "c", "y"] = 0
    assert "separation" in codes(
        sr.compare("y ~ g | z", data, family="tweedie(power=1.5)", **QUICK)
    )


@pytest.mark.parametrize("family", ON_EDGE)
def test_a_maximum_that_may_be_on_the_edge_is_refused(family):
    with pytest.raises(sr.ArgumentError, match="can't be given terms"):
        sr.compare("y ~ u | z", skewed(0), family=family, **QUICK)


def test_a_tiny_mean_does_not_round_the_other_rows_out_of_the_standard_errors():
    data = skewed(0)
    fit = sr.compare("y ~ u + w", data, family="inverse_gaussian(identity)", **QUICK).best
    mu = fit.fittedvalues.to_numpy()
    rows = np.c_[np.ones(len(mu)), data[["u", "w"]]] * mu[:, None] ** -1.5
    assert mu.max() > 1e5 * mu.min()
    variances = fit.scale * (np.linalg.pinv(rows, 1e-15) ** 2).sum(axis=1)
    np.testing.assert_allclose(fit.bse, np.sqrt(variances), rtol=1e-5)


def test_a_level_of_a_vast_scale_is_not_separated():
    rng, g = np.random.RandomState(0), np.arange(240) % 12
    data = pd.DataFrame({"g": pd.Categorical(g), "x": rng.randn(240), "y": rng.standard_t(3, 240)})
    plain, vast = (
        sr.compare("y ~ g * x | g", data.assign(y=y), family="student_t", **QUICK)
        for y in (data["y"], data["y"] * np.where(g == 1, 1e4, 1))
    )
    assert "separation" not in codes(vast)
    assert vast.best.llf == pytest.approx(plain.best.llf - 20 * np.log(1e4), abs=1e-6)
    assert vast.best.bse["x"] == pytest.approx(plain.best.bse["x"], rel=1e-4)
