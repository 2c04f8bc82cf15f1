import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from selreport.errors import ArgumentError, DataError
from selreport.families import Nuisance, Scale, log_scale, parse_family

GAUSSIAN, GAMMA = parse_family("gaussian"), parse_family("gamma(identity)")
RAW = np.array([0.05, 0.3, 0.3, 0.6, 0.9])
TRANSFORMS = {
    "affine": (lambda y: 3 - y / 10, lambda y: -0.1),
    "log": (np.log, np.reciprocal),
    "shifted log": (lambda y: 1 - np.log10(y + 2), lambda y: -1 / ((y + 2) * np.log(10))),
    "reflected log": (lambda y: np.log(5 - y), lambda y: -1 / (5 - y)),
    "sqrt": (np.sqrt, lambda y: 0.5 / np.sqrt(y)),
    "shifted sqrt": (lambda y: 1 - 2 * np.sqrt(y + 0.375), lambda y: -1 / np.sqrt(y + 0.375)),
    "cube root": (lambda y: y ** (1 / 3), lambda y: y ** (-2 / 3) / 3),
    "square": (np.square, lambda y: 2 * y),
    "asinh": (np.arcsinh, lambda y: 1 / np.hypot(1, y)),
    "logit": (special.logit, lambda y: 1 / (y * (1 - y))),
    "inverse": (np.reciprocal, lambda y: -1 / y**2),
    "box-cox": (lambda y: (y**-0.2 - 1) / -0.2, lambda y: y**-1.2),
    "log log": (lambda y: np.log(np.log1p(y)), lambda y: 1 / ((1 + y) * np.log1p(y))),
    "exp": (np.exp, np.exp),
}


def scale(name, raw=RAW):
    return Scale.of(name, *TRANSFORMS[name], raw)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_inverse_and_jacobian(name):
    s, raw = scale(name), np.r_[RAW, 0.001, 0.999]
    assert_allclose(s.back(s.forward(raw)), raw, rtol=1e-10)
    difference = (s.forward(RAW + 1e-6) - s.forward(RAW - 1e-6)) / 2e-6
    assert_allclose(s.log_jacobian(RAW), np.log(np.abs(difference)), atol=1e-7)
    assert s.increasing == (difference[0] > 0)
    assert s.is_affine == (name == "affine")
    assert s.has_mean(GAUSSIAN) == (name not in ("inverse", "box-cox", "log log", "exp"))


@pytest.mark.parametrize(
    "raw", [RAW * 1e-9, RAW * 1e12, RAW + 1e6, np.array([2.0]), np.array([1e-8, 1e8])]
)
def test_exact_means_do_not_depend_on_the_range_of_the_data(raw):
    eta = np.log(raw)
    found = scale("log", raw).mean(GAUSSIAN, eta, Nuisance(30.0), None)
    assert_allclose(found, raw * np.exp(15), rtol=1e-7)
    found = scale("sqrt", raw).mean(GAUSSIAN, np.sqrt(raw), Nuisance(raw[0]), None)
    assert_allclose(found, raw + raw[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "back", "tolerance"),
    [
        ("affine", lambda z: 30 - 10 * z, 1e-9),
        ("shifted log", lambda z: 10 ** (1 - z) - 2, 1e-9),
        ("reflected log", lambda z: 5 - np.exp(z), 1e-9),
        ("shifted sqrt", lambda z: (1 - z) ** 2 / 4 - 0.375, 1e-9),
        ("cube root", lambda z: max(z, 0) ** 3, 1e-8),
        ("square", lambda z: max(z, 0) ** 0.5, 1e-5),
        ("asinh", np.sinh, 1e-8),
        ("logit", special.expit, 1e-8),
    ],
)
def test_gaussian_means_equal_an_integral(name, back, tolerance):
    eta, weights = np.array([0.3, 2.0]), np.array([1.0, 4.0])
    expected = [
        integrate.quad(
            lambda z, m=m, s=s: back(z) * stats.norm.pdf(z, m, s), -15, 15, points=[0, m]
        )[0]
        for m, s in zip(eta, np.sqrt(0.8 / weights), strict=True)
    ]
    assert_allclose(scale(name).mean(GAUSSIAN, eta, Nuisance(0.8), weights), expected, tolerance)


def test_gamma_means_equal_their_formulas_or_diverge():
    mu, phi = np.array([2.0, 2.0, 2.0]), np.array([1e-4, 0.2, 1.5])
    expected = [*(1 - mu * phi)[:2] ** (-1 / phi[:2]), np.inf]
    assert_allclose(scale("log").mean(GAMMA, mu, Nuisance(phi), None), expected, 1e-7)
    expected = [*1 / (mu * (1 - phi))[:2], np.inf]
    assert_allclose(scale("inverse").mean(GAMMA, mu, Nuisance(phi), None), expected, 1e-7)
    expected = mu**3 * (1 + phi) * (1 + 2 * phi)
    assert_allclose(scale("cube root").mean(GAMMA, mu, Nuisance(phi), None), expected, 1e-7)


def test_a_large_batch_of_means():
    rng = np.random.RandomState(0)
    eta, w, phi = (
        rng.normal(3, 1, (20, 1000)),
        rng.uniform(1, 3, 1000),
        rng.uniform(0.5, 1, (20, 1)),
    )
    found = scale("asinh").mean(GAUSSIAN, eta, Nuisance(phi), w)
    assert_allclose(found, np.sinh(eta) * np.exp(phi / w / 2), rtol=1e-6, atol=1e-8)


def test_a_mean_that_does_not_exist_is_refused():
    with pytest.raises(ArgumentError, match="no mean"):
        scale("inverse").mean(GAUSSIAN, RAW, Nuisance(), None)


def test_bounds_beyond_the_domain_take_the_whole_tail():
    lower, upper = np.array([-np.inf, -0.5, 0.5]), np.array([0.5, 0.5, 4.0])
    assert_array_equal(scale("square").interval(lower, upper), [[-np.inf, -np.inf, 0.25], upper**2])
    assert_array_equal(scale("inverse").interval(lower, upper), [1 / upper, [np.inf, np.inf, 2]])
    assert_array_equal(scale("logit").interval(lower, upper)[1], [0, 0, np.inf])


@pytest.mark.parametrize(
    ("g", "slope", "raw"),
    [
        (*TRANSFORMS["square"], [-1, 2, 3]),
        (*TRANSFORMS["inverse"], [-2, -1, 1, 2]),
        (np.floor, np.zeros_like, [1, 2, 3]),
        (lambda y: np.minimum(y, 2), lambda y: 1.0 * (y < 2), [1, 3, 4]),
    ],
)
def test_a_transform_that_is_not_monotone_is_refused(g, slope, raw):
    with pytest.raises(DataError, match="not strictly monotone"):
        Scale.of("g(y)", g, slope, np.array(raw))


def test_values_without_a_density_are_refused():
    raw = np.array([0.0, 1.0, 4.0])
    root = scale("sqrt", raw)
    with pytest.raises(DataError, match=r"slope is zero or infinite.*such as 0 "):
        root.log_jacobian(raw)
    with pytest.raises(DataError, match=r"log\(cost\) isn't finite.*such as -1 "):
        log_scale("cost").log_jacobian(raw - 1)


def test_the_lognormal_scale_pickles():
    s = pickle.loads(pickle.dumps(log_scale("y")))
    assert_allclose(s.mean(parse_family("lognormal"), RAW, Nuisance(0.5), None), np.exp(RAW + 0.25))
