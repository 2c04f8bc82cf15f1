import pickle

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
        for words in ("Loss deviance", "(cv_1se_paired)", "binomial(logit)", "event is yes"):
            assert words in text
        assert f"Classic cv_1se {comparison.picks['cv_1se']}" in text
        assert is_rounding(*quoted("Expected error #", text), comparison.validate().cv)


def test_without_cross_validation_no_view_quotes_an_error():
    comparison = sr.compare(["y ~ x", "log(y) ~ x"], made_up(), cv=None)
    for text in (*texts(comparison), *texts(comparison.validate(bootstrap=3))):
        assert "Expected error" not in text
        assert "y, on its own scale" in text


def test_a_bare_view_of_a_large_comparison_starts_no_refits():
    comparison = sr.compare(sr.subsets("y ~ x + z + g + e"), made_up(20_000), bootstrap=0)
    assert "not yet computed" in repr(comparison)
    assert "not yet computed" in comparison._repr_html_()
    assert not comparison.results.has("nested cv")
    assert "by nested cross-validation" in comparison.summary()
    assert "by nested cross-validation" in repr(comparison)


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


@pytest.mark.parametrize(("groups", "words"), [(30, "clustered by the 30"), (5, "too few")])
def test_standard_errors_allow_for_enough_groups(groups, words):
    data = made_up(groups).assign(id=range(groups))
    data = data.loc[data.index.repeat(6)].reset_index(drop=True)
    comparison = sr.compare("y ~ x", data, groups="id", cv=None, bootstrap=0)
    expected = (model := smf.ols("y ~ x", data)).fit().bse
    if groups > 20:  # R's vcovCL corrects a GLM by G / (G - 1) alone
        options = {"groups": data["id"], "use_correction": False}
        expected = model.fit(cov_type="cluster", cov_kwds=options).bse * (30 / 29) ** 0.5
    for page in (Page(comparison.best._repr_html_()), Page(comparison.to_html())):
        assert words in page.text
        assert all(map(is_rounding, page.table_with("Estimate")["SE"], expected))
