"""A stepwise search skips the drops that a bound shows to be hopeless."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.procedures.searches.scores import Scorer


@pytest.mark.parametrize("direction, criterion", [("backward", "aicc"), ("both", "bic")])
@pytest.mark.parametrize(
    "family",
    ["binomial(log)", "negbin", "ordinal", "multinomial", "quasipoisson", "tweedie(power=1.5)"],
)
def test_it_ends_where_scoring_every_move_does(family, direction, criterion, monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(150, 6) + rng.randn(150, 1), columns=list("abcdef"))
    data["g"] = rng.choice(list("pqrs"), 150, p=[0.5, 0.3, 0.18, 0.02])
    y = rng.poisson(np.exp(0.3 * data["a"] - 0.2 * data["b"] - 0.5) * rng.gamma(2, 0.5, 150))
    data["y"] = np.minimum(y, 1) if "binomial" in family else y
    if family in ("ordinal", "multinomial"):
        data["y"] = np.minimum(y, 2)
    search = sr.stepwise("y ~ a * b + c + d + e + f + I(c + d) + g", direction, criterion)
    score, scored = Scorer.score, []
    monkeypatch.setattr(Scorer, "score", lambda *x: scored.append(len(x[1])) or score(*x))
    options = {"family": family, "cv": 3, "bootstrap": 8, "progress": False}
    pruned, few = sr.compare(search, data, **options), sum(scored)
    monkeypatch.setattr(Scorer, "has_floors", False)
    monkeypatch.setattr(Scorer, "least_rises", lambda *x: np.full(x[1].shape, np.nan))
    columns = ["df", "train_err", "cv", "boot_632"]
    every = sr.compare(search, data, **options).table[columns].to_numpy()
    assert pruned.table[columns].to_numpy() == pytest.approx(every)
    assert few < 0.9 * (sum(scored) - few)


@pytest.mark.parametrize("family", ["binomial(log)", "poisson(sqrt)"])
def test_on_an_edge_a_useless_wide_factor_goes_before_the_rest_are_fitted(family, monkeypatch):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(240, 6), columns=list("abcdef"))
    data = data.assign(g=pd.Categorical(np.arange(240) // 8), y=1 * (rng.rand(240) < 0.3))
    data["h"] = 1.0 * (np.arange(240) <= 16)  # which g determines in the fold that lacks row 16
    data.loc[:15, "y"] = 1
    score, scored = Scorer.score, []
    monkeypatch.setattr(Scorer, "score", lambda *x: scored.append(len(x[1])) or score(*x))
    given = sr.stepwise("y ~ .", criterion="bic"), data
    options = {"family": family, "cv": np.arange(240) % 4, "bootstrap": 0, "loss": "mse"}
    pruned, few = sr.compare(*given, **options), sum(scored)
    monkeypatch.setattr(Scorer, "least_rises", lambda *x: np.full(x[1].shape, np.nan))
    every = sr.compare(*given, **options)
    assert few < 0.8 * (sum(scored) - few)
    np.testing.assert_allclose(pruned.cv_predictions(), every.cv_predictions(), rtol=1e-7)
