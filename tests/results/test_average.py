"""Averaging by a criterion, against MuMIn 1.48.11.

a <- model.avg(dredge(lm(y ~ x1 + x2 + x3 + x4, cement)))
a <- model.avg(dredge(glm(Days ~ Eth * Sex + Lrn, poisson, quine), rank = "BIC"))
coefTable(a, full = TRUE); coefTable(a); sw(a)
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import dataset, simulated, small

import selreport as sr

CEMENT = {
    "Intercept": (65.714876601717, 25.751417073728, 65.714876601717, 25.751417073728),
    "x1": (1.444984642940, 0.256704646726, 1.4560795664137, 0.224161010624),
    "x2": (0.495267337976, 0.300891674915, 0.6108553116540, 0.202627666269),
    "x3": (-0.014887175320, 0.220426892993, -0.0714845379984, 0.478812916222),
    "x4": (-0.158247492145, 0.285197827271, -0.4977608947332, 0.294700133799),
}
QUINE = {
    "Intercept": (2.981053075682, 0.0460908518475, 2.9810530756818, 0.0460908518475),
    "Eth[T.N]": (-0.730517772793, 0.0614046999139, -0.7305177727931, 0.0614046999139),
    "Sex[T.M]": (0.053618036563, 0.0543019437447, 0.0536181245541, 0.0543019448599),
    "Lrn[T.SL]": (0.115329983937, 0.0549904432186, 0.1278186647883, 0.0418940948694),
    "Eth[T.N]:Sex[T.M]": (0.339780845648, 0.0867493084482, 0.3408447782829, 0.0847724633313),
}


def quick(candidates, data, **options):
    return sr.compare(candidates, data, cv=None, bootstrap=0, **options)


def coefficients(average):
    return pd.concat(
        [average.params, average.bse, average.conditional, average.conditional_bse], axis=1
    )


@pytest.mark.parametrize("together", [True, False])
def test_cement_by_aicc(together):
    comparison = quick(sr.subsets("y ~ x1 + x2 + x3 + x4"), dataset("MASS", "cement"))
    if not together:
        comparison = quick(list(comparison), dataset("MASS", "cement"))
    average = comparison.average()
    np.testing.assert_allclose(coefficients(average).loc[list(CEMENT)], [*CEMENT.values()], 1e-8)
    importance = [0.992380276648, 0.810776837866, 0.208257278243, 0.317918691122]
    np.testing.assert_allclose(average.importance[["x1", "x2", "x3", "x4"]], importance, 1e-9)


def test_quine_by_bic():
    subsets = sr.subsets("Days ~ Eth * Sex + Lrn")
    average = quick(subsets, dataset("MASS", "quine"), family="poisson").average("bic")
    table, expected = coefficients(average).loc[list(QUINE)].to_numpy(), np.array([*QUINE.values()])
    np.testing.assert_allclose(table[:, ::2], expected[:, ::2], 1e-7)
    # R takes the information from the iteration before its last.
    np.testing.assert_allclose(table[:, 1::2], expected[:, 1::2], 1e-4)
    assert average.importance["Eth:Sex"] == pytest.approx(0.996878542075)


def test_predictions_average_the_means_even_where_coefficients_are_refused():
    data = simulated("gamma")
    comparison = quick(["y ~ x", "log(y) ~ x + z", sr.Candidate("y ~ g + x", "gamma")], data)
    average, new = pickle.loads(pickle.dumps(comparison.average("aic"))), data[:5].copy()
    new.loc[2, "z"] = np.nan
    np.testing.assert_allclose(average.weights, comparison.table.weight_aic)
    for rows in (None, new):
        expected = sum(w * comparison[name].predict(rows) for name, w in average.weights.items())
        pd.testing.assert_series_equal(average.predict(rows), expected)


@pytest.mark.parametrize(
    ("candidates", "cause"),
    [
        (["y ~ x", sr.Candidate("y ~ x", "gamma")], "differ in link"),
        (["y ~ x", "log(y) ~ x"], "different scales"),
        (["y ~ g", "y ~ 0 + g"], "code g differently"),
        (["y ~ g", "y ~ C(g, Sum)"], "differently"),
        (["y ~ g", "y ~ relevel(g, 'b')"], "differently"),
        (["y ~ x * g", "y ~ g + x:g"], "differently"),
        (["y ~ C(g, Poly([1, 2, 3]))", "y ~ C(g, Poly([1, 2, 9]))"], "differently"),
        (["y ~ bs(x, df=4)", "y ~ bs(x, df=5)"], "different bases"),
    ],
)
def test_coefficients_that_differ_in_meaning_are_refused(candidates, cause):
    average = quick(candidates, simulated("gamma")).average()
    assert average.weights.sum() == pytest.approx(1)
    for name in ("params", "bse", "conditional", "conditional_bse"):
        with pytest.raises(sr.SelreportError, match=cause):
            getattr(average, name)


def test_other_spellings_of_a_term_are_one_term():
    data, first = simulated("gaussian").eval("u = x + 2"), "y ~ log(u) + z * g"
    plain = quick([first, "y ~ log(u) + z * g + x"], data).average()
    respelt = quick([first, "y ~ factor(g) * z + np.log(u) + x"], data).average()
    pd.testing.assert_frame_equal(coefficients(respelt), coefficients(plain))
    pd.testing.assert_series_equal(respelt.importance, plain.importance)


def test_a_negligible_candidate_still_gives_its_conditional_coefficient():
    data = simulated("gaussian", 2000).eval("y = y + 100 * x")
    comparison = quick(["y ~ x", "y ~ z"], data)
    average = comparison.average()
    assert average.weights["y ~ z"] == average.params["z"] == 0
    assert average.conditional["z"] == pytest.approx(comparison["y ~ z"].params["z"])


def test_a_diverging_coefficient_has_no_standard_error():
    data = simulated("binomial").assign(rare=lambda d: (d.y == 1) & (d.z > 0.9))
    bse = quick(["y ~ x", "y ~ x + rare"], data, family="binomial").average().bse
    assert bse.isna().to_dict() == {"Intercept": False, "x": False, "rare[T.True]": True}


def test_quasi_families_are_weighted_by_qaic():
    comparison = quick(["k ~ 1", "k ~ x"], small(), family="quasipoisson")
    np.testing.assert_allclose(comparison.average("qaic").weights, comparison.table.weight_qaic)
    with pytest.raises(sr.SelreportError, match="by='qaic' or 'qaicc'"):
        comparison.average("aicc")
    with pytest.raises(sr.SelreportError, match="Did you mean 'stacking'"):
        comparison.average("stack")
