"""`predict(unknown=)`: a batch survives the rows that a fit does not determine."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import selreport as sr

RANDOM = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        "a": RANDOM.choice(["p", "q", "r"], 300, p=[0.5, 0.3, 0.2]),
        "b": RANDOM.choice(["u", "v"], 300),
        "x": RANDOM.uniform(1, 3, 300),
        "w": RANDOM.normal(size=300),
        "copies": RANDOM.integers(1, 4, 300),
    }
)
DATA["y"] = RANDOM.poisson(np.exp(0.4 * DATA["x"] + 0.5 * (DATA["a"] == "q")))
DATA["z"] = 2 * DATA["x"]
NEW = pd.DataFrame(
    {"a": ["q", "new", None, "r"], "b": "v", "x": [1.5, 2, 2, 2.5], "w": 0.3}, index=[*"ABCD"]
)


def fitted(formula, data=DATA, family="poisson", **options):
    return sr.compare(formula, data, family=family, cv=None, rule="aic", **options).best


@pytest.mark.parametrize("formula", ["y ~ a * x", "y ~ C(a, Sum) + x", "y ~ s(x, by = a) + a"])
def test_an_unseen_level_is_an_error_or_nan_or_the_weighted_average_of_the_levels(formula):
    fit = fitted(formula, freq_weights="copies")
    with pytest.raises(sr.DataError, match="unseen level"):
        fit.predict(NEW)
    lenient, averaged = fit.predict(NEW, unknown="nan"), fit.predict(NEW, unknown="average")
    assert_array_equal(lenient.isna(), [False, True, True, False])
    assert_allclose(lenient[["A", "D"]], fit.predict(NEW.loc[["A", "D"]]), rtol=1e-13)
    pd.testing.assert_series_equal(averaged.drop("B"), lenient.drop("B"))
    each = fit.predict(DATA.assign(x=2))
    assert averaged["B"] == pytest.approx(np.exp(np.average(np.log(each), weights=DATA["copies"])))


@pytest.mark.parametrize(
    "terms", ["a * b", "relevel(a, 'r') * relevel(b, 'v')", "C(a, Sum) * b", "0 + a:b"]
)
def test_an_empty_cell_gets_the_average_of_the_cells_however_they_are_coded(terms):
    data = DATA.query("not (a == 'r' and b == 'v')")
    fit = fitted(f"y ~ {terms} + x", data)
    assert_array_equal(fit.predict(NEW, unknown="nan").isna(), [False, True, True, True])
    averaged = fit.predict(NEW, unknown="average")
    for row in "BD":  # the mixture of levels in B includes the empty cell
        each = fit.predict(data.assign(x=NEW.loc[row, "x"]))
        assert averaged[row] == pytest.approx(np.exp(np.log(each).mean()))


@pytest.mark.parametrize("terms", ["x + z + w", "z + w + x"])
def test_columns_that_part_company_are_averaged_and_the_others_kept(terms):
    fit, new = fitted(f"y ~ {terms}"), NEW.assign(z=[3, 9, 4, 5])
    assert_array_equal(fit.predict(new, unknown="nan").isna(), [False, True, False, False])
    expected = fitted("y ~ x + w").predict(new.assign(x=[1.5, DATA["x"].mean(), 2, 2.5]))
    assert_allclose(fit.predict(new, unknown="average"), expected, rtol=1e-8)


def test_every_part_of_a_family_is_averaged():
    fit = fitted("y ~ a + x | a", family="hurdle_poisson")
    zero = fit.predict(DATA, part="zero")
    averaged = fit.predict(NEW, part="zero", unknown="average")["B"]
    assert np.log(averaged / (1 - averaged)) == pytest.approx(np.log(zero / (1 - zero)).mean())
    chances = fitted("a ~ b + x", family="multinomial").predict(
        NEW.assign(b="?"), unknown="average"
    )
    assert_allclose(chances.sum(axis=1), 1)


def test_an_averaged_row_has_a_mean_and_no_interval():
    fit = fitted("y ~ a + x")
    interval = fit.predict_interval(NEW, unknown="average")
    assert_allclose(interval["mean"], fit.predict(NEW, unknown="average"))
    assert interval.loc["B", ["lower", "upper"]].isna().all()
    assert_allclose(interval.loc[["A", "D"]], fit.predict_interval(NEW.loc[["A", "D"]]))


@pytest.mark.parametrize("unknown", ["nan", "average"])
def test_a_term_without_a_value_gives_nan(unknown):
    fit = fitted("y ~ ns(log(x), 2) + offset(sqrt(w + 5))")
    new = NEW.assign(x=[2, -1, 0, 2], w=[0, 0, 0, -6])
    assert_array_equal(fit.predict(new, unknown=unknown).isna(), [False, True, True, True])
    assert fit.predict(new[1:], unknown=unknown).isna().all()
    assert fit.predict(new[:0], unknown=unknown).empty


def test_a_random_effects_new_level_is_not_unknown():
    fit = fitted("y ~ x + (1 | a)")
    pd.testing.assert_series_equal(fit.predict(NEW, unknown="nan"), fit.predict(NEW))


def test_a_misspelt_choice_is_refused():
    with pytest.raises(sr.ArgumentError, match="error, nan, average"):
        fitted("y ~ x").predict(NEW, unknown="mean")
