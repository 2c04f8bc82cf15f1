"""Properties that hold for every distribution and link."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

from selreport.families import Family, Nuisance, parse, parse_family
from selreport.families.joint import Joint

# The others are in test_joint.py.
DISTRIBUTIONS = {name: d for name, d in parse.DISTRIBUTIONS.items() if not issubclass(d, Joint)}
EVERY_LINK = [f"{name}({link})" for name, d in DISTRIBUTIONS.items() for link in d.links]
SHAPES = {"negbin": 0.6, "tweedie": 1.4}


@dataclass
class Case:
    family: Family
    y: np.ndarray
    mu: np.ndarray
    eta: np.ndarray
    nuisance: Nuisance
    weights: np.ndarray | None


def simulate(text, weighted, n=40):
    """Three fits to one response, each with its own means and parameters."""
    rng = np.random.RandomState(1)
    family = parse_family(text)
    distribution = family.distribution
    mu = rng.uniform(0.1, 0.8, n) * (1 if "binomial" in text else 6)
    weights = None
    if weighted:
        weights = rng.randint(1, 6, n) * 1.0 if "binomial" in text else rng.uniform(0.5, 3, n)
    dispersion, shape = 0.7 if distribution.has_dispersion else 1, SHAPES.get(distribution.name, 0)
    y = distribution.sample(rng, mu, Nuisance(dispersion, shape), weights)
    mu = mu * rng.uniform(0.9, 1.1, (3, n))
    spread = np.array([[0.9], [1.0], [1.2]])
    nuisance = Nuisance(dispersion * spread**distribution.has_dispersion, shape * spread)
    return Case(family, y, mu, family.link.link(mu), nuisance, weights)


def plain_log_density(name, y, mu, dispersion, shape, weights):
    w = 1.0 if weights is None else weights
    phi, k = dispersion / w, np.rint(w * y)
    match name.removeprefix("quasi"):
        case "gaussian":
            return stats.norm.logpdf(y, mu, np.sqrt(phi))
        case "binomial":
            return stats.binom.logpmf(k, w, mu)
        case "poisson":
            return stats.poisson.logpmf(k, w * mu)
        case "negbin":
            return stats.nbinom.logpmf(k, 1 / shape, 1 / (1 + shape * w * mu))
        case "gamma":
            return stats.gamma.logpdf(y, 1 / phi, scale=mu * phi)
        case "inverse_gaussian":
            return stats.invgauss.logpdf(y, mu * phi, scale=1 / phi)
    rate = mu ** (2 - shape) / (phi * (2 - shape))
    j = np.arange(1, 90).reshape(-1, *[1] * rate.ndim)
    scale = phi * (shape - 1) * mu ** (shape - 1)
    amounts = stats.gamma.logpdf(y, j * (2 - shape) / (shape - 1), scale=scale)
    return np.where(y == 0, -rate, special.logsumexp(stats.poisson.logpmf(j, rate) + amounts, 0))


def slope(f, x):
    h = 1e-5 * np.maximum(np.abs(x), 0.01)
    return (f(x + h) - f(x - h)) / (2 * h)


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weighted(request):
    return request.param


@pytest.fixture(params=EVERY_LINK)
def case(request, weighted):
    return simulate(request.param, weighted)


def test_log_density_equals_scipy(case):
    c, given = case, case.nuisance
    name = c.family.distribution.name
    expected = plain_log_density(name, c.y, c.mu, given.dispersion, given.shape, c.weights)
    assert_allclose(c.family.log_density(c.y, c.eta, given, c.weights), expected, 1e-10, 1e-10)


def test_derivatives_equal_finite_differences(case):
    family, y, eta, w, shape = case.family, case.y, case.eta, case.weights, case.nuisance.shape
    link, distribution, weight = family.link, family.distribution, 1 if w is None else w
    assert_allclose(link.inverse(eta), case.mu, 1e-12)
    assert_allclose(link.slope(eta), slope(link.inverse, eta), 1e-7)
    assert_allclose(link.bend(eta), slope(link.slope, eta), 1e-6, 1e-8)

    score, curvature = family.derivatives(y, eta, shape, w)
    assert_allclose(family.score(y, eta, shape, w), score, 1e-12, 1e-14)
    assert_allclose(score, slope(lambda e: -family.deviance(y, e, shape, w) / 2, eta), 1e-6, 1e-6)
    assert_allclose(curvature, -slope(lambda e: family.score(y, e, shape, w), eta), 1e-6, 1e-6)
    # The curvature is linear in y, so its expectation is its value at y = mu.
    expected = family.derivatives(case.mu, eta, shape, w)[1]
    assert_allclose(family.information(eta, shape, w), expected, 1e-10)
    variance = distribution.variance(case.mu, shape, w)
    assert_allclose(expected, weight * link.slope(eta) ** 2 / variance, 1e-10)
    assert_allclose(
        slope(lambda m: distribution.canonical(m, shape, w), case.mu), 1 / variance, 1e-6
    )
    unit = distribution.deviance(y, case.mu, shape, w)
    assert_allclose(family.deviance(y, eta, shape, w), weight * unit, 1e-10, 1e-12)


def test_a_batch_equals_single_fits_and_single_precision_is_kept(case):
    family = case.family

    def everything(y, eta, shape, w):
        score, curvature = family.derivatives(y, eta, shape, w)
        rest = family.score(y, eta, shape, w), family.deviance(y, eta, shape, w)
        return np.array([score, curvature, family.information(eta, shape, w), *rest])

    inputs = case.y, case.eta, case.nuisance.shape, case.weights
    for values in inputs:
        if values is not None:
            values.flags.writeable = False
    batch = everything(*inputs)
    single = everything(case.y, case.eta[2], case.nuisance.shape[2, 0], case.weights)
    assert_allclose(batch[:, 2], single, 1e-12, 1e-13)
    narrow = everything(*(None if v is None else v.astype(np.float32) for v in inputs))
    assert narrow.dtype == np.float32
    assert_allclose(narrow, batch, 1e-3, 1e-5 * np.abs(batch).max())


def test_invalid_means_have_infinite_deviance(case):
    family, y, w = case.family, case.y, case.weights
    eta = np.repeat([[-3.0], [0.0], [3.0]], len(y), axis=1)
    mu, (low, high) = family.link.inverse(eta), family.distribution.mean_range
    valid = (low < mu) & (mu < high) & ((eta > 0) | (family.link.name != "sqrt"))
    assert_array_equal(family.valid(eta), valid)
    assert family.unbounded == valid.all()
    deviance = family.deviance(y, eta, case.nuisance.shape, w)
    assert np.isfinite(deviance[valid]).all()
    assert (deviance[~valid] == np.inf).all()
    assert (family.log_density(y, eta, case.nuisance, w)[~valid] == -np.inf).all()


@pytest.mark.parametrize(
    "text", [*EVERY_LINK, "lognormal", "negbin(alpha=2)", "tweedie(power=1.25)"]
)
def test_a_family_is_a_value(text):
    family = parse_family(text)
    family.score(np.ones(1), np.full(1, 0.5), 1.5, None)
    assert len({family, parse_family(family.label), pickle.loads(pickle.dumps(family))}) == 1


@pytest.mark.parametrize(
    "text", ["gaussian", "gamma", "inverse_gaussian", "negbin", "tweedie(power=1.4)", "tweedie"]
)
def test_estimates_equal_a_plain_optimiser(text, weighted):
    c = simulate(text, weighted, n=250)
    distribution = c.family.distribution
    counts = np.random.RandomState(2).poisson(1, c.mu.shape).astype(np.uint8)
    mu = np.where(counts > 0, c.mu, [[np.nan], [-1.0], [np.inf]])
    found = distribution.estimate(c.y, mu, c.weights, counts, None)
    assert found.dispersion.shape == found.shape.shape == (3, 1)
    assert not distribution.at_boundary(found).any()

    def gradient(values):
        def loglik(at):
            p = {"dispersion": 1, "shape": distribution.initial_shape}
            p.update(zip(distribution.free, at, strict=True))
            return counts[1] @ plain_log_density(
                distribution.name, c.y, c.mu[1], **p, weights=c.weights
            )

        return [
            (loglik(values + h) - loglik(values - h)) / 2e-5 for h in 1e-5 * np.eye(len(values))
        ]

    truth = [getattr(c.nuisance, name)[1, 0] for name in distribution.free]
    expected = optimize.root(gradient, truth, tol=1e-9).x
    assert_allclose([getattr(found, name)[1, 0] for name in distribution.free], expected, 2e-8)

    for start in c.nuisance, Nuisance(40.0, 1.9), Nuisance(1e-3, 0.0):
        again = distribution.estimate(c.y, mu, c.weights, counts, start)
        assert_allclose([again.dispersion, again.shape], [found.dispersion, found.shape], 1e-8)
    rows = np.repeat(np.arange(len(c.y)), counts[2])
    w = None if c.weights is None else c.weights[rows]
    alone = distribution.estimate(c.y[rows], c.mu[2, rows], w, np.ones((1, len(rows))), None)
    assert_allclose(
        [alone.dispersion[0], alone.shape[0]], [found.dispersion[2], found.shape[2]], 1e-8
    )


@pytest.mark.parametrize(
    "text", ["gaussian", "gamma", "inverse_gaussian", "tweedie(power=1.5)", "tweedie"]
)
def test_an_exact_fit_has_a_tiny_dispersion(text):
    family, y = parse_family(text), np.array([1.0, 2.5, 7.0])
    found = family.distribution.estimate(y, y[None], None, np.ones((1, 3)), None)
    assert 0 < found.dispersion.item() < 1e-10
    density = family.log_density(y, family.link.link(y), found, None)
    assert ((density > 5) & (density < 50)).all()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_tails_and_samples_follow_the_density(name):
    distribution = parse_family(name).distribution
    dispersion, shape = 0.7 if distribution.has_dispersion else 1.0, SHAPES.get(name, 0.0)
    nuisance, w, mu = Nuisance(dispersion, shape), np.array([3.0]), np.array([0.6])
    q = np.array([-1, 0, 0.2, 1 / 3, 0.7, 1, 2.5, np.inf])

    def density(y):
        return np.exp(plain_log_density(name, y, mu, dispersion, shape, w))

    if distribution.likelihood.kind == "discrete":
        support = np.arange(200) / 3
        expected = [density(support)[support <= at].sum() for at in q]
    else:
        low = distribution.mean_range[0]
        atom = density(0.0).item() if name == "tweedie" else 0
        expected = [
            0 if at < low else atom + integrate.quad(lambda y: density(y).item(), low, at)[0]
            for at in q[:-1]
        ] + [1]
    assert_allclose(np.exp(distribution.log_tail(q, mu, nuisance, w, False)), expected, atol=1e-8)
    assert_allclose(
        -np.expm1(distribution.log_tail(q, mu, nuisance, w, upper=True)), expected, atol=1e-8
    )
    draws = distribution.sample(np.random.RandomState(3), np.full((40_000, 1), mu), nuisance, w)
    assert_allclose((draws <= q).mean(axis=0), expected, atol=0.01)
