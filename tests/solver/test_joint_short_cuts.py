"""The short cuts for several linear predictors give what the long way does."""

import numpy as np
import pandas as pd
import pytest
from joint_data import joint_data

import selreport as sr
from selreport.solver import glm, joint, joint_climbs, joint_matrix, joint_ramps

pytestmark = pytest.mark.filterwarnings("ignore")


def refits(monkeypatch, formula, data, family):
    """Return the misfit, status and lead of every fit that a comparison makes."""
    found = []

    def solve(problem, counts, *rest):
        fits, floor = result = joint.solve_joint(problem, counts, *rest)
        misfit = problem.derivatives(fits.theta, counts, floor, with_misfit=True).misfit
        found.append([misfit, fits.status, fits.lead])
        return result

    monkeypatch.setattr(glm, "solve_joint", solve)
    sr.compare(formula, data, family=family, cv=10, bootstrap=20, n_jobs=1, progress=False)
    return np.hstack(found)


def heavy_tailed(n, df, seed):
    rng = np.random.RandomState(seed)
    x, z = rng.randn(2, n)
    return pd.DataFrame({"x": x, "z": z, "y": x + rng.standard_t(df, n)})


@pytest.mark.parametrize(("n", "df", "seed"), [(15, 1, 0), (15, 2, 1), (25, 1, 2), (60, 100, 3)])
def test_climbs_that_are_dropped_would_have_ended_at_the_known_peak(monkeypatch, n, df, seed):
    given = monkeypatch, "y ~ x + z", heavy_tailed(n, df, seed), "student_t"
    short = refits(*given)
    monkeypatch.setattr(joint_climbs, "_MERGED", -1)
    np.testing.assert_allclose(short, refits(*given), atol=1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "hurdle_poisson", "hurdle_negbin"])
def test_kept_products_and_whole_steps_change_no_fit(monkeypatch, family):
    short = refits(monkeypatch, "y ~ x + g", joint_data(family), family)
    monkeypatch.setattr(joint_matrix, "_MOST_PRODUCTS", 0)
    np.testing.assert_allclose(short, refits(monkeypatch, "y ~ x + g", joint_data(family), family))


@pytest.mark.parametrize("d", [1, 3])
def test_the_survey_adds_up_the_gains_beyond_each_edge(d):
    rng = np.random.RandomState(d)
    x, gains = 1.5 * rng.randn(4, d, 50), rng.randn(4, 50)
    for edge, sums in joint_ramps._survey(x, gains).items():
        beyond = joint_ramps._directions(d) @ x > edge
        np.testing.assert_allclose(sums, (beyond * gains[:, None]).sum(axis=2), atol=1e-5)
