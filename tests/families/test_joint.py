"""What must hold for every family with several linear predictors."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from selreport.families import parse_family
from selreport.families.beta import Beta
from selreport.families.beta_binomial import BetaBinomial
from selreport.families.categorical import Categorical
from selreport.families.hurdle_beta import HurdleBeta
from selreport.families.joint import Joint
from selreport.families.links import LINKS
from selreport.families.log_gamma import log_gamma, log_rising, polygamma, rising_slopes
from selreport.families.parse import DISTRIBUTIONS, with_dispersion

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMED = [
    f"{name}({x})" for name, d in DISTRIBUTIONS.items() if issubclass(d, Joint) for x in d.links
]
PLAIN = ["gaussian", "gaussian(log)", "gamma", "inverse_gaussian", "negbin", "tweedie(power=1.4)"]
TRIALS = 7


@pytest.fixture(params=[*NAMED, *PLAIN, (1.0,), (0.0, 1.0)], ids=str)
def joint(request):
    if isinstance(request.param, tuple):
        return HurdleBeta(LINKS["logit"], request.param)
    family = parse_family(request.param)
    found = (family if family.is_joint else with_dispersion(family)).distribution
    return found.of(np.arange(4.0), (), "y") if isinstance(found, Categorical) else found


def predictors(joint, shape, seed=0):
    rng = np.random.RandomState(seed)
    centre = {"dispersion": -1.0, "shape": 2.0, "mean": 0.3, "zero": -0.5}
    return [
        centre[part.role] + rng.uniform(-0.7, 0.7, shape)
        if part.role in centre
        else j - 2 + rng.uniform(-0.3, 0.3, shape)
        for j, part in enumerate(joint.parts)
    ]


def weights_of(joint, n):
    if joint.name == "beta_binomial":
        return np.full(n, float(TRIALS))
    return np.full(n, 1.7) if joint.takes_weights else None


def density(joint, y, eta):
    y = np.atleast_1d(y) * 1.0
    eta = [np.broadcast_to(each, (1, len(y))) for each in eta]
    return np.exp(next(joint.expand(y, eta, weights_of(joint, len(y)))))[0]


def expectation(joint, eta, f, up_to=np.inf):
    """Sum and integrate f times the density, with no help from the family's other methods."""
    if joint.kind == "discrete":
        y = np.arange(float(joint.name.startswith("truncated")), 400)
        y = y[:4] if isinstance(joint, Categorical) else y
        y = y[: TRIALS + 1] / TRIALS if joint.name == "beta_binomial" else y
        return (density(joint, y, eta) * f(y))[y <= up_to].sum()
    low, high = joint.mean_range
    atom = sum(density(joint, y, eta)[0] * f(y) for y in joint.atoms if y <= up_to)
    inner = integrate.quad(lambda y: density(joint, y, eta)[0] * f(y), low, min(high, up_to))
    return atom + inner[0]


@pytest.mark.parametrize("constant", [False, True])
def test_derivatives_match_differences(joint, constant):
    n, step = 60, 1e-4
    eta, weights = predictors(joint, (1, n)), weights_of(joint, n)
    y = joint.draw(np.random.RandomState(1), [each[0] for each in eta], weights)
    if constant:
        eta = [x if p.role == "mean" else x[:, :1] for x, p in zip(eta, joint.parts, strict=True)]
    _, score, curvature = joint.expand(y, eta, weights)
    for j in range(len(eta)):
        up, down = (
            list(joint.expand(y, [x + h * (k == j) for k, x in enumerate(eta)], weights))
            for h in (step, -step)
        )
        np.testing.assert_allclose(score[j], (up[0] - down[0]) / (2 * step), 1e-6, 1e-7)
        for k in range(j + 1):
            bend = (down[1][k] - up[1][k]) / (2 * step)
            np.testing.assert_allclose(curvature.get((k, j), 0) + 0 * bend, bend, 1e-5, 1e-5)


def test_density_sums_to_one_with_the_stated_moments_and_tails(joint):
    eta, weights = predictors(joint, (1, 1)), weights_of(joint, 1)
    eta = [x - 1 if p.role == "dispersion" else x for x, p in zip(eta, joint.parts, strict=True)]
    assert expectation(joint, eta, lambda y: 1 + 0 * y) == pytest.approx(1, abs=1e-7)
    if not isinstance(joint, Categorical):
        mean, variance = (each.item() for each in joint.moments(eta, weights))
        assert expectation(joint, eta, lambda y: y) == pytest.approx(mean, 1e-6)
        assert expectation(joint, eta, lambda y: (y - mean) ** 2) == pytest.approx(variance, 1e-5)
    q = 0.6 if joint.mean_range[1] == 1 else 2.0
    below, above = (
        np.exp(joint.tail(np.array([q]), eta, weights, x)).item() for x in (False, True)
    )
    assert below == pytest.approx(expectation(joint, eta, lambda y: 1 + 0 * y, q), abs=1e-7)
    assert below + above == pytest.approx(1, abs=1e-10)


def test_sampler_follows_the_distribution_function(joint):
    n, rng = 4000, np.random.RandomState(2)
    eta, weights = predictors(joint, n), weights_of(joint, n)
    y = joint.draw(rng, eta, weights)
    eta = [each[None] for each in eta]
    gap = 1e-9 if joint.kind != "discrete" else 0.5 / TRIALS
    low, high = (np.exp(joint.tail(q, eta, weights, False))[0] for q in (y - gap, y))
    assert stats.kstest(rng.uniform(low, high), "uniform").pvalue > 1e-3


def test_bounded_predictors_leave_no_outcome_impossible(joint):
    if joint.kind == "discrete":
        y = np.array([1 / TRIALS if joint.name == "beta_binomial" else 2.0])
        eta = predictors(joint, (1, 1))
        eta[0] -= 200
        assert density(joint, y, joint.bounded(eta, 1e-5)).item() > 1e-12


@pytest.mark.parametrize(("name", "alpha"), [("truncated_poisson", 0), ("truncated_negbin", 0.5)])
def test_a_truncated_count_keeps_its_density_where_the_mean_underflows(name, alpha):
    # As mu vanishes, a 1 is certain and a 2 has the probability mu (1 + alpha) / 2.
    eta = [np.full((1, 2), -1000.0), *[np.log([[0.5]])] * (alpha > 0)]
    density, scores, _ = parse_family(name).distribution.expand(np.array([1.0, 2]), eta, None)
    assert density[0] == pytest.approx([0, np.log((1 + alpha) / 2) - 1000], abs=1e-10)
    assert scores[0][0] == pytest.approx([0, 1], abs=1e-10)


@pytest.mark.parametrize(
    ("link", "cdf", "etas"),
    [
        ("logit", stats.logistic, [-200, -30, 20, 30, 200]),
        ("probit", stats.norm, [-15, 6, 9, 15]),
        ("cloglog", stats.gumbel_l, [-200, 3, 4, 5]),
    ],
)
def test_a_beta_keeps_its_density_where_the_mean_rounds_to_an_end(link, cdf, etas):
    eta, y, trials = np.array(etas, float), np.array([[0.0], [0.3], [1]]), np.array([10.0])

    def of_beta(eta):
        return stats.beta.logpdf(y[1:2], 5 * cdf.cdf(eta), 5 * cdf.sf(eta))

    def of_counts(eta):
        a, b, k = 5 * cdf.cdf(eta), 5 * cdf.sf(eta), 10 * y
        return (
            np.log(special.comb(10, k)) + special.betaln(a + k, b + (10 - k)) - special.betaln(a, b)
        )

    cases = (Beta, y[1:2], None, of_beta), (BetaBinomial, y, trials, of_counts)
    for family, response, weights, exact in cases:
        given = response, [eta[None], np.full((1, 1), np.log(0.2))], weights
        density, (score, _), curvature = family(LINKS[link]).expand(*given)
        down, here, up = (exact(eta + step) for step in (-1e-3, 0, 1e-3))
        np.testing.assert_allclose(density, here, atol=1e-4)
        np.testing.assert_allclose(score, (up - down) / 2e-3, 1e-5, 1e-5)
        np.testing.assert_allclose(curvature[0, 0], (2 * here - up - down) / 1e-6, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("name", "y", "part", "way", "fall"),
    [
        ("beta", 0.3, 1, 1, 1),
        ("beta_binomial", 0.3, 1, 1, 1),
        ("negbin1", 3, 0, -1, 1),
        ("negbin1", 3, 1, 1, 1),
        ("negbin", 3, 0, 1, 2),
        ("negbin", 3, 1, 1, 1),
    ],
)
def test_a_row_that_is_given_up_goes_on_losing_far_out(name, y, part, way, fall):
    joint, eta = with_dispersion(parse_family(name)).distribution, np.zeros((2, 1, 3))
    eta[1], eta[part] = np.log(0.5), way * np.array([60, 260, 1060])
    trials = np.full(1, 10.0) if name == "beta_binomial" else None
    density = next(joint.expand(np.full(1, y * 1.0), list(eta), trials))[0]
    np.testing.assert_allclose(np.diff(density), [-200 * fall, -800 * fall], 1e-6)


def test_log_gamma_matches_scipy():
    x = np.geomspace(1e-8, 1e12, 300)
    wanted = special.gammaln(x), special.digamma(x), special.polygamma(1, x)
    for got, want in zip((log_gamma(x), *polygamma(x)), wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-11, 1e-11)


@pytest.mark.parametrize("a", [1e-14, 1e-8, 1e-3, 1.0, 1e4])
def test_rising_factorial_keeps_its_digits(a):
    k = np.array([0.0, 1, 2, 9, 300])
    terms = [a * np.arange(each) for each in k]
    wanted = (np.log1p, lambda t: t / (1 + t), lambda t: t / (1 + t) ** 2)
    each = np.full((1, 5), a)
    for got, f in zip((log_rising(each, k), *rising_slopes(each, k)), wanted, strict=True):
        np.testing.assert_allclose(got[0], [f(t).sum() for t in terms], 1e-10, 1e-11)


@pytest.mark.parametrize("df", [1, 7, 49.9, 50.1, 1e3, 1e9])
def test_the_t_is_smooth_and_exact_at_any_degrees_of_freedom(df):
    joint, y, step = parse_family("student_t").distribution, np.array([0.0, 1.3]), 1e-4
    here, up, down = (
        list(joint.expand(y, [np.zeros((1, 1))] * 2 + [np.log([[df]]) + h], None))
        for h in (0, step, -step)
    )
    want = stats.t.logpdf(y, df) if df < 1e6 else stats.norm.logpdf(y)
    np.testing.assert_allclose(here[0][0], want, 1e-9)
    np.testing.assert_allclose(here[1][2], (up[0] - down[0]) / (2 * step), 1e-6, 1e-11)
    np.testing.assert_allclose(here[2][2, 2], (down[1][2] - up[1][2]) / (2 * step), 1e-5, 1e-11)
