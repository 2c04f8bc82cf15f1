"""Values far from the mean, where the textbook formulas round to 0, 1 or infinity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from selreport.families import Nuisance, parse_family


def log_integral(log_density, lower, upper):
    top = max(log_density(lower), log_density(upper))
    area = integrate.quad(
        lambda y: np.exp(log_density(y) - top), lower, upper, epsabs=0, epsrel=1e-10
    )
    return top + np.log(area[0])


def scipy_distribution(name, mu, phi):
    if name == "gaussian":
        return stats.norm(mu, np.sqrt(phi))
    if name == "gamma":
        return stats.gamma(1 / phi, scale=mu * phi)
    return stats.invgauss(mu * phi, scale=1 / phi)


@pytest.mark.parametrize(
    ("name", "mu", "phi", "lower"),
    [
        *[("gaussian", 3, 2, lower) for lower in (-200.5, 2.5, 9.5, 300.5)],
        ("gaussian", 1e13, 1e24, 1.1e13),
        *[("gamma", 3, 2, lower) for lower in (0.5, 2.5, 40.5, 9000.5)],
        *[("gamma", 900, 1e-3, lower) for lower in (10.5, 780.5, 899.5, 1020.5, 5000.5)],
        ("gamma", 1e12, 0.5, 3e12),
        *[("inverse_gaussian", 3, 2, lower) for lower in (0.5, 2.5, 1e5, 1e10)],
        *[("inverse_gaussian", 900, 1e-6, lower) for lower in (100.5, 899.5, 9000.5)],
    ],
)
def test_interval_equals_the_integral_of_the_density(name, mu, phi, lower):
    family = parse_family(name)
    eta, bounds = family.link.link(np.array([mu * 1.0])), np.array([[lower], [lower + 1]])
    found = family.log_interval(*bounds, eta, Nuisance(2 * phi), np.array([2.0]))
    log_density = scipy_distribution(name, mu, phi).logpdf
    expected = (
        log_density(lower + 0.5) if lower > 1e9 else log_integral(log_density, lower, lower + 1)
    )
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["gaussian", "gamma", "inverse_gaussian"])
def test_intervals_may_be_unbounded(name):
    family, plain = parse_family(f"{name}(identity)"), scipy_distribution(name, 2, 0.5)
    lower, upper = np.array([-np.inf, -np.inf, 0.5, 4]), np.array([np.inf, 0.5, np.inf, np.inf])
    found = family.log_interval(lower, upper, np.full((2, 4), 2.0), Nuisance(0.5), None)
    assert_allclose(np.exp(found), [plain.cdf(upper) - plain.cdf(lower)] * 2)


def test_an_invalid_mean_gives_an_interval_no_probability():
    family, one = parse_family("gamma(inverse)"), np.ones(1)
    assert family.log_interval(one, 2 * one, -one, Nuisance(), None) == -np.inf


def test_count_and_tweedie_tails():
    mu, poisson = np.array([2.0]), parse_family("poisson").distribution
    expected = special.logsumexp(stats.poisson.logpmf(np.arange(501, 600), 2))
    assert_allclose(poisson.log_tail(np.array([500.0]), mu, Nuisance(), None, upper=True), expected)
    # At power 1.5 the amounts are exponential, so a sum of j exceeds q if a Poisson is below j.
    j, rate, q = np.arange(1, 400), 2 * np.sqrt(2), 1500.0
    fewer = np.logaddexp.accumulate(stats.poisson.logpmf(j - 1, q * rate / 2))
    expected = special.logsumexp(stats.poisson.logpmf(j, rate) + fewer)
    tweedie = parse_family("tweedie").distribution
    assert_allclose(
        tweedie.log_tail(np.array([q]), mu, Nuisance(1, 1.5), None, upper=True), expected
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("y", [[0, 1], [0, 0.3, 1]])
def test_binomial_links_stay_finite(link, dtype, y):
    family, y = parse_family(f"binomial({link})"), np.array(y, dtype)
    eta = np.array([-900, -300, -40, -0.0, 0, 40, 300, 900], dtype)[:, None]
    score, curvature = family.derivatives(y, eta, 0, None)
    deviance = family.deviance(y, eta, 0, None)
    assert np.isfinite([score, curvature, deviance]).all()
    assert np.isfinite(family.information(eta, 0, None)).all()
    assert (score[:, 0] <= 0).all() and (score[:, -1] >= 0).all() and (deviance >= 0).all()
    assert_allclose(score[3], score[4], rtol=1e-6)


@pytest.mark.parametrize(
    ("link", "y", "eta", "log_p", "score", "curvature"),
    [
        ("logit", 1, 300, -np.exp(-300), np.exp(-300), np.exp(-300)),
        ("logit", 0, 300, -300, -1, np.exp(-300)),
        ("logit", 1, -800, -800, 1, 0),
        # From the asymptotic series of Mills' ratio.
        ("probit", 1, -300, stats.norm.logcdf(-300), 300 + 1 / 300, 1 - 1 / 300**2),
        ("probit", 1, 20, -stats.norm.sf(20), stats.norm.pdf(20), 20 * stats.norm.pdf(20)),
        ("cloglog", 1, -300, -300, 1, np.exp(-300) / 2),
        ("cloglog", 0, 300, -np.exp(300), -np.exp(300), np.exp(300)),
        ("cloglog", 1, np.log(50), -np.exp(-50), 50 * np.exp(-50), 50 * 49 * np.exp(-50)),
        ("cauchit", 1, 1e12, -1e-12 / np.pi, 1e-24 / np.pi, 2e-36 / np.pi),
    ],
)
def test_binomial_links_keep_their_digits(link, y, eta, log_p, score, curvature):
    family, y, eta = parse_family(f"binomial({link})"), np.array([y * 1.0]), np.array([eta * 1.0])
    assert_allclose(family.log_density(y, eta, Nuisance(), None), log_p, rtol=1e-10)
    assert_allclose(np.ravel(family.derivatives(y, eta, 0, None)), [score, curvature], rtol=1e-8)


@pytest.mark.parametrize("name", ["gaussian(log)", "gamma", "inverse_gaussian", "tweedie"])
def test_intervals_agree_with_the_distribution_function_at_every_width(name):
    family, rng = parse_family(name), np.random.RandomState(0)
    y = np.rint(np.exp(rng.uniform(0, 4, 300)))
    mu, power = y * np.exp(rng.normal(0, 0.4, (12, 300))), np.linspace(1.01, 1.9, 12)[:, None]
    variance = family.distribution.variance(np.array(5.0), power)
    at = Nuisance(np.exp(rng.uniform(-2, 6, (12, 1))) / variance, power)
    weights = rng.uniform(0.5, 2, 300)
    below, above = (
        family.distribution.log_tail(y + h, mu, at, weights, False) for h in (-0.5, 0.5)
    )
    expected = np.exp(above) - np.exp(below)
    found = np.exp(family.log_interval(y - 0.5, y + 0.5, np.log(mu), at, weights))
    assert_allclose(found, expected, rtol=2e-9, atol=1e-13)
