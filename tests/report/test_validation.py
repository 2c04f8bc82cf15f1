import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.pages import HOSTILE, Page, counts, is_rounding, lasso, made_up, quoted, report
from sklearn.linear_model import PoissonRegressor
from support import dataset

import selreport as sr
from selreport.report.wording import in_words

QUICK = {"cv": 5, "bootstrap": 0}


def priced(n=600, seed=0):
    return made_up(n, seed).assign(tariff=lambda d: d.e * np.exp(0.2 * d.x))


@cache
def rates():
    benchmarks = {"tariff": "tariff", "learner": PoissonRegressor()}
    options = {"family": ["poisson", "negbin"], "exposure": "e", "benchmarks": benchmarks}
    return sr.compare("k ~ x + z", priced(), **options, **QUICK)


def figures(html):
    return re.findall(r'id="figure-([\w-]+)"', html)


def test_sections_come_in_the_readers_order():
    sections = re.findall(r'<section id="(\w+)"', html := counts().to_html())
    assert sections[:6] == ["decision", "model", "performance", "comparison", "findings", "data"]
    assert not {"differences", "criteria", "weights", "frequencies", "roc"} & set(figures(html))


def test_the_test_set_stands_beside_the_held_out_figures():
    comparison, test = rates(), priced(300, 1)
    table = report(comparison, test=test).table_with("Measure").set_index("Measure")
    for title, name in ("Chosen model", None), ("tariff", "tariff"), ("learner", "learner"):
        for source, data in ("held-out", None), ("test", test):
            found, shown = comparison.performance(data, name=name), table[f"{title}, {source}"]
            assert is_rounding(shown["Observed / expected"], found.ratio.item())
            assert is_rounding(shown["Gini index"], found.gini.item())
    excess = quoted("# (SE #)", table.loc["Deviance above the chosen model's", "tariff, test"])
    scores = comparison.evaluate(test).loc["tariff", ["loss_diff", "loss_diff_se"]]
    assert all(map(is_rounding, excess, scores))
    shown = figures(comparison.to_html(test=test, by="g"))
    assert {"calibration", "lift", "double_lift-1", "double_lift-2", "observed-1"} <= set(shown)


def test_an_excess_that_pays_for_the_choice_says_so():
    assert "held-out excess allows for that" in report(rates()).text
    assert "held-out excess" not in report(counts()).text


def test_new_levels_of_a_numbered_random_effect_are_outside():
    data = made_up(600).assign(zone=np.arange(600) % 40 * 2)
    test = made_up(300, 1).assign(zone=np.arange(300) % 60)
    page = report(sr.compare("y ~ x + (1 | zone)", data, **QUICK), test=test)
    assert page.table_with("Rows outside").set_index("Variable").loc["zone"].iloc[-1] == "150"


def test_drift_and_unseen_levels_are_counted():
    data, test = made_up(600), made_up(300, 1)
    test["x"] += 2
    test.loc[:3, "g"] = "new"
    page = report(sr.compare(["y ~ x", "y ~ x + g"], data, **QUICK), test=test)
    assert "Of those, 4 can't be predicted" in page.text
    drift = page.table_with("Rows outside").set_index("Variable")
    assert drift["Rows outside"].to_dict() == {"x": str((test.x > data.x.max()).sum()), "g": "4"}
    assert is_rounding(drift.iloc[0, 0], (test.x.mean() - data.x.mean()) / data.x.std(ddof=0))
    q = test.g.value_counts() / 300
    p = data.g.value_counts().reindex(q.index).fillna(0.5) / 600
    assert is_rounding(drift.loc["g", "Stability index"], (q - p) @ np.log(q / p))


@pytest.mark.parametrize("term", ["factor(zone)", "(1 | zone)"])
def test_numbers_that_are_labels_drift_as_levels(term):
    data = made_up(600).assign(zone=np.arange(600) % 40)
    test = made_up(300, 1).assign(zone=np.arange(300) % 20 * 2)  # every bin, but half the levels
    page = report(sr.compare(f"y ~ x + {term}", data, **QUICK), test=test)
    shift, index, *_ = page.table_with("Rows outside").set_index("Variable").loc["zone"]
    p, q = 15 / 600, np.resize([15, 0.5], 40) / 300
    assert shift == "-"
    assert is_rounding(index, (q - p) @ np.log(q / p))


def test_a_total_that_is_off_in_the_test_set_is_serious():
    test = priced(300, 1)
    assert "total_off" not in report(rates(), test=test).text
    text = report(rates(), test=test.assign(k=2 * test.k)).text
    assert "Serious total_off" in text.partition(" What the model says ")[0]


def test_reproduce_checks_the_test_set(tmp_path):
    data, test, path = priced(), priced(300, 1), tmp_path / "r.html"
    comparison = sr.compare(["k ~ x", "k ~ g"], data, family="poisson", exposure="e", **QUICK)
    comparison.to_html(path, test=test)
    assert sr.reproduce(path, data, test=test.astype({"k": float}).drop(columns="z"))
    for column in ("x", "e", "k"):
        changed = test.copy()
        changed.loc[5, column] += 1
        (difference,) = sr.reproduce(path, data, test=changed).differences
        assert (difference.kind, difference.subject) == ("data", f"test.{column}")
    with pytest.raises(sr.ArgumentError, match="test="):
        sr.reproduce(path, data)

    record = json.loads(re.search(r'record">(.*?)</script>', path.read_text("utf-8"))[1])
    assert record["format"] == 1
    record["test"]["expected"] *= 1.001
    path.write_text(json.dumps(record))
    assert [x.subject for x in sr.reproduce(path, data, test=test).differences] == ["test.expected"]
    del record["test"]["columns"]
    path.write_text(json.dumps(record))
    with pytest.raises(sr.RecordError, match=r"record\.test"):
        sr.reproduce(path, data, test=test)
    comparison.to_json(path)
    with pytest.raises(sr.ArgumentError, match="no test set"):
        sr.reproduce(path, data, test=test)


def test_no_subgroup_singles_anyone_out():
    data = made_up().assign(id=np.arange(120) // 6, ward=np.resize(["north", "south", "west"], 120))
    data.loc[7, "ward"], data.loc[12:17, "ward"] = "Jane Roe", "John Doe"
    data["name"] = "person " + data.id.astype(str)
    comparison = sr.compare("y ~ x", data, groups="id", **QUICK)
    html = comparison.to_html(test=data, by=["ward", "name"])
    assert not re.search("Jane|John|person \\d", html)
    assert Page(html).table_with("ward").set_index("ward")["Rows"]["(the rest)"] == "7"
    assert "not broken down by name" in Page(html).text

    # One row alone would be the total less the rest, so the smallest other level joins it.
    data.loc[12:17, "ward"] = "north"
    table = report(sr.compare("y ~ x", data, **QUICK), by="ward").table_with("ward")
    assert len(table) == 3 and table["Rows"].astype(int).min() > 30


def test_a_random_effects_levels_stay_unnamed_in_subgroups():
    data = made_up().assign(site=np.resize(["Ash", "Elm", "Oak", "Yew"], 120))
    test = data.replace({"site": {"Yew": "Fir"}})
    text = report(sr.compare("y ~ x + (1 | site)", data, **QUICK), test=test, by="site").text
    assert "<level 3>" in text and not re.search("Ash|Elm|Oak|Yew|Fir", text)


def test_a_total_leaves_out_the_row_behind_a_withheld_coefficient():
    data = made_up()
    data.loc[7, ["g", "y"]] = "rare", 500
    table = report(sr.compare("y ~ g", data, **QUICK)).table_with("Measure").set_index("Measure")
    assert is_rounding(table.loc["Observed total"].item(), data.y.drop(7).sum())


def test_hostile_columns_and_benchmarks_stay_text():
    data = priced(140).assign(**{HOSTILE[0]: np.resize(HOSTILE, 140)})
    comparison = sr.compare("y ~ x", data, benchmarks={HOSTILE[2]: "tariff"}, **QUICK)
    options = {"test": data, "by": HOSTILE[0]}
    for page in Page(comparison.to_html(**options)), report(comparison, **options):
        assert set(page.table_with(HOSTILE[0])[HOSTILE[0]]) == set(HOSTILE)
        assert f"{HOSTILE[2]}, test" in page.table_with("Measure")
        assert "img" not in dict(page.tags)


def test_a_risk_below_zero_passes_no_threshold_of_the_decision_curve():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(200)}).assign(y=lambda d: 1 * (rng.random(200) < d.x))
    comparison = sr.compare("y ~ x", data, family="binomial(identity)", **QUICK)
    test = data.assign(x=data.x - 0.3)
    risk = comparison.best.predict(test)
    assert risk.min() < 0
    thresholds, shown = comparison.plot("decision", data=test).axes[0].lines[0].get_data()
    benefit = [((risk >= t) * (test.y - (1 - test.y) * t / (1 - t))).mean() for t in thresholds]
    assert_allclose(shown, benefit)
    assert "<svg" in comparison.to_html(test=test)


def test_the_decision_curve_and_the_double_lift_by_hand():
    data, test = priced(), priced(500, 1)
    comparison = sr.compare("b ~ x", data, family="binomial", **QUICK)
    risk, event = comparison.best.predict(test), test.b == "yes"
    thresholds, shown = comparison.plot("decision", data=test).axes[0].lines[0].get_data()
    benefit = [((risk >= t) * (event - ~event * t / (1 - t))).mean() for t in thresholds]
    assert len(benefit) > 20
    assert_allclose(shown, benefit)

    test["mean"] = rates().best.predict(test)
    order = test.iloc[np.argsort(test["mean"] / test.tariff)]
    tenth = ((order.e.cumsum() - order.e / 2) / order.e.sum() * 10).astype(int)
    sums = order.groupby(tenth)[["mean", "tariff", "k", "e"]].sum()
    lines = rates().plot("double_lift", data=test).axes[0].lines
    for line, column in zip(lines, ("mean", "tariff", "k"), strict=True):
        assert_allclose(line.get_ydata(), sums[column] / sums.e)


def test_the_smooth_calibration_curve_finds_the_true_risk():
    data, test = made_up(500), made_up(20_000, 1)
    comparison = sr.compare("b ~ x", data, family="binomial", **QUICK)
    truth = 0.1 + 0.5 * comparison.best.predict(test)
    test["b"] = np.where(np.random.RandomState(2).uniform(size=20_000) < truth, "yes", "no")
    at, curve = comparison.plot("calibration", data=test).axes[0].lines[0].get_data()
    assert_allclose(curve, 0.1 + 0.5 * at, atol=0.02)


def test_observed_and_residual_plots_show_the_subgroups_figures():
    table = rates().performance(by="g")
    observed, expected = rates().plot("observed", by="g").axes[0].lines
    assert_allclose(observed.get_ydata(), table.observed / table.exposure)
    assert_allclose(expected.get_ydata(), table.expected / table.exposure)
    residuals = rates().plot("binned_residuals", by="g").axes[0].lines[-1].get_ydata()
    assert_allclose(residuals, (table.observed - table.expected) / table.exposure)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x", {"family": "hurdle_poisson"}),
        ("w ~ x", {"family": "ordinal"}),
        ("g ~ x", {"family": "multinomial"}),
        ("I(y / (1 + y)) ~ x", {"family": "beta"}),
        ("cbind(k, w) ~ x", {"family": "beta_binomial"}),
        ("b ~ s(x)", {"family": "binomial", "groups": "id"}),
        ("z ~ x", {"cv": None, "freq_weights": "w"}),
    ],
)
def test_every_kind_of_model_has_a_test_set_and_subgroups(formula, options):
    days = pd.date_range("2020-01-15", periods=150, freq="5D")
    data, test = (made_up(150, seed).assign(id=np.arange(150) // 3, day=days) for seed in (0, 1))
    page = Page(sr.compare(formula, data, **QUICK | options).to_html(test=test, by=["day", "w"]))
    assert "Chosen model, test" in page.table_with("Measure")
    assert re.fullmatch(r"before 2020-\d\d-01", page.table_with("day")["day"][0])
    assert not re.search(r"\bnan\b", page.text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": ["gg"]}, "no column of the data: 'gg'"),
        ({"by": 3}, "list of columns"),
        ({"test": priced(3)}, "3 usable rows"),
        ({"test": priced().drop(columns="k")}, "no column 'k'"),
        ({"test": "test.csv"}, "read_csv"),
    ],
)
def test_a_bad_test_set_or_subgroup_is_named(options, words):
    with pytest.raises(sr.SelreportError, match=words):
        rates().to_markdown(**options)


def test_a_path_names_its_terms_and_leaves_room_for_written_candidates():
    page, fit = report(lasso()), lasso().best
    kept = {name.partition("[")[0] for name in fit.params[fit.params != 0].index[1:]}
    lead = page.text.partition("which keeps ")[2].partition(", with the")[0]
    assert lead.startswith(f"{len(kept)} of 19 terms")
    assert set(re.findall(r"[A-Z]\w+", lead)) <= kept
    assert not page.table_with("CV")["Candidate"].str.contains("~").any()

    written = ["Salary ~ League", "Salary ~ Errors", "Salary ~ 1"]
    both = sr.compare([sr.lasso("Salary ~ ."), *written], dataset("ISLR", "Hitters"), **QUICK)
    assert set(written) <= set(report(both).table_with("CV")["Candidate"])


def test_no_remedy_in_a_report_is_python():
    data = made_up().assign(
        k=lambda d: d.k**3, s=lambda d: d.b == "yes", near=lambda d: d.x + d.z / 50
    )
    x = np.arange(60)
    uninflated = {"x": x, "k": np.r_[0, 0, np.random.RandomState(5).poisson(2, 58)]}
    comparisons = [
        sr.compare("k ~ x + near", data, family=["poisson", "gaussian", "quasipoisson"], cv="w"),
        sr.compare("b ~ s", data, family="binomial", benchmarks={"old": "e"}, **QUICK),
        sr.compare("s ~ x", data, **QUICK),
        sr.compare("I(y^3) ~ x", made_up(400), **QUICK),
        sr.compare("I(k * s) ~ s", data, family="hurdle_poisson", **QUICK),
        sr.compare("k ~ x", uninflated, family="zi_poisson", **QUICK),
    ]
    python = re.compile(r"\w=|\bsr\.|\w\(|[a-z]_[a-z]")
    messages = [x.message for comparison in comparisons for x in comparison.findings]
    assert sum(bool(python.search(message)) for message in messages) > 6
    for code in "sr.Candidate", "fewer terms, as in 'y ~ x | 1'", "no terms, as in 'y ~ x | 1'":
        assert any(code in message for message in messages)
    assert not [message for message in map(in_words, messages) if python.search(message)]
    text = report(comparisons[0]).text
    assert "Try the Student t family or another family" in text
    assert "The chosen model uses the Gaussian family instead" in text


def test_a_notebook_shows_tables_and_summary_has_the_weights():
    comparison = counts()
    picks = Page(comparison.picks._repr_html_()).table_with("Rule")
    assert dict(zip(picks["Rule"], picks["Pick"], strict=True)) == comparison.picks
    findings = Page(comparison.findings._repr_html_()).table_with("Code")
    assert findings["Message"].tolist() == [finding.message for finding in comparison.findings]
    bins = Page(comparison.diagnostics()._repr_html_()).table_with("Bin")
    assert all(map(is_rounding, bins["Observed"], comparison.diagnostics().calibration.observed))
    ranked = Page(comparison.summary()._repr_html_()).table_with("Delta")
    table = comparison.table.sort_values("aicc")
    assert all(map(is_rounding, ranked["Delta"], table.delta_aicc))
    assert all(map(is_rounding, ranked["Weight"], table.weight_aicc))


def test_the_record_notices_a_changed_subgroup_in_the_test_set(tmp_path):
    data, test, path = priced(), priced(300, 1), tmp_path / "r.html"
    comparison = sr.compare("k ~ x", data, family="poisson", exposure="e", **QUICK)
    comparison.to_html(path, test=test.drop(columns="z"), by=["g", "z"])
    assert sr.reproduce(path, data, test=test)
    test.loc[5, "g"] = "d"
    assert [x.subject for x in sr.reproduce(path, data, test=test).differences] == ["test.g"]


def test_the_decision_gives_the_held_out_measures():
    found = rates().performance().iloc[0]
    text = report(rates()).text
    assert is_rounding(*quoted("On held-out rows. The observed total is #", text), found["ratio"])
    assert is_rounding(*quoted("The Gini index is #", text), found["gini"])


def test_a_model_that_predicts_no_better_than_none_is_not_called_good():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.normal(size=(60, 4)), columns=[*"yabc"])
    noise = report(sr.compare(["y ~ a", "y ~ b", "y ~ c"], data, bootstrap=0)).text
    assert "don't count on the model to predict" in noise and "good model" not in noise
    signal = report(sr.compare(["y ~ a", "y ~ b"], data.eval("y = y + 2 * a"), bootstrap=0)).text
    assert "don't count on" not in signal
