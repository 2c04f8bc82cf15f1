"""No published coefficient, nor any combination of them, gives one row's response."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.pages import report

import selreport as sr

QUICK = {"cv": None, "bootstrap": 0}
SECRET = 43.21987


def people(secret=SECRET, n=41):
    random = np.random.RandomState(0)
    data = pd.DataFrame({"x": random.normal(5, size=n), "y": random.gamma(9, size=n)})
    data["g"], data["h"] = np.resize(list("bc"), n), np.resize(list("uuvv"), n)
    data["last"], data["first"], data["flag"], data["cell"] = data["g"], data["g"], 0, "p"
    data.loc[1::4, "cell"] = "q"
    data.loc[0, ["y", "last", "first", "flag", "cell"]] = secret, "z", "a", 1, "q"
    return data.assign(rest=1 - data["flag"], twin=2 * data["flag"])


def coefficients(comparison):
    rows = json.loads(comparison.to_json())["chosen"]["coefficients"]
    return np.array([row[1:] for row in rows], dtype=float)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "lognormal"])
@pytest.mark.parametrize(
    "right",
    [
        *("x + last", "x + first", "0 + first + x", "x + C(last, Sum)", "h + C(first, Helmert)"),
        *("x + g * cell", "0 + g:cell + x", "x + flag", "x + rest", "x + x:flag", "x * last"),
    ],
)
def test_just_the_coefficients_that_move_with_the_row_are_withheld(right, family):
    first, second = (
        sr.compare(f"y ~ {right}", people(secret), family=family, **QUICK) for secret in (SECRET, 2)
    )
    moves = (first.best.params - second.best.params).abs().to_numpy() > 1e-6
    estimated, published = ~first.best._estimate.aliased, coefficients(first)
    assert moves.any()
    assert np.isnan(published[moves]).all()
    kept = estimated & ~moves
    np.testing.assert_allclose(published[kept, 0], first.best.params[kept], equal_nan=False)


@given(st.integers(0, 10**6), st.sampled_from(["a + b", "a * b", "0 + a:b + x", "a * x + b"]))
def test_what_is_published_is_the_same_whatever_the_lone_rows_hold(seed, right):
    random = np.random.RandomState(seed)
    data = pd.DataFrame({"x": random.normal(size=30), "y": random.normal(size=30)})
    data["a"] = ["k", "l", *random.choice(list("jklm"), 28, p=[0.04, 0.46, 0.46, 0.04])]
    data["b"] = ["u", "v", *random.choice(list("uv"), 28, p=[0.85, 0.15])]
    before = sr.compare(f"y ~ {right}", data, **QUICK)
    x = before.best._estimate.model.design.dense()
    lone = np.diag(x @ np.linalg.pinv(x)) > 1 - 1e-9
    after = sr.compare(f"y ~ {right}", data.assign(y=data["y"] + lone * data["x"]), **QUICK)
    published = coefficients(before)[:, 0]
    np.testing.assert_allclose(published, coefficients(after)[:, 0], atol=1e-8)
    assert lone.any() or np.isfinite(published[~before.best._estimate.aliased]).all()


def test_a_factor_with_many_levels_is_treated_alike():
    data = people(n=3001).assign(many=[999, *np.arange(3000) % 300])
    published = coefficients(sr.compare("y ~ x + factor(many)", data, **QUICK))
    assert np.flatnonzero(np.isnan(published[:, 0])).tolist() == [300]


@pytest.mark.parametrize("wide", [0, 60])
@pytest.mark.parametrize("path", [sr.ridge, sr.lasso])
def test_a_penalty_does_not_hide_the_row(path, wide):
    noise = pd.DataFrame(np.random.RandomState(1).normal(size=(41, wide))).add_prefix("n")
    data = people()[["y", "x", "flag", "twin"]].join(noise)
    comparison = sr.compare(path("y ~ .", [0.1, 0.01]), data, cv=3, bootstrap=0)
    lone = comparison.best.params.index[np.isnan(coefficients(comparison)[:, 0])]
    assert lone.tolist() == ["flag", "twin"]
    legend = comparison.plot("path").axes[0].get_legend()
    assert not {"flag", "twin"} & {text.get_text() for text in legend.get_texts()}


def test_a_report_and_its_plots_leave_it_out_but_the_fit_keeps_it():
    comparison = sr.compare("y ~ 0 + last", people(), bootstrap=0)
    assert comparison.best.params["last[z]"] == pytest.approx(SECRET)
    page = report(comparison)
    assert page.table_with("Estimate").iloc[2, 1:].tolist() == ["withheld", "", "", "", ""]
    assert f"mean {people()['y'][1:].mean():.4g}," in page.text
    assert "43.2" not in page.text + comparison.to_json()
    assert len(comparison.plot("coefficients").axes[0].get_yticklabels()) == 2


@pytest.mark.parametrize("family", ["zi_poisson", "zi_negbin", "hurdle_poisson"])
def test_a_levels_only_positive_count_is_withheld(family):
    data = people(n=80)
    data["y"] = data["y"].round() * (np.arange(80) % 5 != 1)
    data.loc[1:9, ["y", "last"]] = 0, "z"
    comparison = sr.compare("y ~ 0 + last", data, family=family, **QUICK)
    assert np.exp(comparison.best.params.iloc[2]) == pytest.approx(43, rel=1e-3)
    assert np.flatnonzero(np.isnan(coefficients(comparison)[:6, 0])).tolist() == [2]


def test_a_row_that_stands_for_several_is_not_alone():
    comparison = sr.compare("y ~ 0 + last", people(), freq_weights=np.full(41, 5), **QUICK)
    assert coefficients(comparison)[2, 0] == pytest.approx(SECRET)


def test_records_reproduce_with_the_coefficient_or_without(save):
    comparison = sr.compare("y ~ x + last", people(), **QUICK)
    record, fit = json.loads(comparison.to_json()), comparison.best
    assert record["chosen"].pop("withheld") == [2]
    assert sr.reproduce(save(comparison), people()).ok
    rows = record["chosen"]["coefficients"]
    rows[2][1:] = fit.params.iloc[2], fit.bse.iloc[2]  # as release 0.1.0 wrote it
    assert sr.reproduce(save(record), people()).ok
    rows[2][1] += 1
    assert not sr.reproduce(save(record), people()).ok
    rows[2][1] = rows[1][1] = None
    assert not sr.reproduce(save(record), people()).ok


def test_a_terms_test_does_not_give_a_withheld_coefficient_back():
    rng = np.random.RandomState(0)
    y = rng.poisson(4, 300) * (rng.rand(300) > 0.3)
    data = pd.DataFrame({"y": y, "x": rng.randn(300), "rare": np.arange(300) < 6})
    data.loc[:5, "y"] = 37, 0, 0, 0, 0, 0
    text = sr.compare("y ~ x + rare", data, family="hurdle_poisson", bootstrap=0).to_markdown()
    tests = text.split("Tests of whole terms")[1].split("Coefficients")[0]
    assert "| `x` " in tests and "| `rare` " not in tests and "withheld" in tests
