import pickle

import numpy as np
import pandas as pd
import pytest
from formulas.support import NEW, TRAIN, design_of, response_of
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import DataError, FormulaError
from selreport.formulas.elementwise import UFUNCS


@pytest.mark.parametrize(
    ("left", "event", "labelled", "expected"),
    [
        ("y", None, False, TRAIN.y),
        ("flag", "True", False, TRAIN.flag),
        ("g == 'b'", "True", False, TRAIN.g == "b"),
        ("h", "v", True, TRAIN.h == "v"),
        ("relevel(h, 'v')", "u", True, TRAIN.h == "u"),
        ("I(y / w)", None, False, TRAIN.y / TRAIN.w),
    ],
)
def test_values_and_event(left, event, labelled, expected):
    response = response_of(f"{left} ~ x")
    assert (response.event, response.labelled, response.transform) == (event, labelled, None)
    assert_array_equal(response.values, expected.astype(float))


def test_successes_and_failures():
    data = pd.DataFrame({"s": [1, 0, 3], "n": [4, 0, 3]})
    response = response_of("cbind(s, n - s) ~ 1", data)
    assert (response.values.tolist(), response.trials.tolist()) == ([0.25, 0, 1], [4, 0, 3])
    with pytest.raises(DataError, match=r"negative count.*-3"):
        response_of("cbind(s, s - n) ~ 1", data)


def test_unusable_responses_say_why():
    with pytest.raises(DataError, match="1 level"):
        response_of("g ~ x", TRAIN.assign(g="a"))
    with pytest.raises(DataError, match="n/a"):
        response_of("y ~ x", TRAIN.assign(y=["n/a", *TRAIN.y.astype(str)[1:]]))
    with pytest.raises(DataError, match="tied = 0"):
        response_of("log(tied) ~ x")
    with pytest.raises(FormulaError, match="matrix"):
        response_of("poly(y, 2) ~ x")


def test_new_rows_keep_the_training_event_and_state():
    response, complete = design_of("h ~ x").encoding.response({"h": ["v", None, "v"]})
    assert (response.values.tolist(), complete.tolist()) == ([1, 1], [True, False, True])
    scaled = design_of("scale(y) ~ x").encoding
    assert_allclose(scaled.response(NEW)[0].values, (NEW.y - TRAIN.y.mean()) / TRAIN.y.std())
    assert scaled.response(NEW.assign(y=None))[0].values.shape == (0,)
    with pytest.raises(DataError, match="'w'"):
        design_of("h ~ x").encoding.response({"h": ["w"]})


AT = np.array([[0.3, 1.7], [2.5, 4.1]])


@pytest.mark.parametrize(
    ("left", "value", "slope"),
    [
        ("log(y)", np.log(AT), 1 / AT),
        ("log(y + 1, 2)", np.log2(AT + 1), 1 / ((AT + 1) * np.log(2))),
        ("I(y / 1000)", AT / 1000, 1e-3),
        ("(y^0.5 - 1) / 0.5", 2 * (AT**0.5 - 1), AT**-0.5),
        ("I((-y)^2)", AT**2, 2 * AT),
        ("scale(y)", (AT - TRAIN.y.mean()) / TRAIN.y.std(), 1 / TRAIN.y.std()),
        ("y / max(y)", AT / TRAIN.y.max(), 1 / TRAIN.y.max()),
        ("qlogis(y / 50)", np.log(AT / (50 - AT)), 50 / (AT * (50 - AT))),
        ("pmin(y, 2)", np.minimum(AT, 2), AT < 2),
        ("ifelse(y > 2, y^2, y)", np.where(AT > 2, AT**2, AT), np.where(AT > 2, 2 * AT, 1)),
        ("round(y)", np.round(AT), 0),
        ("I(y > 2)", AT > 2, 0),
        ("root(2 * y)", np.cbrt(2 * AT), 2 / 3 * (2 * AT) ** (-2 / 3)),
    ],
)
def test_transform_and_slope(left, value, slope):
    response = response_of(f"{left} ~ x", namespace={"root": np.cbrt})
    transform = pickle.loads(pickle.dumps(response.transform))
    assert transform.column == "y"
    assert_allclose(transform(AT), value)
    assert_allclose(transform.slope(AT), slope, rtol=1e-9)


@pytest.mark.parametrize("name", sorted(UFUNCS))
def test_every_slope_matches_finite_differences(name):
    y = np.array([0.21, 0.55, 0.83]) + (name == "arccosh")
    arguments = "y" if getattr(np, name).nin == 1 else "y, 0.7 - y^2 / 2"
    transform = response_of(f"np.{name}({arguments}) ~ 1", pd.DataFrame({"y": y})).transform
    expected = (transform(y + 1e-6) - transform(y - 1e-6)) / 2e-6
    assert_allclose(transform.slope(y), expected, rtol=1e-6, atol=1e-9)


def test_transform_is_quiet_outside_its_domain():
    transform = response_of("log(y) ~ x").transform
    assert_array_equal(transform(np.array([-1, 0, np.inf])), [np.nan, -np.inf, np.inf])
    assert_array_equal(transform.slope(np.array([-1.0, 0])), [np.nan, np.inf])
    assert transform(np.float64(1)).shape == ()
