"""New rows that an aliased fit does not determine."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import selreport as sr
from selreport.procedures.new_rows import rows_to_predict

SPELLINGS = ["a * b", "0 + a:b", "b * a", "C(a, Sum) * C(b, Poly)", "a + a:b"]


def compare(candidates, data, **options):
    return sr.compare(candidates, data, **{"cv": None, "bootstrap": 0} | options)


def cells(first=3, second=4, copies=3):
    data = pd.DataFrame(list(product(range(first), range(second))) * copies, columns=["a", "b"])
    noise = np.random.default_rng(0).normal(size=len(data))
    return data.astype(str).astype("category").assign(y=noise + 5 * (data.a * data.b % 3))


def undetermined(fit, data):
    return fit._estimate.aliases.undetermined(rows_to_predict(fit._estimate.model, data, {}))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 11), min_size=1, max_size=2), st.sampled_from(SPELLINGS))
def test_exactly_the_empty_cells_are_undetermined(empty, spelling):
    data = cells()
    missing = np.isin(data.index % 12, list(empty))
    train = data[~missing]
    fit = compare(f"y ~ {spelling}", train).best
    assert undetermined(fit, data).tolist() == missing.tolist()
    assert_allclose(fit.predict(train), train.groupby(["a", "b"]).y.transform("mean"))


@pytest.mark.parametrize("path", [sr.ridge, sr.lasso, sr.group_lasso])
@pytest.mark.parametrize("empty", [0, 5, 11])
def test_a_penalty_does_not_settle_the_terms_that_are_kept(path, empty, tmp_path):
    data = cells().assign(x=np.random.default_rng(1).normal(size=36))
    missing = data.index % 12 == empty
    train = data[~missing]
    comparison = compare(path("y ~ x + a * b", 1e-9, keep="a * b"), train)
    expected = compare("y ~ x + a * b", train).best.predict(data, unknown="nan")
    assert expected.isna().tolist() == missing.tolist()
    comparison.best.save(tmp_path / "model.json")
    for model in comparison.best, comparison.average("aic"), sr.load(tmp_path / "model.json"):
        assert_allclose(model.predict(data, unknown="nan"), expected, atol=1e-6)
        with pytest.raises(sr.DataError, match="does not determine"):
            model.predict(data)
    assert comparison.evaluate(data)["undetermined"].iloc[0] == 3


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-9, 9), min_size=3, max_size=3),
    st.sampled_from([0, 1e3, 1e6]),
    st.permutations(["x", "z", "w"]),
    st.sampled_from(["sum", "zero", "constant"]),
)
def test_units_origins_and_order_change_nothing(powers, origin, order, relation):
    x, z, y = np.random.default_rng(1).normal(size=(3, 40))
    x[30:] *= 1000  # far outside the training range, yet determined
    w = {"sum": x - 2 * z, "zero": 0 * x - origin, "constant": 0 * x + 0.7}[relation]
    broken = np.arange(40) >= 35
    columns = (np.column_stack([x, z, w + 0.01 * broken]) + origin) * 10.0 ** np.array(powers)
    data = pd.DataFrame(columns, columns=["x", "z", "w"]).assign(y=y)
    fit = compare("y ~ " + " + ".join(order), data[:30]).best
    assert undetermined(fit, data).tolist() == broken.tolist()


def test_a_wide_design_determines_the_mixtures_of_its_rows():
    rng = np.random.default_rng(2)
    train = pd.DataFrame(rng.normal(size=(12, 31))).add_prefix("x").rename(columns={"x0": "y"})
    fit = compare("y ~ .", pd.concat([train.assign(y=train.y + e) for e in (-1, 1)])).best
    mixed = rng.dirichlet(np.ones(12), 5) @ train
    assert_allclose(fit.predict(mixed), mixed.y)
    assert undetermined(fit, mixed.assign(x7=0.0)).all()


def test_sparse_storage():
    data = cells(20, 20, 8)
    missing = (data.index % 400).isin([0, 57, 399])
    fit = compare("y ~ a * b", data[~missing]).best
    assert type(fit._estimate.model.problem.matrix).__name__ == "SparseMatrix"
    assert undetermined(fit, data).tolist() == missing.tolist()


@pytest.mark.parametrize("make", [str, sr.subsets, sr.nested, sr.stepwise])
def test_every_way_to_predict_refuses_and_names_the_row(make):
    data = cells().rename(index="r{}".format)
    train = data[(data.a != "1") | (data.b != "2")]
    comparison = compare(make("y ~ a * b"), train, rule="aic")
    fit = comparison.best
    result = fit.to_statsmodels()
    for call in (
        *(fit.predict, fit.predict_interval, comparison.average().predict),
        *(result.predict, result.get_prediction, result.get_distribution),
    ):
        call(train)
        with pytest.raises(sr.DataError, match=r"3 rows, such as row 'r6'.*a\[T.1\]:b\[T.2\]"):
            call(data.assign(a=data.a.mask(data.index == "r0")))

    unseen = train[:2].assign(a="new")
    scores = comparison.evaluate(pd.concat([data, unseen]))
    pd.testing.assert_frame_equal(scores, comparison.evaluate(train).assign(undetermined=5))
    with pytest.raises(sr.DataError, match="does not determine 3 rows"):
        comparison.evaluate(data.drop(train.index))
    with pytest.raises(sr.SelreportError, match="unseen level"):
        comparison.evaluate(unseen)


def test_a_subset_without_the_aliased_term_and_a_penalised_fit_predict_the_empty_cell():
    data = cells()
    empty = (data.a == "1") & (data.b == "2")
    assert compare(sr.subsets("y ~ a * b", max_terms=2), data[~empty]).evaluate(data).n.min() == 36
    ridge = compare(sr.ridge("y ~ a * b", alphas=0.1), data[~empty], cv=3).best
    assert_allclose(
        ridge.predict(data[empty]), ridge.params[["Intercept", "a[T.1]", "b[T.2]"]].sum()
    )


@pytest.mark.parametrize("terms", ["age + born", "born + age", "age + year"])
def test_an_ordinal_fit_knows_its_aliases_with_the_thresholds(terms):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 200)
    y = np.digitize(0.06 * (age - 45) + rng.logistic(size=200), [-1, 0.5, 2])
    data = pd.DataFrame({"age": age, "born": 2020 - age, "year": 2020.0, "y": y})
    fit, plain = (compare(f"y ~ {x}", data, family="ordinal").best for x in (terms, "age"))
    assert_allclose(fit.predict(data), plain.predict(data), atol=1e-8)
    with pytest.raises(sr.DataError, match="does not determine 1 row"):
        fit.predict(data[:1].assign(born=1999.0, year=2021.0))


def with_a_level_of_zeros(order):
    rng = np.random.default_rng(0)
    x, f = rng.normal(size=120), rng.choice(list("ab"), 120)
    y = (1 + rng.poisson(np.exp(1 + 0.3 * x + 1.5 * (f == "b")))) * (rng.random(120) > 0.5)
    f[:4], y[:4] = "c", 0
    return pd.DataFrame({"x": x, "f": pd.Categorical(f, categories=list(order)), "y": y})


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negbin", "hurdle_gamma"])
@pytest.mark.parametrize("order", ["abc", "cab"])
def test_a_hurdle_does_not_know_the_amount_in_a_level_of_zeros(family, order):
    data = with_a_level_of_zeros(order)
    comparison = compare("y ~ x + f | x", data, family=family)
    assert {"aliased", "separation"} & {x.code for x in comparison.findings} == {"aliased"}
    with pytest.raises(sr.DataError, match="does not determine 4 rows"):
        comparison.best.predict(data)
    assert_allclose(comparison.best.predict(data[4:]), comparison.best.fittedvalues[4:])
    # A zero part with that level makes its mean 0, whatever the amount.
    assert compare("y ~ x + f", data, family=family).best.predict(data[:4]).max() < 1e-4


@pytest.mark.parametrize("formula", ["y ~ x + f | x", "y ~ x + f"])
def test_a_hurdle_s_refits_ignore_the_order_of_the_levels(formula):
    tables = []
    for order in "abc", "cab":
        data = with_a_level_of_zeros(order)
        data.loc[0, "y"] = 5  # so that only the refits without this row lack an amount
        tables.append(compare(formula, data, family="hurdle_gamma", cv=5, bootstrap=20).table)
    assert_allclose(*(table[["cv", "boot_632plus"]] for table in tables), rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negbin1"])
def test_a_level_without_events_stays_out_of_an_unseen_level_s_average(family):
    data = with_a_level_of_zeros("abc")
    fit = compare("y ~ f", data, family=family).best
    mean = fit.predict(pd.DataFrame({"f": ["new"]}), unknown="average")
    assert_allclose(mean, np.exp(np.log(fit.fittedvalues[4:]).mean()), rtol=1e-6)


def test_a_saved_hurdle_knows_which_amounts_are_unknown(tmp_path):
    data = with_a_level_of_zeros("cab")
    fit = compare("y ~ x + f | x", data, family="hurdle_gamma").best
    fit.save(tmp_path / "model.json")
    predicted = sr.load(tmp_path / "model.json").predict(data, unknown="nan")
    assert_allclose(predicted, fit.fittedvalues.mask(data["f"] == "c"))


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_a_certain_zero_has_a_mean_but_no_amount(order, tmp_path):
    data = with_a_level_of_zeros(order)
    comparison = compare("y ~ x + f", data, family="hurdle_gamma")
    comparison.best.save(tmp_path / "model.json")
    for model in comparison.best, sr.load(tmp_path / "model.json"), comparison.average():
        assert model.predict(data).notna().all()
        assert model.predict(data[:4], part="zero").min() > 0.999
        assert model.predict(data, part="amount", unknown="nan").isna().equals(data["f"] == "c")


def test_separation_in_another_level_does_not_make_an_amount_known():
    data = with_a_level_of_zeros("abc")
    data["site"] = np.where(data.index.isin(data.index[data["y"] > 0][:4]), "rare", "main")
    with pytest.raises(sr.DataError, match="does not determine 4 rows"):
        compare("y ~ x + f | x + site", data, family="hurdle_gamma").best.predict(data)
