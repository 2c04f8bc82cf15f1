import json
from importlib.metadata import version

import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.model_selection import KFold

import selreport as sr


class Halves:
    def split(self, X, y=None, groups=None):
        rows = np.arange(len(X))
        yield rows[::2], rows[1::2]
        yield rows[1::2], rows[::2]


def test_everything_that_a_record_cannot_hold_is_asked_for_at_once(claims, save):
    supplied = {
        "loss": lambda y, mu: abs(y - mu),
        "cv": Halves(),
        "bootstrap": np.random.RandomState(0).randint(89, size=(5, 89)),
        "var_weights": claims["years"].to_numpy(),
        "offset_2": claims["z"].to_numpy(),
    }
    namespace = {"cube": lambda x: x**3, "unused_secret": 1}
    candidates = ["y ~ cube(x)", sr.Candidate("y ~ x", offset=supplied["offset_2"])]
    shared = {key: value for key, value in supplied.items() if key != "offset_2"}
    path = save(sr.compare(candidates, claims, namespace=namespace, **shared))
    assert "unused_secret" not in path.read_text()

    with pytest.raises(sr.ArgumentError) as error:
        sr.reproduce(path, claims)
    for name in (*(f"{key}=" for key in supplied), "namespace={'cube'"):
        assert name in str(error.value)
    assert sr.reproduce(path, claims, namespace, **supplied).differences == ()

    other = sr.reproduce(path, claims, {"cube": lambda x: x**2}, **supplied)
    assert not other.ok
    assert not other.data_changed


@pytest.mark.parametrize("argument", ["offset", "freq_weights", "groups", "cv"])
@pytest.mark.parametrize("length", [89, 90])
def test_a_changed_array_is_changed_data(claims, save, argument, length):
    values = np.arange(length) % 3 + 1
    options = {"cv": 3, "bootstrap": 0, argument: values}
    path = save(sr.compare("y ~ x", claims, **options))
    assert sr.reproduce(path, claims, **{argument: values.astype(float).tolist()}).ok
    values[5] = 1
    outcome = sr.reproduce(path, claims, **{argument: values})
    assert [d.subject for d in outcome.differences if d.kind == "data"] == [argument]


def test_a_series_of_the_data_and_a_statsmodels_result_need_nothing(claims, save):
    fitted = smf.wls("y ~ z", claims, weights=claims["years"]).fit()
    path = save(sr.compare([fitted, "y ~ x"], claims, groups=claims["owner"], cv=3, bootstrap=0))
    assert sr.reproduce(path, claims).ok


def test_a_recorded_argument_cannot_be_replaced(saved, claims):
    with pytest.raises(sr.ArgumentError, match="doesn't ask for seed="):
        sr.reproduce(saved, claims, seed=4)


def test_a_record_holds_the_version_of_the_splitters_package(claims):
    comparison = sr.compare("y ~ z", claims, cv=KFold(3), bootstrap=0)
    assert json.loads(comparison.to_json())["versions"]["sklearn"] == version("scikit-learn")
