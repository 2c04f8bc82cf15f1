"""Losses, cross-validation and the bootstrap against plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit
from support import assert_same_numbers, codes, dataset, message, simulated, small

import selreport as sr
from selreport.solver import merging

PLAIN = {
    "mse": lambda y, mu: (y - mu) ** 2,
    "brier": lambda y, mu: (y - mu) ** 2,
    "mae": lambda y, mu: abs(y - mu),
    "zero_one": lambda y, mu: 1.0 * ((mu > 0.5) != y),
}


def plain_loss(name, fit):
    if name in PLAIN:
        return PLAIN[name]
    density = {
        "binomial": stats.bernoulli.logpmf,
        "poisson": stats.poisson.logpmf,
        "gamma": lambda y, mu: stats.gamma.logpdf(y, 1 / fit.dispersion, scale=mu * fit.dispersion),
        "negbin": lambda y, mu: stats.nbinom.logpmf(y, 1 / fit.shape, 1 / (1 + fit.shape * mu)),
    }[fit.family.split("(")[0]]
    if name == "nll":
        return lambda y, mu: -density(y, mu)
    return lambda y, mu: 2 * fit.dispersion * (density(y, y) - density(y, mu))


@pytest.mark.parametrize(
    ("family", "loss", "exposed"),
    [
        *(("binomial", loss, False) for loss in ("nll", "deviance", *PLAIN)),
        *(
            (family, loss, exposed)
            for family in ("poisson", "gamma", "negbin(alpha=0.3)")
            for loss in ("nll", "deviance", "mse", "mae")
            for exposed in (False, True)
        ),
    ],
)
def test_the_no_information_error_is_the_mean_over_all_pairs(family, loss, exposed):
    data = simulated(family).assign(e=lambda d: np.exp(d["z"] * exposed))
    options = {"exposure": "e"} if exposed else {}
    comparison = sr.compare("y ~ x + g", data, family=family, loss=loss, bootstrap=2, **options)
    y, e = data[["y"]].to_numpy(), data[["e"]].to_numpy()
    losses = plain_loss(loss, comparison.best)(
        y, e * (comparison.best.fittedvalues / data["e"]).to_numpy()
    )
    assert comparison.table["no_info_err"].item() == pytest.approx(losses.mean(), rel=1e-9)
    assert comparison.table["train_err"].item() == pytest.approx(losses.diagonal().mean(), rel=1e-9)


def test_a_loss_of_the_users_equals_the_named_one():
    def absolute(y, mu):
        assert y.ndim == mu.ndim == 1
        return np.abs(y - mu)

    own, named = (sr.compare("y ~ x", simulated("gamma"), loss=loss) for loss in (absolute, "mae"))
    assert own.loss == "absolute"
    assert_same_numbers(own, named, 1e-10)
    own, named = (
        sr.compare("y ~ x", simulated("gamma", 3000), loss=f, bootstrap=2)
        for f in (absolute, "mae")
    )
    assert own.table["no_info_err"].item() == pytest.approx(
        named.table["no_info_err"].item(), rel=3e-3
    )


@pytest.mark.parametrize("loss", ["nll", "mse"])
def test_the_least_squares_shortcut_equals_refitting(loss):
    data = simulated("gaussian", 40).assign(w=lambda d: 2 + d["z"])
    data.loc[3, "g"] = "d"
    shortcut, refitted = (
        sr.compare("y ~ x + g", data, cv=cv, bootstrap=0, loss=loss, var_weights="w")
        for cv in ("loo", np.arange(40))
    )
    assert_same_numbers(shortcut, refitted, 1e-9)
    np.testing.assert_allclose(shortcut.cv_predictions(), refitted.cv_predictions())


def test_a_splitter_need_not_partition_the_rows():
    data, splitter = simulated("gaussian"), TimeSeriesSplit(4)
    comparison = sr.compare("y ~ x", data, cv=splitter)
    errors = [
        (
            data["y"][test]
            - np.polyval(np.polyfit(data["x"][train], data["y"][train], 1), data["x"][test])
        )
        ** 2
        for train, test in splitter.split(data)
    ]
    row = comparison.table.iloc[0]
    assert row["cv"] == pytest.approx(np.mean(errors))
    assert row["cv_se"] == pytest.approx(stats.sem(np.mean(errors, axis=1)))
    assert comparison.cv_predictions().isna().sum() == 30
    assert np.isnan(row["boot_loo"])
    assert "no_bootstrap" in codes(comparison)


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    data = simulated("gaussian")
    folds = list(RepeatedKFold(n_splits=5, n_repeats=1, random_state=0).split(data))
    assert_same_numbers(
        sr.compare("y ~ x", data, cv=folds), sr.compare("y ~ x", data, cv=folds * 4)
    )


def test_a_mean_outside_the_domain_is_infinite_and_never_picked():
    x = np.r_[np.linspace(0, 1, 39), 3]
    data = pd.DataFrame({"x": x, "y": np.r_[1 / (1.2 - x[:39]), 5] * np.resize([0.9, 1.1], 40)})
    comparison = sr.compare("y ~ x", data, family=["gamma(inverse)", "gamma"])
    row = comparison.table.iloc[0]
    assert row["cv"] == row["cv_se"] == row["boot_632plus"] == np.inf
    assert not row.isna().any()
    assert comparison.best.family == "gamma(log)"
    assert "outside_domain" in codes(comparison, row.name)


@pytest.mark.parametrize("loss", ["deviance", "nll"])
def test_an_event_that_is_predicted_past_the_edge_loses_nothing(loss):
    x = np.r_[np.linspace(0, 1, 199), 2]
    y = np.r_[np.random.RandomState(0).rand(199) < np.exp(1.5 * x[:-1] - 2), 1]
    options = {"family": "binomial(log)", "loss": loss, "cv": "loo", "bootstrap": 0}
    comparison = sr.compare("y ~ x", {"x": x, "y": y}, **options)
    p = comparison.cv_predictions().to_numpy()
    assert p[-1] > 1 > p[:-1].max()
    lost = -stats.bernoulli.logpmf(y, p.clip(max=1)).mean() * (2 if loss == "deviance" else 1)
    assert comparison.table["cv"].iloc[0] == pytest.approx(lost)
    assert "outside_domain" not in codes(comparison)


def test_a_zero_past_the_edge_of_a_square_root_is_scored_at_its_mean():
    x = np.linspace(0, 1, 50)
    data = {"x": x, "y": np.random.RandomState(0).poisson((1 + 2 * x) ** 2)}
    comparison = sr.compare("y ~ x", data, family="poisson(sqrt)", cv=None, bootstrap=0)
    new = pd.DataFrame({"x": [-2.0, -3.0], "y": 0})
    mean = np.polyval(comparison.best.params.to_numpy()[::-1], new["x"]) ** 2
    assert comparison.evaluate(new)["loss"].iloc[0] == pytest.approx(2 * mean.mean())


def test_a_failed_candidate_keeps_its_row_and_is_never_picked():
    comparison = sr.compare(["y ~ poly(x, 7)", "y ~ x"], small(), cv=4)
    assert comparison.table["aic"].isna().tolist() == [True, False]
    assert set(comparison.picks.values()) == {"y ~ x"}
    assert "failed" in codes(comparison, "y ~ poly(x, 7)")
    with pytest.raises(sr.FitError, match="as many coefficients"):
        comparison["y ~ poly(x, 7)"]
    with pytest.raises(sr.FitError, match="as many coefficients"):
        sr.compare("y ~ poly(x, 7)", small(), cv=4)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_is_not_misled_by_the_outlier_in_davis(seed):
    comparison = sr.compare(
        ["weight ~ 1", "weight ~ repwt"], dataset("carData", "Davis"), seed=seed
    )
    assert comparison.best.name == "weight ~ repwt"


def test_a_row_that_decides_the_pick_is_named():
    comparison = sr.compare(
        ["weight ~ 1", "weight ~ repwt"],
        dataset("carData", "Davis"),
        loss="nll",
        cv=10,
        rule="cv_1se_paired",
    )
    assert comparison.best.name == "weight ~ 1"
    assert "row 11 alone" in message(comparison, "decisive_row")


@pytest.mark.parametrize("seed", range(5))
def test_the_default_prefers_the_negative_binomial_on_overdispersed_counts(seed):
    data = simulated("negbin(alpha=0.3)", 500, seed)
    comparison = sr.compare("y ~ x", data, family=["poisson", "negbin"], bootstrap=0)
    assert (comparison.loss, comparison.best.family) == ("nll", "negbin(log)")


def test_an_exact_fit_picks_the_simplest_exact_model():
    data = simulated("gaussian").assign(y=lambda d: 1 + 2 * d["x"])
    comparison = sr.compare(["y ~ 1", "y ~ x + z + g", "y ~ x", "y ~ x + z"], data)
    assert {comparison.picks[rule] for rule in ("aic", "bic", "cv_min", "cv_1se_paired")} == {
        "y ~ x"
    }


@pytest.mark.parametrize("family", ["binomial", "negbin", "gaussian"])
def test_merging_identical_rows_changes_nothing(family, monkeypatch):
    data = simulated("binomial" if family == "binomial" else "negbin(alpha=0.3)", 3000)
    data["x"] = data["x"].round()
    candidates = ["y ~ 1", sr.subsets("y ~ x + g")]
    quick = sr.compare(candidates, data, family=family, loss="nll", bootstrap=20)
    assert all(procedure.merged for procedure in quick.results.plan.procedures)
    monkeypatch.setattr(merging, "_FEWEST_ROWS", 10**6)
    assert_same_numbers(
        quick, sr.compare(candidates, data, family=family, loss="nll", bootstrap=20)
    )
