"""The screen of families spares fits, and that changes no verdict."""

import numpy as np
import pandas as pd
import pytest
from support import dataset

import selreport as sr
from selreport.procedures import model, plausible


def auto(candidates, data, **options):
    return sr.compare(candidates, data, family="auto", cv=None, bootstrap=0, **options)


def test_no_model_is_fitted_twice_nor_one_that_a_bound_rules_out(monkeypatch):
    fitted, solve_all = [], model.solve_all

    def counted(problem, *rest):
        fitted.append((problem.family.distribution.name, problem.matrix.width))
        return solve_all(problem, *rest)

    monkeypatch.setattr(model, "solve_all", counted)
    auto(sr.nested("count ~ spray"), dataset("datasets", "InsectSprays"))
    assert len(fitted) == len(set(fitted))
    assert not any(name.startswith("zi_") for name, _ in fitted)


@pytest.mark.parametrize("inflation", [0, 0.3])
@pytest.mark.parametrize("terms", ["g", "g + x", "g + offset(x)"])
def test_the_bound_on_inflation_changes_no_family(terms, inflation, monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"g": list("abcd") * 25, "x": rng.randint(2, size=100)})
    data["y"] = rng.poisson(np.exp(0.7 + data["x"])) * (rng.rand(100) > inflation)
    bounded = auto(f"y ~ {terms}", data).table
    monkeypatch.setattr(plausible, "_deviance_of_zeros", lambda _: np.inf)
    pd.testing.assert_frame_equal(bounded, auto(f"y ~ {terms}", data).table)
