"""Likelihoods with several linear predictors reach their highest peak, in every refit."""

from itertools import product

import numpy as np
import pandas as pd
import patsy
import pytest
from joint_data import joint_data
from scipy import optimize, special, stats
from support import dataset

import selreport as sr
from selreport.assessment.workers import numerics

pytestmark = pytest.mark.filterwarnings("ignore")


def fit(formula, data, family):
    return sr.compare(formula, data, family=family, cv=None, bootstrap=0)


def highest(log_density, starts):
    """Return the best end of scipy's climbs."""
    return max(-optimize.minimize(lambda t: -log_density(t).sum(), each).fun for each in starts)


@pytest.mark.parametrize("n", [80, 600])
@pytest.mark.parametrize("code", [99, -999])
def test_a_changing_spread_gives_up_rows_that_share_a_missing_value_code(n, code):
    rng = np.random.RandomState(n)
    x = rng.randn(n)
    y = 2 * x + rng.randn(n)
    x[:3] = code
    best = fit("y ~ x | x", pd.DataFrame({"x": x, "y": y}), "gaussian").best

    def log_density(t):
        return stats.norm.logpdf(y, t[0] + t[1] * x, np.exp(t[2] + t[3] * x / code))

    assert best.llf == pytest.approx(highest(log_density, [[0, 2, 0, 5]]), abs=1e-3)


def test_a_changing_spread_fails_rather_than_end_below_a_constant_one():
    data = dataset("MASS", "birthwt")
    data.loc[12, "lwt"] = 99999
    found = fit(["bwt ~ lwt + age", "bwt ~ lwt + age | lwt"], data, "gaussian")
    (failed,) = (each for each in found.findings if each.code == "failed")
    assert failed.candidate == found.table.index[1]
    assert "far values" in failed.message


@pytest.mark.parametrize(("counts", "slope"), [([0, 0, 0], 0.5), ([0, 5, 0], 0)])
def test_zero_inflation_has_a_peak_for_each_part_that_ignores_coded_rows(counts, slope):
    rng = np.random.RandomState(1)
    x = rng.randn(300)
    y = rng.poisson(np.exp(1 + slope * x)) * (rng.rand(300) > special.expit(-1 - x))
    x[:3], y[:3] = 30, counts
    best = fit("y ~ x", pd.DataFrame({"x": x, "y": y}), "zi_poisson").best

    def log_density(t):
        odds, count = t[2] + t[3] * x, stats.poisson.logpmf(y, np.exp(t[0] + t[1] * x))
        return np.where(y == 0, np.logaddexp(odds, count), count) - np.logaddexp(0, odds)

    starts = [[1, b, -1, c] for b, c in product([0, slope], [0.1, -1])]
    assert best.llf == pytest.approx(highest(log_density, starts), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_t_chooses_which_of_four_columns_far_values_to_pass_through(seed):
    rng = np.random.RandomState(seed)
    x, slopes = rng.randn(150, 4), np.array([0.2, 0.3, 1, 1])
    y = x @ slopes + rng.standard_t(4, 150)
    x[np.arange(8), np.arange(8) // 2] = 99
    data = pd.DataFrame(x, columns=list("abcd")).assign(y=y)

    def log_density(t):
        return stats.t.logpdf(y, 1 + np.exp(t[6]), t[4] + x @ t[:4], np.exp(t[5]))

    corners = [[*slopes * kept, 0, 0, 0] for kept in product([0, 1], [0, 1], [1], [1])]
    assert fit("y ~ a + b + c + d", data, "student_t").best.llf > (
        highest(log_density, corners) - 1e-3
    )


@pytest.mark.parametrize("family", ["zi_poisson", "zi_negbin", "hurdle_poisson", "hurdle_negbin"])
def test_a_zero_whose_mean_would_overflow_leaves_the_count_alone(family):
    data = joint_data(family)
    row = data["y"].idxmin()
    data.loc[row, "x"] = 99  # where the count's own zero is already impossible
    nearer = fit("y ~ x | 1", data, family).best
    data.loc[row, "x"] = 99_999
    coded = fit("y ~ x | 1", data, family)
    np.testing.assert_allclose(coded.best.params, nearer.params, atol=1e-6)
    assert any("code for a missing value" in finding.message for finding in coded.findings)


def test_a_tweedie_zero_whose_mean_underflows_has_a_residual():
    data = joint_data("hurdle_gamma")
    data.loc[data["y"].idxmin(), "x"] = -99_999
    residuals = fit("y ~ x", data, "tweedie(power=1.5)").diagnostics().quantile_residuals
    assert np.isfinite(residuals).all()


def test_a_beta_can_give_up_a_coded_row():
    rng = np.random.RandomState(0)
    x = rng.randn(250)
    mean = special.expit(0.3 * x)
    y, x[:2] = rng.beta(100 * mean, 100 * (1 - mean)), 99
    best = fit("y ~ x", pd.DataFrame({"x": x, "y": y}), "beta").best

    def log_density(t):
        eta, precision = t[0] + t[1] * x, np.exp(t[2])
        return stats.beta.logpdf(y, *special.expit([eta, -eta]) * precision)

    assert best.llf == pytest.approx(highest(log_density, [[0, 0, 3], [0, 0.3, 4.5]]), abs=1e-3)


@pytest.mark.parametrize("term", ["s(w, k=5)", "w + (1 | g)"])
def test_a_penalised_term_loses_no_peak_of_weak_inflation(term):
    rng = np.random.default_rng(26)
    n = rng.choice([100, 250, 500])
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("xzw"))
    data["g"] = rng.integers(0, 12, n)
    data["y"] = rng.poisson(np.exp(0.3 + 0.4 * data["x"])) * (rng.random(n) > 0.05)
    line, larger = (fit(f"y ~ x + {w} | x + z", data, "zi_poisson").best.llf for w in ("w", term))
    assert larger > line - 1e-3


def test_a_t_gives_up_far_rows_that_it_fits_closely_at_the_others_cost():
    data = dataset("MASS", "mcycle").sample(133, replace=True, random_state=162)
    x, y = np.asarray(patsy.dmatrix("bs(times, df=10)", data)), data["accel"].to_numpy()

    def log_density(t):
        return stats.t.logpdf(y, 1 + np.exp(t[-1]), x @ t[:-2], np.exp(t[-2]))

    inner = [data["times"] < last for last in (45, 50, 55, 60)]
    starts = [[*np.linalg.lstsq(x[i], y[i], rcond=None)[0], 2.5, 0] for i in inner]
    best = fit("accel ~ bs(times, df=10)", data, "student_t").best
    assert best.llf > highest(log_density, starts) - 1e-3


def with_large_effects(family, seed):
    """Return data whose groups differ so much that a fit without them loses a whole part."""
    rng, n = np.random.RandomState(seed), 600
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.randint(20, size=n)})
    eta = 1 + 0.4 * data["x"] + rng.normal(size=20)[data["g"]]
    if family == "student_t":
        return data.assign(y=4 * eta + 0.5 * rng.standard_t(3, n))
    return data.assign(y=rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)) * (rng.rand(n) > 0.3))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["zi_negbin", "student_t"])
def test_a_part_that_vanishes_without_the_random_effects_comes_back(family, seed):
    data = with_large_effects(family, seed)
    found = fit("y ~ x + (1 | g)", data, family)
    assert not {"separation", "boundary"} & {each.code for each in found.findings}
    if family == "zi_negbin":
        assert found.best.predict(data, part="zero").mean() == pytest.approx(0.3, abs=0.1)
        assert found.best.llf > fit("y ~ x + (1 | g) | 1", data, family).best.llf - 0.5


def test_states_without_a_case_have_a_low_rate_and_not_six_extra_zeros():
    data = dataset("dslabs", "us_contagious_diseases")
    data = data.query("disease == 'Smallpox' and 1936 <= year <= 1941").eval("t = year - 1938")
    best = fit("count ~ t + (1 | state) | 1", data, "zi_poisson").best
    found = [*best.params.iloc[[0, 2]], best.random_effects["sd"].iloc[0]]
    assert found == pytest.approx([2.76, -4.10, 3.60], abs=0.03)  # by quadrature over each state
    assert best.predict(data[data["state"] == "Maine"]).max() < 1


@pytest.mark.parametrize("family", ["zi_poisson", "zi_negbin"])
def test_every_refit_puts_sites_without_the_species_low(family):
    rng, site = np.random.RandomState(0), np.arange(400) // 10
    rate = np.exp(3 + rng.normal(size=40))[site] * rng.gamma(20, 1 / 20, 400)
    data = pd.DataFrame({"site": site, "y": rng.poisson(rate) * (rng.rand(400) > 0.2) * (site > 2)})
    found = sr.compare("y ~ (1 | site)", data, family=family, cv=None, bootstrap=0)
    counts = np.array([rng.rand(400) > 0.1 for _ in range(4)] + [rng.poisson(1, 400) + (site < 3)])
    with numerics():
        refits = found.results.plan.procedures[0].fit(counts.astype(int))
        assert refits.predict().mean[:, site < 3].max() < 1


@pytest.mark.parametrize(("term", "limit"), [("ns(x, 12)", 0.9), ("s(x, k=20)", 0.7)])
@pytest.mark.parametrize("family", ["zi_poisson", "zi_negbin"])
def test_a_count_falls_beyond_the_limit_of_a_range(family, term, limit):
    rng = np.random.RandomState(3)
    x, spread = rng.rand(500), rng.gamma(5, 0.2, 500) if family == "zi_negbin" else 1
    y = rng.poisson(np.exp(3 + 0.5 * np.sin(4 * x)) * spread) * (rng.rand(500) > 0.2) * (x < limit)
    data = pd.DataFrame({"x": x, "y": y})
    best = fit(f"y ~ {term} | 1", data, family).best
    assert np.median(best.predict(data[x > limit])) < 0.5
    assert best.predict(data, part="zero").mean() == pytest.approx(0.2, abs=0.06)


def coded(rng, x):
    y = x / 3 + rng.standard_t(4, len(x))
    x[:2] = 99
    return y


def two_lines(rng, x):
    return x + rng.standard_t(10, len(x)) + (rng.rand(len(x)) < 0.3) * (6 - 2 * x)


def faintly_inflated(rng, x):
    return rng.poisson(1.2, len(x)) * (rng.rand(len(x)) > special.expit(x / 2 - 0.5))


@pytest.mark.parametrize(
    ("family", "response", "seed"),
    [("student_t", coded, 0), ("student_t", two_lines, 3), ("zi_poisson", faintly_inflated, 0)],
)
def test_resamples_are_the_fits_to_their_rows_whatever_their_batch(family, response, seed):
    rng = np.random.RandomState(seed)
    x = rng.randn(200)
    data = pd.DataFrame({"y": response(rng, x), "x": x})
    draws = rng.randint(200, size=(24, 200))
    counts = np.array([np.bincount(rows, minlength=200) for rows in draws])
    procedure = fit("y ~ x", data, family).results.plan.procedures[0]
    cold = [fit("y ~ x", data.iloc[rows], family).best.llf for rows in draws]
    for batches in [counts], np.split(counts, 12):
        with numerics():
            each = [procedure.fit(b, averaged=True).in_sample().log_density() for b in batches]
        refits = (np.vstack(each) * counts).sum(axis=1, where=counts > 0)
        np.testing.assert_allclose(refits, cold, atol=1e-3)
