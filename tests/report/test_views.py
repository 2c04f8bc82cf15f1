import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from report.pages import HOSTILE, Page, hostile, is_rounding, lasso, logistic, made_up, quoted

import selreport as sr


def texts(thing):
    summary = thing.summary()
    plain = [" ".join(text.split()) for text in (repr(thing), str(thing), summary)]
    return [*plain, Page(thing._repr_html_()).text, Page(summary._repr_html_()).text]


def test_a_comparison_and_its_validation_name_what_the_numbers_depend_on():
    comparison = logistic()
    for text in (*texts(comparison), *texts(comparison.validate())):
        for words in ("Loss deviance", "(cv_score)", "binomial(logit)", "event is yes"):
            assert words in text
        assert f"Classic cv_1se {comparison.picks['cv_1se']}" in text
        assert is_rounding(*quoted("Expected error #", text), comparison.validate().cv)


def test_without_cross_validation_no_view_quotes_an_error():
    comparison = sr.compare(["y ~ x", "log(y) ~ x"], made_up(), cv=None)
    for text in (*texts(comparison), *texts(comparison.validate(bootstrap=3))):
        assert "Expected error" not in text
        assert "y, on its own scale" in text


def test_a_bare_view_of_a_large_comparison_starts_no_refits():
    comparison = sr.compare(sr.subsets("y ~ x + z + g + e"), made_up(40_000), bootstrap=0)
    assert "not yet computed" in repr(comparison)
    assert "not yet computed" in comparison._repr_html_()
    assert not comparison.results.has("nested cv")
    assert "95% interval" in comparison.summary()
    assert "95% interval" in repr(comparison)


def test_a_bare_view_of_an_ordinary_comparison_has_the_error_and_the_warnings():
    text = repr(sr.compare(sr.nested("y ~ x + z + g + e"), made_up(12_000), bootstrap=0))
    assert "95% interval" in text
    assert "[poor_residuals] The chosen model" in text


def test_a_criterion_as_the_rule_shows_its_weight():
    comparison = sr.compare(["y ~ x", "y ~ x + z"], made_up(), rule="aic", bootstrap=0)
    shown = Page(comparison._repr_html_()).table_with("AIC weight")["AIC weight"]
    assert list(shown) == [f"{weight:.0%}" for weight in comparison.table["weight_aic"]]


def test_rounding_noise_is_not_shown_as_a_standard_error():
    data = {"x": np.r_[0:23, 100:124], "y": np.arange(47) >= 23}
    comparison = sr.compare("y ~ x", data, family="binomial", bootstrap=0)
    assert comparison.table["cv_se"].iloc[0] < 1e-15
    assert list(Page(comparison._repr_html_()).table_with("SE")["SE"]) == ["0"]


@pytest.mark.parametrize("place", ["templates", "selreport/templates"])
def test_templates_are_found_beside_the_package_or_inside_it(tmp_path, place):
    installed = shutil.ignore_patterns("templates")
    shutil.copytree(Path(sr.__file__).parent, tmp_path / "selreport", ignore=installed)
    shutil.copytree(Path(__file__).parents[2] / "templates", tmp_path / place)
    (tmp_path / place / "view.html.j2").write_text("from the copy")
    script = (
        "import selreport as sr; data = {'y': [1, 3, 2, 5] * 5};"
        "assert sr.compare('y ~ 1', data)._repr_html_() == 'from the copy'"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_a_fit_shows_its_coefficients_as_conditional():
    fit = logistic().best
    table = Page(fit._repr_html_()).table_with("Estimate")
    interval = fit.conf_int()
    for title, values in {"Estimate": fit.params, "SE": fit.bse, "97.5%": interval[1]}.items():
        assert all(map(is_rounding, table[title], values))
    assert is_rounding(table["Odds ratio"][1], fit.exp_params()["ratio"]["x"])
    assert all("conditional on the choice" in x and "event is yes" in x for x in texts(fit))


def test_a_penalised_fit_shows_no_standard_errors():
    table = Page(lasso().best._repr_html_()).table_with("Estimate")
    assert list(table) == ["Coefficient", "Estimate"]
    assert len(table) == (lasso().best.params != 0).sum()


def test_an_average_shows_its_coefficients_or_why_it_has_none():
    average = logistic().average()
    table = Page(average.summary().as_html()).table_with("Conditional")
    assert all(map(is_rounding, table["Conditional"], average.conditional))
    mixed = sr.compare("y ~ x", made_up(), family=["gaussian", "gamma"], cv=None).average()
    with pytest.raises(sr.SelreportError) as refusal:
        mixed.params  # noqa: B018
    assert str(refusal.value) in " ".join(mixed.summary().split())


def test_names_are_literal_in_every_view():
    comparison = hostile()
    for thing in (comparison, comparison.best, comparison.validate(), comparison.average()):
        page = Page(thing._repr_html_())
        assert comparison.best.name in page.text
        assert not {"img", "script"} & set(dict(page.tags))
    assert all(name in repr(comparison) for name in HOSTILE)


def test_text_suits_any_console():
    for thing in (logistic(), lasso(), lasso().best, logistic().validate(), logistic().average()):
        summary = thing.summary()
        assert summary.isascii()
        assert max(map(len, summary.splitlines())) <= 100
        assert repr(summary) == summary.as_text() == pickle.loads(pickle.dumps(summary))


@pytest.mark.parametrize(("groups", "words"), [(30, "clustered by the 30"), (5, "so few groups")])
def test_standard_errors_allow_for_groups(groups, words):
    once = made_up(groups).assign(id=range(groups))
    data = once.loc[once.index.repeat(6)].reset_index(drop=True)
    comparison = sr.compare("y ~ x", data, groups="id", cv=None, bootstrap=0)
    expected = smf.ols("y ~ x", once).fit(cov_type="HC2").bse  # CR2, where a group is one row
    for page in (Page(comparison.best._repr_html_()), Page(comparison.to_html())):
        assert words in page.text
        assert all(map(is_rounding, page.table_with("Estimate")["SE"], expected))
