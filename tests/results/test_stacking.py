"""Stacking, against a general optimiser on the held-out predictions."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import simulated

import selreport as sr

CANDIDATES = ["y ~ x", "y ~ z", "y ~ g"]


def least_on_the_simplex(objective):
    found = optimize.minimize(
        lambda free: objective(special.softmax([0, *free])),
        [0, 0],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-12},
    )
    return found.fun


def pinball(y, mu):
    return np.maximum(0.8 * (y - mu), 0.2 * (mu - y))


@pytest.mark.parametrize(
    ("family", "options", "loss", "tolerance"),
    [
        ("gaussian", {}, lambda y, m: (y - m) ** 2, 1e-10),
        ("gaussian", {"cv": "loo"}, lambda y, m: (y - m) ** 2, 1e-10),
        ("gaussian", {"loss": "mae"}, lambda y, m: abs(y - m), 1e-5),
        ("gaussian", {"loss": pinball}, pinball, 1e-5),
        ("poisson", {}, lambda y, m: 2 * special.kl_div(y, m), 1e-10),
        ("binomial", {}, lambda y, m: -2 * stats.bernoulli.logpmf(y, m), 1e-10),
        ("poisson", {"loss": "nll"}, None, 1e-10),
    ],
)
def test_no_mixture_has_a_lower_held_out_loss(family, options, loss, tolerance):
    data = simulated(family, 300)
    comparison = sr.compare(CANDIDATES, data, family=family, bootstrap=0, **options)
    y, means = data.y.to_numpy(), np.array([comparison.cv_predictions(n) for n in CANDIDATES])
    densities = None if loss else stats.poisson.pmf(y, means)

    def objective(w):
        return loss(y, w @ means).mean() if loss else -np.log(w @ densities).mean()

    weights = comparison.average("stacking").weights.to_numpy()
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert objective(weights) <= least_on_the_simplex(objective) + tolerance


def test_frequency_weights_are_repeated_rows():
    data = simulated("gamma").assign(w=np.arange(150) % 4 + 1, fold=np.arange(150) % 5)
    options = {"family": ["gamma", "gaussian"], "cv": "fold"}
    weighted = sr.compare(CANDIDATES, data, freq_weights="w", **options)
    repeated = sr.compare(CANDIDATES, data.loc[data.index.repeat(data.w)], **options)
    weights = [each.average("stacking").weights for each in (weighted, repeated)]
    np.testing.assert_allclose(*weights, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"), [({"cv": None}, "cv=10"), ({"loss": "zero_one"}, "step function")]
)
def test_it_is_refused_where_the_weights_are_not_defined(options, cause):
    comparison = sr.compare(CANDIDATES, simulated("binomial"), family="binomial", **options)
    with pytest.raises(sr.SelreportError, match=cause):
        comparison.average("stacking")


def test_means_past_the_edge_are_stacked_as_on_it():
    x = np.r_[np.linspace(0, 1, 199), 2]
    y = np.r_[np.random.RandomState(0).rand(199) < np.exp(1.5 * x[:-1] - 2), 1]
    options = {"family": "binomial(log)", "cv": 10, "bootstrap": 0}
    comparison = sr.compare(["y ~ 1", "y ~ x"], {"x": x, "y": y}, **options)
    assert comparison.cv_predictions("y ~ x").max() > 1
    assert comparison.average("stacking").weights["y ~ x"] > 0.5
