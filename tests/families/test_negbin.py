import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from selreport.families import Nuisance, parse_family

NEGBIN = parse_family("negbin")


def plain_log_pmf(k, m, alpha):
    rising = math.fsum(np.log1p(alpha * np.arange(k)))
    spread = (k + 1 / alpha) * math.log1p(alpha * m) if alpha else m
    return rising + k * math.log(m) - math.lgamma(k + 1) - spread


def estimate(y, mu, start=None):
    return NEGBIN.distribution.estimate(y, mu, None, np.ones((1, len(y))), start)


@pytest.mark.parametrize("alpha", [0, 1e-12, 1e-9, 1e-6, 1e-3, 1, 1e3])
@pytest.mark.parametrize("largest", [40, 200_000])
def test_accurate_for_any_alpha(alpha, largest):
    k, m = np.array([0, 1, 7, largest]), np.array([2.5, 1e-3, 9, 0.99 * largest])
    expected = [plain_log_pmf(*row, alpha) for row in zip(k, m, strict=True)]
    found = NEGBIN.log_density(k * 1.0, np.log(m), Nuisance(1, alpha), None)
    assert_allclose(found, expected, rtol=1e-9)
    below = np.cumsum([np.exp(plain_log_pmf(j, 4.0, alpha)) for j in range(9)])
    found = NEGBIN.distribution.log_tail(
        np.arange(9.0), np.array([4.0]), Nuisance(1, alpha), None, False
    )
    assert_allclose(np.exp(found), below, rtol=1e-7)


def test_underdispersed_counts_are_at_the_poisson_boundary():
    found = estimate(np.tile([2.0, 3.0], 4), np.full(8, 2.5), Nuisance(1, 0.5))
    assert found.shape.item() == 0
    assert NEGBIN.distribution.at_boundary(found).tolist() == [True]


def test_a_barely_positive_alpha_is_found():
    # For 0 and 2 about a mean of 1 + d, the score is 2 d^2 - alpha / 3 to first order.
    found = estimate(np.array([0.0, 2.0]), np.full(2, 1 + 1e-4))
    assert_allclose(found.shape.item(), 3e-8, rtol=2e-3)


@pytest.mark.parametrize("start", [None, Nuisance(1, 0.0), Nuisance(1, 1e-5), Nuisance(1, 50.0)])
def test_one_closely_fitted_large_count_does_not_hide_overdispersion(start):
    y = np.r_[np.random.RandomState(0).negative_binomial(1, 0.2, 60), 5000]
    mu = np.r_[np.full(60, 4.0), 5000]
    assert ((y - mu) ** 2 - y).sum() < 0  # so alpha = 0 is a local maximum
    best = optimize.minimize_scalar(
        lambda a: -sum(plain_log_pmf(k, m, a) for k, m in zip(y, mu, strict=True)), bounds=(0.05, 5)
    )
    assert_allclose(estimate(y, mu, start).shape.item(), best.x, rtol=1e-4)


@pytest.mark.parametrize(("mean", "alpha"), [(1, 0), (1, 0.5), (300, 0.001), (1e9, 1e-9), (1e9, 2)])
def test_single_precision_picks_the_peak_that_double_does(mean, alpha):
    rng = np.random.RandomState(0)
    mu = mean * rng.lognormal(0, 0.5, 3000)
    y = 1.0 * rng.poisson(mu * rng.gamma(1 / alpha, alpha, 3000) if alpha else mu)
    counts, estimate = rng.poisson(1, (12, 3000)), NEGBIN.distribution.estimate
    alone = [estimate(y, mu, None, each[None]).shape[0] for each in counts]  # too few for single
    assert_allclose(estimate(y, mu, None, counts).shape, alone, rtol=1e-7)


def test_huge_counts_give_the_gamma_dispersion():
    y = np.rint(np.random.RandomState(0).gamma(4, 1e12, 50))
    mu = np.full(50, 4e12)
    gamma = parse_family("gamma").distribution.estimate(y, mu, None, np.ones((1, 50)), None)
    assert_allclose(estimate(y, mu).shape, gamma.dispersion, rtol=1e-8)


@pytest.mark.parametrize("held_out", [1e-300, 1e30, np.inf])
@pytest.mark.parametrize(("y", "mean"), [([0, 2], 1 + 1e-4), ([0, 9], 4)])
def test_a_held_out_mean_leaves_alpha_alone(y, mean, held_out):
    mu, counts = np.array([mean, mean, held_out]), np.array([[1, 1, 0]])
    found = NEGBIN.distribution.estimate(np.r_[y, 0.0], mu, None, counts, None)
    assert_allclose(found.shape, estimate(np.array(y, float), mu[:2]).shape, rtol=1e-6)
