"""A pickled fit does all that the fit does, and carries no data that it doesn't need."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_cases import DATA, NAMESPACE, NEW, completed, fitted, table

import selreport as sr

FORMULA = "count ~ ns(x, 3) + z + g"
CANDIDATES = {
    "formula": FORMULA,
    "smooth": "count ~ s(x, k = 4) + (1 | g)",
    "parts": sr.Candidate("count ~ x | z", family="hurdle_poisson"),
    "subsets": sr.subsets(FORMULA),
    "lasso": sr.lasso(FORMULA, alphas=[0.1, 0.01]),
    "ridge": sr.ridge(FORMULA, alphas=[0.1, 0.01]),
    "group_lasso": sr.group_lasso(FORMULA, alphas=[0.1, 0.01], keep=["z"]),
    "stepwise": sr.stepwise(FORMULA),
    "best_subset": sr.best_subset(FORMULA),
    "screen": sr.screen(FORMULA, top=2),
}


@pytest.mark.parametrize("kind", CANDIDATES)
def test_it_carries_nothing_of_other_candidates_or_of_dropped_rows(kind):
    data = DATA.rename(index="person {}.".format).assign(x=lambda d: d["x"].mask(d["pair"] == 3))
    other = sr.Candidate("count ~ hour + site", exposure="e")
    comparison = sr.compare([CANDIDATES[kind], other], data, family="poisson", cv=3, rule="aic")
    fit = comparison[comparison.table.drop(other.formula)["aic"].idxmin()]
    fit.summary()
    content = pickle.dumps(fit)
    for foreign in data["hour"].iloc[0].tobytes(), data["e"].iloc[0].tobytes(), b"site 1":
        assert foreign not in content
    assert b"person 6." not in content
    assert content.count(data["x"].iloc[0].tobytes()) == 1
    again = pickle.loads(content)
    assert again.summary() == fit.summary()
    assert again.fittedvalues.equals(fit.fittedvalues)
    if kind != "parts":
        assert again.covariance_df(10) == pytest.approx(fit.covariance_df(10))


def test_its_size_is_that_of_its_own_columns_however_it_was_used():
    data = completed(table(5000, 2))
    fit = sr.compare([FORMULA, "count ~ bs(hour, df = 9)"], data, family="poisson", cv=3)[FORMULA]
    fit.summary(), fit.predict_interval(), fit.cov_params("HC3")
    assert len(pickle.dumps(fit)) < 8 * 7 * len(data) + 20_000  # four columns, y, and positions


@pytest.mark.parametrize("name", ["few_groups", "own_function", "aliased", "typed_levels"])
def test_what_needs_the_rows_still_works(name):
    fit = fitted(name)
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    for ask in (
        lambda x: x.predict_interval(),
        lambda x: x.predict(NEW, unknown="average"),
        lambda x: x.cov_params("HC3"),
        lambda x: x.drop1()["statistic"],
        lambda x: x.effects("x")["mean"],
        lambda x: x.to_statsmodels().resid_deviance,
    ):
        assert_allclose(ask(again), ask(fit), rtol=1e-12)


def centred(x):
    return x - np.mean(x)


def test_a_function_of_all_the_rows_is_not_called_again():
    fit = sr.compare("real ~ f(x)", DATA, cv=3, namespace=NAMESPACE | {"f": centred}).best
    assert pickle.loads(pickle.dumps(fit)).predict_interval().equals(fit.predict_interval())
