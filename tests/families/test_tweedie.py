from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from selreport.families import Nuisance, parse_family, tweedie_fit

TWEEDIE = parse_family("tweedie")


def simulate(dispersion, power, n):
    rng = np.random.RandomState(0)
    mu = rng.uniform(1, 5, n)
    return TWEEDIE.distribution.sample(rng, mu, Nuisance(dispersion, power), None), mu


def test_density_equals_mgcv():
    table = np.loadtxt(Path(__file__).with_name("tweedie_values.csv"), delimiter=",", skiprows=1)
    y, mu, dispersion, power, expected = table.T
    found = TWEEDIE.log_density(y, np.log(mu), Nuisance(dispersion, power), None)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("power", [1.05, 1 + 1 / (1 + np.exp(0.25)), 1.5, 1.95])
def test_density_is_smooth_enough_for_second_differences(power):
    y, mu = simulate(0.8, power, 300)

    def bend(h, in_dispersion, in_power):
        steps = np.exp(h * np.array([[-1], [0], [1]]))
        at = Nuisance(0.8 * steps**in_dispersion, power * steps**in_power)
        return np.array([1, -2, 1]) @ TWEEDIE.log_density(y, np.log(mu), at, None).sum(1) / h**2

    for direction in (1, 0), (0, 1):
        assert_allclose(bend(1e-4, *direction), bend(3e-4, *direction), rtol=1e-4)


def test_a_free_power_stops_at_its_bounds():
    rng, ones = np.random.RandomState(0), np.ones((1, 100))
    for y, bound in (rng.poisson(3, 100) * 1.0, 1.01), (rng.lognormal(0, 1, 100), 1.99):
        found = TWEEDIE.distribution.estimate(y, y.mean() * ones, None, ones, None)
        assert_allclose(found.shape.item(), bound, rtol=1e-12)
        assert TWEEDIE.distribution.at_boundary(found).tolist() == [True]


@pytest.mark.parametrize(
    ("dispersion", "power"), [(1.0, 1.02), (0.3, 1.05), (30, 1.5), (0.01, 1.9)]
)
def test_no_dispersion_on_a_grid_beats_the_estimate(dispersion, power):
    y, mu = simulate(dispersion, power, 150)
    family = parse_family(f"tweedie(power={power})")
    found = family.distribution.estimate(y, mu, None, np.ones((1, 150)), None)
    grid = Nuisance(dispersion * np.exp(np.linspace(-2, 2, 801))[:, None], power)
    heights = family.log_density(y, np.log(mu), grid, None).sum(axis=1)
    assert family.log_density(y, np.log(mu), found, None).sum() >= heights.max()


def test_a_training_set_of_zeros_does_not_spoil_the_batch():
    y, mu = simulate(3.0, 1.5, 60)
    found = TWEEDIE.distribution.estimate(y, mu, None, np.array([y == 0, y >= 0]), None)
    alone = TWEEDIE.distribution.estimate(y, mu, None, np.ones((1, 60)), None)
    assert np.isfinite(found.dispersion).all()
    assert_allclose(found.shape[1], alone.shape[0])


@pytest.mark.parametrize("seed", range(6))
def test_a_free_power_on_few_rows_beats_a_grid(seed):
    rng, mu = np.random.RandomState(seed), np.linspace(1, 20, 10)
    y = TWEEDIE.distribution.sample(rng, mu, Nuisance(1.0, 1.03), None)
    found = TWEEDIE.distribution.estimate(y, mu, None, np.ones((1, 10)), None)
    # Spikes near power 1 are searched only if the climb from 1.5 leads towards them.
    powers = [1.2, 1.5, 1.9] + [1.02, 1.1] * (found.shape.item() < 1.2)
    dispersion, power = np.meshgrid(np.geomspace(0.1, 5, 60), powers)
    grid = Nuisance(dispersion.reshape(-1, 1), power.reshape(-1, 1))
    heights = TWEEDIE.log_density(y, np.log(mu), grid, None).sum(axis=1)
    assert TWEEDIE.log_density(y, np.log(mu), found, None).sum() >= heights.max()


def test_the_search_among_spikes_sums_the_series_few_times(monkeypatch):
    calls, series = [], tweedie_fit.log_series
    monkeypatch.setattr(tweedie_fit, "log_series", lambda *a: calls.append(1) or series(*a))
    y, ones = np.random.RandomState(0).poisson(3, 30) * 1.0, np.ones((1, 30))
    found = TWEEDIE.distribution.estimate(y, y.mean() * ones, None, ones, None)
    assert_allclose(found.shape, 1.01)
    assert len(calls) < 100


@pytest.mark.parametrize("unit", [1, 1e40])
@pytest.mark.parametrize(("dispersion", "power"), [(1, 1.02), (3, 1.5), (1e-5, 1.5), (1, 1.95)])
def test_the_series_of_the_deviance_follows_it_to_nearby_powers(dispersion, power, unit):
    y, mu = (each * unit for each in simulate(dispersion, power, 50))
    weights, first, h = np.linspace(1, 2, 50), np.arange(1), np.array([-1e-4, 0, 1e-4])
    likelihood = tweedie_fit.Likelihood.of(y, mu[None], weights, np.ones((1, 50)), 0)
    series = likelihood.deviance(np.array([power]), first, 2)[:, 0]
    with np.errstate(all="ignore"):
        expected = TWEEDIE.distribution.deviance(y, mu, power - h[:, None]) @ weights
    found = np.polyval(series[::-1], h) * np.exp(h * likelihood.typical)
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(("dispersion", "power"), [(0.5, 1.15), (1, 1.5), (0.5, 1.9)])
def test_condensing_the_rows_and_the_fits_changes_no_estimate(monkeypatch, dispersion, power):
    y, mu = simulate(dispersion, power, 3000)
    counts = np.random.RandomState(1).poisson(1, (60, 3000))
    found = TWEEDIE.distribution.estimate(y, mu, None, counts, None)
    monkeypatch.setattr(tweedie_fit, "condense", lambda x, counts, _: (x, counts))
    expected = TWEEDIE.distribution.estimate(y, mu, None, counts, None)
    assert_allclose([found.shape, found.dispersion], [expected.shape, expected.dispersion], 1e-8)


def test_a_zero_whose_mean_is_zero_changes_no_estimate():
    y, mu = simulate(2, 1.4, 300)
    with np.errstate(divide="ignore"):
        found, expected = (
            TWEEDIE.distribution.estimate(y, mu, None, np.ones((1, len(y))), None)
            for y, mu in [(np.r_[y, 0], np.c_[mu.reshape(1, -1), 0]), (y, mu)]
        )
    assert_allclose([found.shape, found.dispersion], [expected.shape, expected.dispersion], 1e-8)
