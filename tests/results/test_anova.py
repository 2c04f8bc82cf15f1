import numpy as np
import pytest
from numpy.testing import assert_allclose
from results.r_cases import CASES, compared, data_of
from scipy.stats import chi2
from support import simulated

import selreport as sr


def compare(candidates, data, **options):
    return sr.compare(candidates, data, **{"cv": None, "bootstrap": 0} | options)


@pytest.mark.parametrize("name", CASES)
def test_equals_r(name):
    table, case = compared(name).anova(), CASES[name]
    assert list(table.index) == case["formulas"]
    assert list(table.against[1:]) == case["formulas"][:-1]
    assert set(table.test[1:]) == {case["test"]}
    assert_allclose(table.deviance, case["deviance"], rtol=1e-6)
    assert_allclose(table.statistic[1:], case["statistic"], rtol=1e-6)
    assert_allclose(table.pvalue[1:], case["pvalue"], rtol=1e-5)


def test_order_and_other_families_change_nothing():
    formulas = CASES["gamma"]["formulas"]
    table = compare(formulas[::-1], data_of("birthwt"), family="auto").anova()
    for family in "gamma", "gaussian":
        found = table[table.family.str.startswith(family)]
        assert_allclose(found.statistic[1:], CASES[family]["statistic"], rtol=1e-6)


def test_nesting_is_about_spans_and_offsets():
    data = simulated("poisson").assign(year=lambda d: 2000 + 10 * d.x)
    formulas = ["y ~ 1", "y ~ offset(x)", "y ~ I(3 * x + 1)", "y ~ year + I(year^2) + I(year^3)"]
    formulas += ["y ~ poly(x, 4) + z", "y ~ offset(z)", "y ~ x"]
    comparison = compare(formulas, data, family="poisson")
    assert list(comparison.anova(formulas[1:5]).df[1:]) == [1, 2, 2]
    for pair in (0, 1), (2, 5):
        with pytest.raises(sr.SelreportError, match="not nested"):
            comparison.anova([formulas[i] for i in pair])
    same = comparison.anova([formulas[2], "y ~ x"]).iloc[1]
    assert same.df == 0
    assert np.isnan(same.pvalue)


def test_poisson_inside_negative_binomial_is_tested_at_the_boundary():
    data = simulated("negbin(alpha=0.02)")
    comparison = compare(["y ~ x", "y ~ x + z"], data, family=["negbin", "poisson"])
    names, loglik = comparison.table.index, comparison.table.loglik.to_numpy()
    row = comparison.anova().loc[names[0]]
    assert (row.against, row.df) == (names[1], 1)
    assert row.statistic == pytest.approx(2 * (loglik[0] - loglik[1]))
    assert row.pvalue == pytest.approx(chi2.sf(row.statistic, 1) / 2)
    row = comparison.anova([names[2], names[1]]).loc[names[2]]
    assert row.pvalue == pytest.approx(chi2.sf(2 * (loglik[2] - loglik[1]), [1, 2]).mean())


def test_the_likelihood_explains_a_test_where_the_deviance_rises():
    table = compared("negbin").anova()
    assert (table.deviance.diff() > 0).any()
    assert_allclose(2 * table.loglik.diff()[1:], CASES["negbin"]["statistic"], rtol=1e-6)
    assert_allclose(table.loglik, compared("negbin").table.loglik)


def test_no_overdispersion_has_a_p_value_of_one():
    comparison = compare("y ~ 1", {"y": [2, 3] * 4}, family=["poisson", "negbin"])
    assert comparison.anova().pvalue.iloc[1] == 1


def test_a_free_power_is_tested_by_the_likelihood():
    comparison = compare(["Days ~ 1", "Days ~ Eth"], data_of("quine"), family="tweedie")
    statistic = 2 * comparison.table.loglik.diff().iloc[1]
    assert comparison.anova().pvalue.iloc[1] == pytest.approx(chi2.sf(statistic, 1))


def test_frequencies_equal_repeated_rows():
    data = simulated("gamma").assign(f=np.arange(150) % 3 + 1)
    nested = sr.nested("y ~ x + g + z")
    weighted = compare(nested, data, family="gamma", freq_weights="f").anova()
    repeated = compare(nested, data.loc[data.index.repeat(data.f)], family="gamma").anova()
    assert_allclose(weighted.select_dtypes("number"), repeated.select_dtypes("number"), rtol=1e-6)


@pytest.mark.parametrize(
    ("candidates", "names", "cause"),
    [
        (lambda: ["y ~ x", "y ~ z + g"], None, "not nested"),
        (lambda: ["y ~ x", "log(y) ~ x + z"], None, "No candidate is nested"),
        (lambda: ["y ~ x"], None, "two or more"),
        (lambda: ["y ~ x", "y ~ 1"], "y ~ x", "as a list"),
        (lambda: ["y ~ x", "y ~ 1"], ["y ~ x", "y ~ q"], "No candidate is named"),
        (lambda: ["y ~ x", sr.ridge("y ~ x + z", alphas=[1])], None, "penalised"),
        (lambda: ["y ~ 1", sr.stepwise("y ~ x + z")], None, "chose its terms"),
    ],
)
def test_refusals(candidates, names, cause):
    comparison = compare(candidates(), simulated("gamma"))
    with pytest.raises(sr.SelreportError, match=cause):
        comparison.anova(names)
