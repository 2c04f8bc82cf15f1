"""Leave-one-out from the full fit, against a refit for every row."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, simulated

import selreport as sr
from selreport.families import parse_family
from selreport.solver import cell_cubes, expansion, leave_one_out, storage
from selreport.solver.sparse import SparseMatrix

FORMULA = "y ~ x + z + g"
CANDIDATES = ["y ~ x", FORMULA]
SETTINGS = {"bootstrap": 0, "rule": "cv_min"}


def assert_equals_refits(candidates, data, **options):
    """Compare with one fold label for each row, which takes true refits; return the comparison."""
    quick, slow = (
        sr.compare(candidates, data, cv=cv, **SETTINGS, **options)
        for cv in ("loo", np.arange(len(data)))
    )
    assert_same_table(quick, slow)
    for name in quick.table.index[:3]:
        np.testing.assert_allclose(quick.cv_predictions(name), slow.cv_predictions(name), rtol=1e-6)
    refit_codes = "separation", "unseen_level", "undetermined", "outside_domain", "not_converged"
    found = [sorted(f.message for f in x.findings if f.code in refit_codes) for x in (quick, slow)]
    assert found[0] == found[1]
    return quick


def assert_same_table(quick, slow):
    expected = slow.table.loc[quick.table.index]
    assert expected["cv"].notna().all()
    for column in "cv", "cv_se", "cv_diff", "cv_diff_se":
        atol = 1e-7 * expected["cv"].abs().min()
        np.testing.assert_allclose(quick.table[column], expected[column], 0, atol, err_msg=column)


def refits(comparison):
    """Return the true refits of the last procedure's members, and its forecast of their cost."""
    procedure = comparison.results.plan.procedures[-1]
    with np.errstate(all="ignore"):
        made = sum(np.count_nonzero(~each.holds) for each in procedure.leave_one_out())
    return made, procedure.leave_one_out_refits()


def overdispersed(family, n, seed):
    fixed = {"negbin": "negbin(alpha=0.3)", "tweedie": "tweedie(power=1.5)"}
    data = simulated(fixed.get(family, family), n, seed)
    if family == "tweedie":
        rng = np.random.RandomState(seed)
        data["y"] = [rng.gamma(1, 1, k).sum() for k in rng.poisson(2 + data["x"])]
    return data


@pytest.mark.parametrize("family", ["binomial(probit)", "poisson", "gamma(log)"])
def test_predictions_equal_a_statsmodels_loop(family):
    data = simulated(family, 40)
    y, design = data["y"].to_numpy(), np.asarray(patsy.dmatrix("x + z + g", data))
    expected = []
    for row in range(len(y)):
        others = np.arange(len(y)) != row
        glm = sm.GLM(y[others], design[others], family=parse_family(family).to_statsmodels())
        expected.append(glm.fit(tol=1e-12, tol_criterion="params").predict(design[row]).item())
    comparison = sr.compare(FORMULA, data, family=family, cv="loo", **SETTINGS)
    np.testing.assert_allclose(comparison.cv_predictions(), expected, rtol=1e-6)
    assert refits(comparison)[0] == 0


@pytest.mark.parametrize("family", [*FAMILIES, "negbin", "tweedie", "lognormal"])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), n=st.sampled_from([40, 250]))
def test_every_family_equals_refits(family, seed, n):
    data = overdispersed("gamma" if family == "lognormal" else family, n, seed)
    assert_equals_refits(CANDIDATES, data, family=family, loss="nll")


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "negbin"])
def test_the_series_alone_serves_large_data(family):
    comparison = assert_equals_refits(FORMULA, overdispersed(family, 800, 0), family=family)
    made, forecast = refits(comparison)
    assert made == 0
    assert forecast < 5


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian(log)", "tweedie"])
def test_weights_and_offsets(family):
    data, rng = overdispersed(family, 120, 1), np.random.RandomState(0)
    data = data.assign(w=rng.uniform(0.3, 3, 120), o=rng.uniform(0, 0.2, 120))
    assert_equals_refits(CANDIDATES, data, family=family, var_weights="w", offset="o", loss="nll")


def test_trials():
    data, rng = simulated("binomial", 60), np.random.RandomState(0)
    trials = rng.randint(1, 30, 60)
    events = rng.binomial(trials, 0.4 + 0.2 * data["x"])
    data = data.assign(y=events / trials, trials=trials)
    assert_equals_refits(CANDIDATES, data, family="binomial", var_weights="trials")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma", "negbin"])
def test_a_frequency_weight_loses_one_copy(family):
    data = overdispersed(family, 50, 2).assign(f=np.resize([1, 2, 5], 50))
    copies, options = data.loc[data.index.repeat(data["f"])], {"family": family, "loss": "nll"}
    quick = sr.compare(CANDIDATES, data, cv="loo", freq_weights="f", **SETTINGS, **options)
    labels = np.arange(len(copies))
    slow = sr.compare(CANDIDATES, copies.reset_index(), cv=labels, **SETTINGS, **options)
    assert_same_table(quick, slow)


def test_alpha_at_and_near_zero():
    shapes = []
    for seed in range(6):
        data = simulated("poisson", 80, seed)
        comparison = assert_equals_refits(FORMULA, data, family="negbin")
        shapes.append(comparison.results.plan.procedures[0].full.shape.item())
    assert min(shapes) == 0 < max(shapes)


def rare_levels(family, n):
    """Return data with a level of one row, one with no events and one with a single event."""
    data = overdispersed(family, n, 3)
    data.loc[:12, "g"] = ["lone"] + ["none"] * 6 + ["one"] * 6
    data.loc[1:12, "y"] = [0] * 11 + [1]
    return data


@pytest.mark.parametrize("family", ["binomial", "binomial(probit)", "poisson", "negbin", "tweedie"])
def test_a_level_with_no_events_costs_few_refits(family):
    comparison = assert_equals_refits(FORMULA, rare_levels(family, 150), family=family)
    assert 2 <= refits(comparison)[0] <= 8


@pytest.mark.parametrize("family", ["binomial", "binomial(cloglog)", "poisson", "quasipoisson"])
@pytest.mark.parametrize("terms", ["x + site", "x + site + g", "x:site"])
def test_a_levels_only_event_needs_no_refit(family, terms):
    data = simulated(family, 160).assign(site=pd.Categorical(np.arange(160) // 8))
    data.loc[:47, "y"] = np.resize([1, 0, 0, 0, 0, 0, 0, 0], 48)
    data.loc[48:55, "y"] = [0, 1, 1, 1, 1, 1, 1, 1]
    comparison = assert_equals_refits(f"y ~ {terms}", data, family=family)
    assert terms == "x:site" or refits(comparison)[0] < 4


@pytest.mark.parametrize("family", ["gaussian", "binomial", "negbin"])
def test_each_subset_is_refitted_for_its_own_rows(family, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_CELLS", 300)  # three members at a time
    comparison = assert_equals_refits(sr.subsets(FORMULA), rare_levels(family, 100), family=family)
    assert 4 <= refits(comparison)[0] <= 32  # four of the eight subsets have the factor


def test_sparse_storage(monkeypatch):
    monkeypatch.setattr(storage, "_SPARSE_FROM", 0)
    data = simulated("poisson", 150)
    data["g"] = pd.Categorical(np.random.RandomState(0).geometric(0.1, 150))
    data.loc[data["g"] == 9, "y"] = 0
    comparison = assert_equals_refits("y ~ x + g", data, family="poisson")
    assert isinstance(comparison.results.plan.procedures[0].problem.matrix, SparseMatrix)
    assert refits(comparison)[0] < 30


def uneven_levels(family, n, levels):
    data = overdispersed(family, n, 5)
    shares = 1 / np.arange(1, levels + 1)
    codes = np.random.RandomState(0).choice(levels, n, p=shares / shares.sum())
    return data.assign(site=pd.Categorical(codes))


@pytest.mark.parametrize("family", ["binomial", "poisson", "poisson(sqrt)", "gamma", "negbin"])
def test_a_large_factor_equals_refits_with_few_passes_over_the_rows(family):
    data = uneven_levels(family, 8000, 80).assign(f=np.resize([1, 1, 2], 8000))
    data.loc[data["site"] == 70, "y"] *= family in ("gamma", "poisson(sqrt)")
    options = {"family": family, "freq_weights": "f", "cv": 2, **SETTINGS}
    procedure = sr.compare("y ~ x + site + z", data, **options).results.plan.procedures[0]
    assert procedure.leave_one_out_refits() < 15
    rows = np.r_[np.flatnonzero(data["site"] == 79)[:20], np.argsort(data["z"])[-10:]]
    with np.errstate(all="ignore"):
        (quick,) = procedure.leave_one_out()
        refitted = procedure.fit(data["f"].to_numpy() - 1.0 * (np.arange(8000) == rows[:, None]))
        ours, exact = ([x.eta, x.log_density()] for x in (quick.predictive, refitted.predict(rows)))
    assert quick.holds[0, rows].all()
    np.testing.assert_allclose(np.array(ours)[:, 0, rows], np.diagonal(exact, 0, 1, 2), 0, 1e-6)


@pytest.mark.parametrize("family", ["binomial", "binomial(cloglog)"])
def test_each_row_is_solved_by_the_factor_that_suits_it(family):
    data = uneven_levels(family, 8000, 30)
    shares = 1 / np.arange(1, 29) ** 1.5
    codes = np.random.RandomState(1).choice(28, 8000, p=shares / shares.sum())
    data["kind"] = pd.Categorical(codes)
    comparison = sr.compare("y ~ x + site + kind", data, family=family, cv=2, **SETTINGS)
    procedure = comparison.results.plan.procedures[0]
    rows = np.r_[np.flatnonzero(codes == 27), np.argsort(codes + data["site"].cat.codes)[-20:]]
    with np.errstate(all="ignore"):
        (quick,) = procedure.leave_one_out()
        exact = procedure.fit(1.0 - (np.arange(8000) == rows[:, None])).predict(rows).eta
        factors = procedure._all_without_each_row()._expansion._by_level.factor
    assert len(np.unique(factors[factors >= 0])) == 2
    assert quick.holds[0, rows].all()
    np.testing.assert_allclose(quick.predictive.eta[0, rows], exact.diagonal(), 0, 1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_rows_in_two_small_levels_equal_refits_with_few_passes_over_the_rows(family):
    n, rng = 8000, np.random.RandomState(0)
    data = overdispersed(family, n, 5).assign(f=np.resize([1, 1, 2], n))
    data = data.assign(site=rng.randint(70, size=n), kind=rng.randint(60, size=n))
    formula, options = "y ~ x + factor(site) + factor(kind)", {"freq_weights": "f", "cv": 2}
    comparison = sr.compare(formula, data, family=family, **options, **SETTINGS)
    procedure = comparison.results.plan.procedures[0]
    assert procedure.leave_one_out_refits() < 15
    with np.errstate(all="ignore"):
        (quick,) = procedure.leave_one_out()
        fitted = procedure.full.predict(np.arange(n)).eta
        rows = np.r_[:10, np.abs(quick.predictive.eta - fitted)[0].argsort()[-300::10]]
        refitted = procedure.fit(data["f"].to_numpy() - 1.0 * (np.arange(n) == rows[:, None]))
        ours, exact = ([x.eta, x.log_density()] for x in (quick.predictive, refitted.predict(rows)))
    assert quick.holds.all()
    np.testing.assert_allclose(np.array(ours)[:, 0, rows], np.diagonal(exact, 0, 1, 2), 0, 1e-6)


@pytest.mark.parametrize(
    ("family", "loss", "levels"),
    [("binomial", "deviance", 12), ("poisson", "mse", 25), ("negbin", "nll", 12)],
)
def test_on_many_rows_the_table_is_within_a_records_tolerance(family, loss, levels, monkeypatch):
    data = uneven_levels(family, 10_000, levels)
    data["kind"] = pd.Categorical(np.random.RandomState(1).randint(20, size=10_000))
    options = {"family": family, "loss": loss, "cv": "loo", **SETTINGS}
    candidates = ["y ~ x + z + site", "y ~ x + z + site + kind"]
    quick = sr.compare(candidates, data, **options)
    means = quick.cv_predictions(candidates[1])
    monkeypatch.setattr(expansion, "_MANY_ROWS", np.inf)  # which the other tests hold to refits
    exact = sr.compare(candidates, data, **options)
    columns = ["cv", "cv_se", "cv_diff", "cv_diff_se"]
    atol = 4e-7 * exact.table["cv"].min()
    np.testing.assert_allclose(quick.table[columns], exact.table[columns], 0, atol)
    assert 0 < np.abs(means / exact.cv_predictions(candidates[1]) - 1).max() < 1e-4


def few_events(family, n, predictors, levels=0):
    """Return skewed predictors, or an indicator in their place, and perhaps two factors."""
    rng = np.random.RandomState(0)
    x = np.exp(rng.randn(n, predictors) / 3) * (known := rng.rand(n, 1) > 0.03)
    data = pd.DataFrame(x).add_prefix("x").assign(known=known[:, 0])
    if levels:
        data = data.assign(**{name: pd.Categorical(rng.randint(levels, size=n)) for name in "ab"})
    mean = np.exp(np.minimum(x[:, 0], 2) / 2 - 3)
    return data.assign(y=rng.poisson(mean) if family == "poisson" else 1 * (rng.rand(n) < mean))


@pytest.mark.parametrize(
    ("family", "predictors", "levels"),
    [("binomial", 25, 0), ("poisson", 8, 16), ("binomial", 3, 25)],
)
def test_few_events_for_each_coefficient_need_few_steps(family, predictors, levels, monkeypatch):
    n, stepped, steps = 10_000, [], expansion.Expansion._steps

    def counted(self, fit, row, *others):
        stepped.extend(row)
        return steps(self, fit, row, *others)

    monkeypatch.setattr(expansion.Expansion, "_steps", counted)
    data = few_events(family, n, predictors, levels)
    comparison = sr.compare("y ~ .", data, family=family, cv=None, bootstrap=0)
    procedure, events = comparison.results.plan.procedures[0], np.flatnonzero(data["y"])
    rows = events[::20]
    with np.errstate(all="ignore"):
        (quick,) = procedure.leave_one_out()
        exact = procedure.fit(1.0 - (np.arange(n) == rows[:, None])).predict(rows).log_density()
        ours = quick.predictive.log_density()[0]
    assert quick.holds.all()
    assert len(stepped) < 50
    assert np.abs(ours[rows] - exact.diagonal()).mean() * len(events) < 4e-7 * -ours.sum()


def test_sparse_tensors_equal_dense_ones(monkeypatch):
    monkeypatch.setattr(storage, "_SPARSE_FROM", 0)
    data, rng = uneven_levels("poisson", 400, 20), np.random.RandomState(0)
    comparison = sr.compare("y ~ x + z + site + g", data, family="poisson", cv=2, **SETTINGS)
    matrix = comparison.results.plan.procedures[0].problem.matrix
    z, weights = matrix.predictor(np.eye(matrix.width)), rng.randn(400)
    tensor = np.einsum("an,bn,cn->abc", z * weights, z, z)
    np.testing.assert_allclose(matrix.cubic_gram(weights), tensor, atol=1e-9)
    np.testing.assert_allclose(matrix.cubic(tensor), weights @ (z.T @ z) ** 3, rtol=1e-9)


@pytest.mark.parametrize(
    "terms", ["x + site + g", "x:site + kind + g + half", "site * half + kind"]
)
def test_cubes_by_cells_equal_the_sum_over_all_pairs_of_rows(terms, monkeypatch):
    monkeypatch.setattr(storage, "_SPARSE_FROM", 0)
    monkeypatch.setattr(storage, "_SAFE_GAIN", 0.01)
    monkeypatch.setattr(cell_cubes, "_WHOLE_UP_TO", 0)
    data, rng = uneven_levels("poisson", 400, 20), np.random.RandomState(0)
    data = data.assign(kind=rng.choice(list("abcde"), 400), half=rng.choice(list("ab"), 400))
    comparison = sr.compare(f"y ~ z + {terms}", data, family="poisson", cv=None, bootstrap=0)
    matrix = comparison.results.plan.procedures[0].problem.matrix
    z, weights = matrix.predictor(np.eye(matrix.width)), rng.randn(400)
    inverse = np.linalg.inv(z @ z.T)
    expected = weights @ (z.T @ inverse @ z) ** 3
    np.testing.assert_allclose(cell_cubes.cubes(matrix, inverse, weights), expected, 1e-7, 1e-12)


@pytest.mark.parametrize("family", ["binomial(probit)", "gamma(identity)", "negbin"])
def test_third_terms_by_pairs_of_rows_equal_refits(family, monkeypatch):
    monkeypatch.setattr(expansion, "pairs_cost", lambda *given: -np.inf)
    assert_equals_refits(sr.subsets(FORMULA), overdispersed(family, 200, 0), family=family)


@pytest.mark.parametrize("family", ["binomial(probit)", "poisson", "gamma(identity)"])
@pytest.mark.parametrize("has_series", [False, True])
def test_levels_are_solved_apart_only_where_they_are_free(family, has_series, monkeypatch):
    monkeypatch.setattr(expansion, "by_level_cost", lambda *given: -1e9 * (given[-1] == has_series))
    candidates = [sr.subsets("y ~ x + site"), "y ~ x:site", "y ~ 0 + site"]
    assert_equals_refits(candidates, uneven_levels(family, 300, 6), family=family, loss="nll")


@pytest.mark.parametrize("overlap", [0, 1, 2])
def test_separation_with_and_without_a_row(overlap):
    data = simulated("binomial", 40)
    data["y"] = 1 * (data["x"] > 0)
    data.loc[: overlap - 1, "y"] = 1 - data["y"]
    assert_equals_refits(CANDIDATES, data, family="binomial")


def test_a_maximum_on_the_edge():
    data = simulated("poisson", 60)
    data["y"] = np.random.RandomState(0).poisson(np.maximum(3 * data["x"] + 1, 0))
    assert_equals_refits(CANDIDATES, data, family="poisson(identity)", loss="mse")


@pytest.mark.parametrize("family", ["binomial(log)", "binomial(identity)", "poisson(identity)"])
@pytest.mark.parametrize("seed", range(2))
def test_rows_that_bind_on_an_edge_leave_few_refits(family, seed):
    data, rng = simulated("poisson", 200, seed), np.random.RandomState(seed)
    risk = np.clip(0.5 + data["x"], 0, 1) if "identity" in family else np.exp(2 * data["x"] - 0.5)
    data["y"] = rng.poisson(4 * risk) if "poisson" in family else 1 * (rng.rand(200) < risk)
    comparison = assert_equals_refits(CANDIDATES, data, family=family, loss="mse")
    assert "boundary" in {finding.code for finding in comparison.findings}
    assert refits(comparison)[0] < 100


@pytest.mark.parametrize("family", ["poisson", "gamma", "negbin", "inverse_gaussian(log)"])
@pytest.mark.parametrize("column", ["x", "y"])
def test_an_outlier(family, column):
    data = overdispersed(family, 200, 4)
    data.loc[0, column] = 15 if column == "x" else 300
    assert_equals_refits(CANDIDATES, data, family=family, loss="nll")


@pytest.mark.parametrize("family", ["gamma", "tweedie(identity, power=1.5)"])
def test_an_exact_fit_or_a_steep_edge_is_forecast(family):
    data = simulated("poisson", 60)
    data["y"] = np.exp(data["x"]) if family == "gamma" else np.rint(np.maximum(5 * data["x"], 0))
    comparison = sr.compare("y ~ x", data, family=family, cv=3, loss="mse", **SETTINGS)
    assert refits(comparison) == (60, 60 if family == "gamma" else 1200)  # on an edge each is slow


def test_a_path_forecasts_a_refit_for_every_row():
    comparison = sr.compare(sr.lasso("y ~ x + z"), simulated("gaussian", 30), cv=3, **SETTINGS)
    procedure = comparison.results.plan.procedures[0]
    assert procedure.leave_one_out_refits() == 30
