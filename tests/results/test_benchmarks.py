"""Outside models, against scikit-learn's own cross-validation and plain loops."""

import json
import pickle
import subprocess
import sys
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import xlogy
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import (
    GridSearchCV,
    PredefinedSplit,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import selreport as sr
from selreport.results import choice
from tests.support import codes, message

N = 120
SPLIT = PredefinedSplit(np.arange(N) % 4)


def make(seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.normal(size=N), "z": random.normal(size=N)})
    data["g"] = random.choice(list("abc"), N)
    data["years"], data["w"] = random.uniform(0.5, 3, N), random.integers(1, 4, N)
    data["y"] = 1 + data.x + random.normal(size=N)
    data["tariff"] = data.years * np.exp(0.4 * data.x)
    data["claims"] = random.poisson(data.tariff * random.gamma(2, 0.5, N))
    data["cost"] = np.exp(0.5 * data.y)
    data["won"] = random.binomial(data.w, 1 / (1 + np.exp(-data.x)))
    data["sick"] = np.where(data.y > 1, "yes", "no")
    return data.assign(fold=np.arange(N) % 4, firm=np.arange(N) % 24)


DATA, TEST = make(), make(1)


def run(candidates, benchmarks, data=DATA, **options):
    options = {"cv": "fold", "bootstrap": 0, "rule": "aic"} | options
    return sr.compare(candidates, data, benchmarks=benchmarks, **options)


def poisson_deviance(y, mu):
    return 2 * (xlogy(y, y / mu) - y + mu)


def se(values):
    return np.std(values, ddof=1) / np.sqrt(len(values))


def logistic():
    return LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)


def poisson():
    return PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)


def encoded(last):
    encoder = OneHotEncoder(drop="first", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, ["g"]), remainder="passthrough"), last)


class Spy:
    """Predicts its training mean, and keeps what it is given."""

    seen: ClassVar[list] = []

    def fit(self, X, y):
        self.seen.append(X)
        self.mean = y.mean()

    def predict(self, X):
        return np.full(len(X), self.mean)


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


@pytest.mark.parametrize(
    ("formula", "estimator", "options"),
    [
        ("y ~ x + z", LinearRegression(), {"cv": 10}),
        ("y ~ x + z", LinearRegression(), {"cv": 15, "groups": "firm"}),
        ("y ~ x", LinearRegression(), {"cv": TimeSeriesSplit(3)}),
        ("y ~ x", LinearRegression(), {"cv": RepeatedKFold(n_splits=3, n_repeats=2)}),
        ("y ~ x + g", encoded(LinearRegression()), {"var_weights": "years", "loss": "mae"}),
        ("y ~ x", LinearRegression(), {"freq_weights": "w", "offset": "z", "cv": 5}),
        ("y ~ x", GridSearchCV(LinearRegression(), {"copy_X": [True]}, cv=2), {"var_weights": "w"}),
        ("log(cost) ~ x", LinearRegression(), {}),
        ("claims ~ x + g", encoded(poisson()), {"family": "poisson", "exposure": "years"}),
        ("claims ~ x + offset(log(years))", poisson(), {"family": "poisson", "freq_weights": "w"}),
        ("sick ~ z", logistic(), {"family": "binomial", "cv": 5}),
        ("I(sick == 'no') ~ z", logistic(), {"family": "binomial", "loss": "brier"}),
        ("cbind(won, w - won) ~ x", logistic(), {"family": "binomial"}),
    ],
)
def test_the_same_model_from_outside_has_the_candidates_loss(formula, estimator, options):
    comparison = run(formula, {"same": estimator}, **options)
    row, new = comparison.benchmarks.loc["same"], comparison.evaluate(TEST)
    assert_allclose(row["loss"], comparison.table["cv"].iloc[0], rtol=1e-6)
    assert_allclose(row[["loss_diff", "loss_diff_se"]].astype(float), 0, atol=1e-6)
    assert row["refitted"]
    assert_allclose(new.loc["same"], new.iloc[0], atol=1e-6)


def test_a_nearest_neighbour_gains_nothing_from_held_out_rows():
    near = KNeighborsRegressor(1)
    comparison = run(["y ~ x", "y ~ z"], {"near": near})
    theirs = (DATA.y - cross_val_predict(near, DATA[["x", "z"]], DATA.y, cv=SPLIT)) ** 2
    ours = (DATA.y - cross_val_predict(LinearRegression(), DATA[["x"]], DATA.y, cv=SPLIT)) ** 2
    expected = [theirs.mean(), se(theirs), (theirs - ours).mean(), se(theirs - ours)]
    assert_allclose(comparison.benchmarks.iloc[0, :4].astype(float), expected)
    assert not hasattr(near, "n_features_in_")
    pd.testing.assert_frame_equal(comparison.table, run(["y ~ x", "y ~ z"], None).table)


@pytest.mark.parametrize("cv", ["loo", None])
def test_an_estimator_is_refitted_ten_times_on_whole_groups(cv, seen):
    def scores(cv):
        return run("y ~ firm", {"mean": Spy()}, cv=cv, groups="firm").benchmarks

    found = scores(cv)
    assert len(seen) == 10
    assert all((X["firm"].value_counts() == 5).all() for X in seen)
    pd.testing.assert_frame_equal(found, scores(10))


def test_an_estimator_sees_the_raw_predictors_with_every_category(seen):
    data = DATA.assign(g=np.where(DATA.index == 0, "rare", DATA.g))
    run(["claims ~ poly(x, 2) + offset(log(years))", "claims ~ g"], {"s": Spy()}, data)
    assert {tuple(X) for X in seen} == {("x", "g")}
    assert {tuple(X["g"].cat.categories) for X in seen} == {("a", "b", "c", "rare")}


@pytest.mark.parametrize("cv", ["loo", "fold"])
def test_a_fixed_prediction_is_paired_on_the_comparisons_folds(cv):
    data = DATA.assign(fold=DATA.firm % 4)
    options = {"family": "poisson", "exposure": "years", "cv": cv}
    for groups in (None, "firm"):
        comparison = run("claims ~ x", {"now": "tariff"}, data, groups=groups, **options)
        theirs = poisson_deviance(DATA.claims, DATA.tariff)
        gap = theirs - poisson_deviance(DATA.claims, comparison.cv_predictions())
        units = DATA.firm if groups else DATA.index
        errors = [se(each.groupby(units).mean()) for each in (theirs, gap)]
        expected = [theirs.mean(), errors[0], gap.mean(), errors[1], 0]
        assert_allclose(comparison.benchmarks.iloc[0].astype(float), expected, rtol=1e-5)
    assert "flattered" in message(comparison, "fixed_prediction")
    assert "benchmark_rate" not in codes(comparison)


def test_frequencies_give_the_standard_errors_of_stacked_rows():
    stacked = DATA.loc[DATA.index.repeat(DATA.w)].reset_index(drop=True)
    weighted = run("y ~ x", {"now": "x"}, cv="loo", freq_weights="w")
    expected = run("y ~ x", {"now": "x"}, stacked, cv="loo")
    pd.testing.assert_frame_equal(weighted.benchmarks, expected.benchmarks)


def test_an_offset_that_cannot_be_undone_is_a_column():
    comparison = run("sick ~ z + offset(x)", {"b": logistic()}, family="binomial")
    free = run("sick ~ z + x", None, family="binomial")
    assert_allclose(comparison.benchmarks["loss"], free.table["cv"], rtol=1e-6)
    assert_allclose(comparison.evaluate(TEST).at["b", "loss"], free.evaluate(TEST)["loss"], 1e-6)


def test_a_tweedie_is_scored_at_its_estimated_power():
    data = DATA.assign(paid=DATA.claims * DATA.cost)
    comparison = run("paid ~ x", {"now": "tariff"}, data, family="tweedie")
    expected = mean_tweedie_deviance(data.paid, data.tariff, power=comparison.best.shape)
    assert_allclose(comparison.benchmarks["loss"], expected)


def test_an_offset_alone_is_a_fixed_prediction_and_no_exposure():
    fixed = "claims ~ 0 + offset(log(tariff))"
    comparison = run([fixed, "claims ~ z"], {"glm": poisson()}, family="poisson")
    assert comparison.best.name == fixed
    assert "fixed_prediction" in codes(comparison, fixed)
    assert "fixed_prediction" not in codes(comparison, "claims ~ z")
    assert_allclose(comparison.benchmarks["loss"], comparison.table["cv"].iloc[1], rtol=1e-6)


def test_a_density_gives_way_to_the_chosen_familys_deviance():
    comparison = run("claims ~ x", {"now": "tariff"}, family="negbin")
    size = 1 / comparison.best.shape

    def deviance(y, mu):
        return 2 * (xlogy(y, y / mu) - (y + size) * np.log((y + size) / (mu + size)))

    for data, ours, row in (
        (DATA, comparison.cv_predictions(), comparison.benchmarks.loc["now"]),
        (TEST, comparison.best.predict(TEST), comparison.evaluate(TEST).loc["now"]),
    ):
        theirs = deviance(data.claims, data.tariff)
        assert_allclose(row["loss"], theirs.mean())
        assert_allclose(row["loss_diff"], (theirs - deviance(data.claims, ours)).mean(), rtol=1e-5)
    assert row["scored_by"] == "deviance"


@pytest.mark.parametrize(
    ("candidates", "family", "forward"),
    [("cost ~ x", "lognormal", np.log), (["sqrt(cost) ~ x", "cost ~ z"], "gaussian", np.sqrt)],
)
def test_a_mean_is_taken_back_to_a_transformed_scale(candidates, family, forward):
    means = run(candidates, None, family=family).best.predict(DATA)
    comparison = run(candidates, {"own": means}, family=family)
    residuals = np.polyfit(DATA.x, forward(DATA.cost), 1, full=True)[1]
    assert_allclose(comparison.benchmarks["loss"], residuals / N, rtol=1e-5)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(15), GaussianNB()])
def test_trials_and_frequencies_are_stacked_rows(estimator):
    rows = DATA.loc[DATA.index.repeat(DATA.w)]
    rows = rows.assign(event=rows.groupby(level=0).cumcount() < rows.won).reset_index(drop=True)
    split = PredefinedSplit(rows.fold)
    p = cross_val_predict(estimator, rows[["x"]], rows.event, cv=split, method="predict_proba")
    expected = np.mean((rows.event - p[:, 1]) ** 2)
    options = {"family": "binomial", "loss": "brier"}
    comparison = run("cbind(won, w - won) ~ x", {"b": estimator}, **options)
    assert_allclose(comparison.benchmarks["loss"], expected, rtol=1e-6)
    assert "benchmark_unweighted" not in codes(comparison)


def test_an_estimator_without_weights_learns_the_rate():
    near = KNeighborsRegressor(30)
    comparison = run("claims ~ x", {"near": near}, family="poisson", exposure="years")
    rates = cross_val_predict(near, DATA[["x"]], DATA.claims / DATA.years, cv=SPLIT)
    expected = poisson_deviance(DATA.claims, rates * DATA.years).mean()
    assert_allclose(comparison.benchmarks["loss"], expected)
    assert "benchmark_unweighted" in codes(comparison)


def test_impossible_means_and_rates_are_pointed_out():
    outside = {"low": DATA.tariff - 1, "rate": DATA.tariff / DATA.years}
    comparison = run("claims ~ x", outside, family="poisson", exposure="years")
    assert comparison.benchmarks.at["low", "loss"] == np.inf
    ruled_out = (DATA.tariff < 1) & (DATA.claims > 0)
    assert f"in {ruled_out.sum()} rows" in message(comparison, "benchmark_outside")
    assert any(f.code == "benchmark_rate" and "'rate'" in f.message for f in comparison.findings)
    assert "has an infinite loss" in comparison.to_markdown()


def test_a_benchmarks_column_is_no_predictor_and_drops_no_row():
    data = DATA[["y", "x", "tariff"]].copy()
    data.loc[3, ["x", "tariff"]] = np.nan
    comparison = run("y ~ .", {"now": "tariff"}, data, cv=4)
    assert list(comparison.best.params.index) == ["Intercept", "x"]
    assert "left out of '.'" in message(comparison, "fixed_prediction")
    data.loc[5, "tariff"] = np.nan
    with pytest.raises(sr.SelreportError, match=r"'now'.*row 5"):
        run("y ~ .", {"now": "tariff"}, data, cv=4)
    with pytest.raises(sr.SelreportError, match=r"'now'.*row 5"):
        comparison.evaluate(data)


class Blank(Spy):
    def predict(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("formula", "what", "cause"),
    [
        ("y ~ x", "tarif", "tariff"),
        ("y ~ x", "g", "text"),
        ("y ~ x", [1, 2], "length 2"),
        ("y ~ x", None, "column's name"),
        ("y ~ x", LinearRegression, "instance"),
        ("y ~ x", Blank(), "NaN"),
        ("y ~ g", LinearRegression(), "OneHotEncoder"),
        ("y ~ 1", LinearRegression(), "have none"),
        ("y ~ x", GaussianNB(), "not binary"),
        ("sick ~ x", LinearSVC(dual=False), "predict_proba"),
    ],
)
def test_a_bad_benchmark_is_named(formula, what, cause):
    with pytest.raises(sr.SelreportError, match=f"(?s)'rival'.*{cause}"):
        run(formula, {"rival": what})


@pytest.mark.parametrize("benchmarks", [{"y ~ x": "z"}, ["z"], {1: "z"}, {" ": "z"}])
def test_names_are_distinct_text(benchmarks):
    with pytest.raises(sr.SelreportError, match="benchmark"):
        run("y ~ x", benchmarks)


def test_random_estimators_repeat_and_pickle():
    forest = make_pipeline(FunctionTransformer(lambda X: X), RandomForestRegressor(3))
    first, second = (run("y ~ x", {"forest": forest}) for _ in range(2))
    pd.testing.assert_frame_equal(first.benchmarks, second.benchmarks)
    expected = first.evaluate(TEST)
    for each in first, second:
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(each)).evaluate(TEST), expected)
    assert forest[-1].random_state is None


def test_new_rows_need_their_own_values():
    comparison = run("y ~ x", {"guess": DATA.x.to_numpy()})
    with pytest.raises(sr.SelreportError, match=r"benchmarks=\{'guess': \.\.\.\}"):
        comparison.evaluate(TEST)
    found = comparison.evaluate(TEST, benchmarks={"guess": TEST.x + 1})
    assert_allclose(found.at["guess", "loss"], np.mean((TEST.y - TEST.x - 1) ** 2))


def test_a_rerun_asks_for_them_by_name(tmp_path):
    again = {"line": LinearRegression(), "guess": DATA.x.to_numpy()}
    run("y ~ x", {"now": "tariff", **again}).to_json(path := tmp_path / "record.json")
    assert sr.reproduce(path, DATA, benchmarks=again).ok
    assert sr.reproduce(path, DATA, benchmarks={"now": "tariff", **again}).ok
    with pytest.raises(sr.SelreportError, match=r"\{'line': \.\.\., 'guess': \.\.\.\}"):
        sr.reproduce(path, DATA)
    other = sr.reproduce(path, DATA, benchmarks=again | {"line": DummyRegressor()})
    assert [each.subject for each in other.differences] == ["benchmarks.loss"]
    assert sr.reproduce(path, DATA.assign(tariff=1.0), benchmarks=again).data_changed
    assert sr.reproduce(path, DATA, benchmarks=again | {"guess": DATA.z.to_numpy()}).data_changed

    record = json.loads(path.read_text())
    kinds = {name: each["estimator"] for name, each in record["benchmarks"].items()}
    assert kinds == {"now": None, "line": "LinearRegression", "guess": None}
    assert record["versions"]["sklearn"] == sklearn.__version__
    del record["benchmarks"]["line"]
    path.write_text(json.dumps(record))
    with pytest.raises(sr.SelreportError, match="lacks the field 'line'"):
        sr.reproduce(path, DATA, benchmarks=again)


def test_every_view_warns_and_keeps_names_as_text():
    comparison = run("y ~ x", {"</script><b>{}|old": "x"})
    pages = comparison.to_html(), comparison._repr_html_()
    for text in (*pages, repr(comparison), str(comparison.summary()), comparison.to_markdown()):
        assert "flattered" in text
        assert "Chosen model" in text
    assert all("<b>{}" not in page and "&lt;b&gt;{}|old" in page for page in pages)


def test_scikit_learn_is_not_imported():
    script = """
import sys, selreport as sr
class Mean:
    def fit(self, X, y): self.mean = y.mean()
    def predict(self, X): return [self.mean] * len(X)
data = {"x": range(8), "y": [1, 3, 2, 5, 4, 7, 9, 8]}
sr.compare("y ~ x", data, cv=2, bootstrap=0, benchmarks={"mean": Mean(), "x": "x"})
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_winner_s_luck_is_not_held_against_a_benchmark():
    rng = np.random.RandomState(3)
    data = pd.DataFrame(rng.normal(size=(60, 6)), columns=list("abcdey"))
    data["y"] += 0.2 * data[list("abcde")].sum(axis=1)
    comparison = sr.compare(
        sr.subsets("y ~ ."), data, cv=5, rule="cv_min", benchmarks={"all": LinearRegression()}
    )
    row, nested = comparison.benchmarks.loc["all"], comparison.validate().cv
    assert nested > 1.02 * comparison.table["cv"].min()
    assert row["loss"] - row["loss_diff"] == pytest.approx(nested)


def test_a_classifier_that_is_certain_and_wrong_has_a_finite_loss():
    rng, tree = np.random.RandomState(0), {"tree": DecisionTreeClassifier()}
    data = pd.DataFrame({"x": rng.normal(size=100), "y": rng.randint(2, size=100)})
    loss = sr.compare("y ~ x", data, family="binomial", benchmarks=tree).benchmarks["loss"].item()
    mistakes = 100 * loss / (-2 * np.log(1e-5))
    assert 30 < mistakes < 70 and mistakes == pytest.approx(round(mistakes), abs=1e-3)


def test_a_family_without_a_deviance_is_paired_by_squared_error_on_all_its_parts_columns():
    name = "claims ~ x | z"
    comparison = run(name, {"line": LinearRegression()}, family="hurdle_poisson")
    line = cross_val_predict(LinearRegression(), DATA[["x", "z"]], DATA.claims, cv=SPLIT)
    loss, own = (np.mean((DATA.claims - x) ** 2) for x in (line, comparison.cv_predictions()))
    assert_allclose(
        comparison.benchmarks.loc["line", ["loss", "loss_diff"]].to_list(), [loss, loss - own]
    )
    assert list(comparison.evaluate(TEST)["scored_by"]) == ["nll", "mse"]
    assert "squared error" in comparison.to_markdown(test=TEST)


def test_a_mean_that_a_transform_does_not_reach_has_an_infinite_loss():
    guess = DATA["tariff"].mask(DATA.index == 3, -1.0)
    comparison = run(
        "cost ~ x", {"guess": guess}, family=["lognormal", "inverse_gaussian(identity)"]
    )
    assert comparison.best.family == "lognormal(log)"
    assert comparison.benchmarks.loc["guess", "loss"] == np.inf
    assert "infinite loss in 1 row" in message(comparison, "benchmark_outside")


@pytest.mark.parametrize("loss", [None, "brier", "zero_one"])
def test_a_response_of_several_categories_is_refused(loss):
    with pytest.raises(sr.SelreportError, match="g is a category with 3 levels"):
        run("g ~ x", {"now": "tariff"}, family="multinomial", loss=loss)


def test_a_choice_with_neither_a_mean_nor_a_deviance_is_refused():
    data = DATA.assign(cost=np.exp(3 * DATA["y"]))
    with pytest.raises(sr.SelreportError, match="neither a mean nor a deviance"):
        run(["cost ~ x", "log(cost) ~ x"], {"now": "tariff"}, data, family="student_t")


@pytest.mark.parametrize("cv", ["auto", 5])
def test_validation_reuses_the_choices_that_were_made_for_the_benchmarks(cv, monkeypatch):
    calls, choose = [], choice.choose
    monkeypatch.setattr(choice, "choose", lambda *given: calls.append(1) or choose(*given))
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(80), "z": rng.randn(80), "y": rng.rand(80) < 0.4})
    call = partial(sr.compare, ["y ~ x", "y ~ z"], data, family="binomial", cv=cv, bootstrap=0)
    shared = call(benchmarks={"flat": np.full(80, 0.4)}).validate()
    assert len(calls) == 1
    alone = call().validate()
    assert (shared.cv, shared.interval) == (alone.cv, alone.interval)
    pd.testing.assert_series_equal(shared.frequencies, alone.frequencies)


def test_a_fitted_model_is_asked_for_its_predictions():
    incumbent = sr.compare("z ~ x", make(), cv=None, bootstrap=0).best
    with pytest.raises(sr.ArgumentError, match=r"'old' is a fitted model \(Fit\).*predict\(data"):
        sr.compare("z ~ 1", make(), benchmarks={"old": incumbent})
