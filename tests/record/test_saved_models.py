"""A saved model predicts as its fit does, and holds no rows."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_cases import CASES, DATA, NAMESPACE, NEW, answers, completed, fitted, table

import selreport as sr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def best(formula, data=DATA, **options):
    return sr.compare(formula, data, cv=None, rule="aic", **options).best


def assert_same(first, second):
    same = pd.testing.assert_series_equal if first.ndim == 1 else pd.testing.assert_frame_equal
    same(first, second, rtol=1e-12, atol=0)


@pytest.mark.parametrize("name", CASES)
def test_every_family_and_term_predicts_the_same(name, path):
    fit = fitted(name)
    fit.save(path)
    model = sr.load(path, NAMESPACE)
    expected, found = answers(fit, NEW), answers(model, NEW)
    assert np.isfinite(expected["nan"]).to_numpy().mean() > 0.5
    for key, values in expected.items():
        if values is None:
            assert found[key] is None
        else:
            assert_same(found[key], values)
    assert_same(model.params, fit.params)
    assert_allclose(model.cov_params(), fit.cov_params(), rtol=1e-9, atol=1e-15)
    for key in ("name", "formula", "family", "nobs", "event"):
        assert getattr(model, key) == getattr(fit, key)


@pytest.mark.parametrize(("name", "words"), [("poisson", "'d'"), ("aliased", "does not determine")])
def test_unknown_rows_are_refused_by_default(name, words, path):
    fitted(name).save(path)
    with pytest.raises(sr.DataError, match=words):
        sr.load(path).predict(NEW.drop(4) if name == "aliased" else NEW)


@pytest.mark.parametrize("groups", [12, 150, 3000])
def test_clustered_intervals_need_no_groups_rows(groups, path):
    data = completed(table(6000, 2))
    data["unit"] = (np.linspace(0, 1, len(data), endpoint=False) ** 2 * groups).astype(int)
    fit = best("count ~ x + z + g", data, family="poisson", groups="unit")
    fit.save(path)
    assert_same(sr.load(path).predict_interval(data[:99]), fit.predict_interval(data[:99]))
    assert path.stat().st_size < 9000


def test_a_wide_clustered_model_says_how_to_get_intervals(path):
    fit = best("real ~ factor(year) + ns(x, 8)", groups="site")
    fit.save(path)
    assert_same(sr.load(path).predict(DATA), fit.predict(DATA))
    with pytest.raises(sr.ArgumentError, match="kind='cluster'"):
        sr.load(path).predict_interval(DATA)
    fit.save(path, kind="cluster")
    assert_same(sr.load(path).predict_interval(DATA), fit.predict_interval(DATA, kind="cluster"))


def test_the_file_holds_no_rows_and_does_not_grow_with_them(path):
    sizes = []
    for n in (300, 20_000):
        data = completed(table(n, 3)).rename(index="person {}".format)
        best("amount ~ x * g + scale(z)", data, family="gamma", exposure="e").save(path)
        text = path.read_text()
        numbers = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)
        assert not np.isin(numbers, data[["amount", "x", "z", "e"]]).any()
        assert "person" not in text
        assert "site" not in text
        sizes.append(len(text))
    assert sizes[1] < 1.1 * sizes[0] < 6000


def test_a_wide_sparse_random_effect_takes_room_in_proportion_to_its_levels(path):
    data = completed(table(1500, 4))
    fit = best("real ~ s(x) + (1 | pair)", data)
    fit.save(path)
    new = data.assign(pair=data["pair"] + 20)
    assert_same(sr.load(path).predict_interval(new), fit.predict_interval(new))
    assert path.stat().st_size < 600_000


def test_an_exposure_given_as_values_is_asked_for_again(path):
    fit = best("count ~ x", family="poisson", exposure=DATA["e"].to_numpy())
    fit.save(path)
    with pytest.raises(sr.ArgumentError, match="Pass exposure="):
        sr.load(path).predict(NEW)
    assert_same(sr.load(path).predict(NEW, exposure=2), fit.predict(NEW, exposure=2))


def test_functions_are_given_again_and_constants_are_saved(path):
    (fit := fitted("own_function")).save(path)
    with pytest.raises(sr.ArgumentError, match="calls 'hinge'"):
        sr.load(path)
    model = pickle.loads(pickle.dumps(sr.load(path, {"hinge": NAMESPACE["hinge"], "knee": 9})))
    assert_same(model.predict(NEW), fit.predict(NEW))
    assert model.columns == ("x", "z")


def test_a_failed_save_leaves_the_earlier_file(path):
    path.write_text("earlier")
    with pytest.raises(sr.ArgumentError, match="depends on the other rows"):
        best("real ~ f(x)", namespace={"f": lambda x: x - x.mean()}).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_a_file_survives_being_written_again_by_another_program(path):
    (fit := fitted("splines")).save(path)
    content = json.loads(
        path.read_text(), parse_float=lambda x: float(x) if float(x) % 1 else int(float(x))
    )
    path.write_text(json.dumps(content, sort_keys=True, indent=4))
    assert_same(sr.load(path).predict(NEW), fit.predict(NEW))
