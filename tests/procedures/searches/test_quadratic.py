"""Scores, floors and fits that come from a larger model's Hessian, against plain fits."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selreport as sr
from selreport.procedures.glm import Glm, with_chosen
from selreport.procedures.searches import scores
from selreport.procedures.searches.scores import Scorer

FORMULA = "y ~ a + skewed + rare + g"
ONE_PEAK = ["binomial(probit)", "poisson", "negbin", "gamma", "beta", "ordinal", "hurdle_negbin"]
WITH_EDGE = ["poisson(sqrt)", "binomial(log)"]


def simulate(family, n, levels):
    """Return data with a far row, a rare dummy, and levels that a training set may lack."""
    rng = np.random.RandomState(1)
    a, z = rng.randn(2, n) + 0.7 * rng.randn(n)
    shares = np.arange(1, levels + 1) ** -1.5
    g = rng.choice(levels, n, p=shares / shares.sum())
    data = pd.DataFrame(
        {"a": a, "skewed": np.exp(z), "rare": 1.0 * (z > 2), "g": pd.Categorical(g)}
    )
    eta = 0.3 * a + 0.4 * data["rare"] + rng.normal(0, 0.6, levels)[g]
    count = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n))
    responses = {
        "binomial(probit)": 1 * (count > 1),
        "binomial(log)": 1 * (count > 3),
        "gamma": rng.gamma(3, np.exp(eta)),
        "beta": rng.beta(8 * expit(eta), 8 * expit(-eta)),
        "ordinal": np.minimum(count, 3),
        "student_t": eta + rng.standard_t(3, n),
    }
    responses["zi_poisson"] = rng.poisson(4 * np.exp(eta)) * (rng.rand(n) < 0.7)
    responses["inverse_gaussian"] = responses["gamma"]
    return data.assign(y=responses.get(family, count))


@pytest.mark.parametrize(
    ("family", "n", "levels"),
    [
        *((family, 300, 22) for family in ONE_PEAK),
        ("hurdle_negbin", 60, 3),
        *((family, 650, levels) for family in WITH_EDGE for levels in (3, 12)),
        ("poisson(sqrt)", 900, 150),
        ("inverse_gaussian", 400, 3),
        ("student_t", 900, 3),
        ("zi_poisson", 900, 3),
    ],
)
@np.errstate(all="ignore")  # as `compare` sets it
def test_scores_and_floors_against_a_fit_of_each_formula(family, n, levels, monkeypatch):
    scorers, build = [], Scorer.__init__
    monkeypatch.setattr(Scorer, "__init__", lambda *x: scorers.append(x[0]) or build(*x))
    data = simulate(family, n, levels)
    sr.compare(sr.stepwise(FORMULA), data, family=family, cv=None, bootstrap=0)
    scope, counts = scorers[0].scope, np.random.RandomState(0).multinomial(n, [1 / n] * n, 3)
    subsets = np.array(list(product([False, True], repeat=4)))
    expected, ranks = np.empty((2, 16, 3))
    for i, subset in enumerate(subsets):
        fitted = Glm(with_chosen(scope, subset)).fit(counts).with_dispersion()
        density = np.where(counts > 0, fitted.in_sample().log_density(), 0)
        expected[i], ranks[i] = -2 * (density * counts).sum(axis=1), fitted.fits.df

    scorer, chosen, split = Scorer(scope, counts), subsets.repeat(3, 0), np.tile(range(3), 16)
    misfit, rank = (each.reshape(16, 3) for each in scorer.score(chosen, split))
    np.testing.assert_allclose(misfit - misfit[0], expected - expected[0], atol=1e-5)
    np.testing.assert_array_equal(rank, ranks)

    floors = scorer.least_rises(chosen, split, chosen).reshape(16, 3, 4)
    rises = np.stack([expected[np.arange(16) & ~bit] - expected for bit in (8, 4, 2, 1)], axis=2)
    assert not (floors > rises + 1e-6).any()
    assert (floors > rises / 2).any() or family in WITH_EDGE or n == 60


@pytest.mark.parametrize("family", ["poisson", "ordinal", "hurdle_poisson"])
def test_each_fold_is_a_plain_search_of_its_own_rows(family):
    data, folds = simulate(family, 400, 20), np.arange(400) % 3
    data["g"] = pd.Categorical(g := np.arange(400) // 20)
    data.loc[g == 7, "y"] = 0
    data.loc[g > 16, "y"] = np.minimum(data["y"] + 1, 3)
    whole = sr.compare(sr.stepwise(FORMULA), data, family=family, cv=folds, bootstrap=0)
    for fold in range(3):
        train, terms = data[folds != fold], FORMULA[4:].split(" + ")
        while True:
            near = [terms, *([x for x in terms if x != term] for term in terms)]
            formulas = [f"y ~ {' + '.join(each) or 1}" for each in near]
            fits = sr.compare(formulas, train, family=family, cv=None, bootstrap=0)
            if not (best := fits.table["aic"].argmin()):
                break
            terms = near[best]
        plain = sr.compare(formulas[0], data, family=family, cv=folds, bootstrap=0)
        found, expected = (x.cv_predictions(x.table.index[0]) for x in (whole, plain))
        np.testing.assert_allclose(found[folds == fold], expected[folds == fold], atol=1e-7)


def test_no_fold_starts_from_all_rows_where_there_may_be_several_peaks(monkeypatch):
    solve, starts = scores.solve_all, []
    monkeypatch.setattr(scores, "solve_all", lambda *x, **y: starts.append(x[2]) or solve(*x, **y))
    data = simulate("student_t", 400, 22)
    sr.compare(sr.screen(FORMULA, 2), data, family="student_t", cv=40, bootstrap=0)
    assert starts
    assert all(start is None for start in starts)


def test_a_plain_winner_is_the_only_move_that_is_fitted(monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(2000, 7)).add_prefix("x")
    data["y"] = rng.poisson(np.exp(data.iloc[:, 1:].sum(axis=1) / 5))
    score, scored = Scorer.score, []
    monkeypatch.setattr(Scorer, "score", lambda *x: scored.append(len(x[1])) or score(*x))
    search = sr.stepwise("y ~ .", criterion="bic")
    found = sr.compare(search, data, family="poisson", cv=None, bootstrap=0)
    assert found.table["formula"].iloc[0] == "y ~ x1 + x2 + x3 + x4 + x5 + x6"
    assert sum(scored) == 2
