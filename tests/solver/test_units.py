"""The units of a response, its weights or its exposure change no pick, up to a stated limit."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr

RNG = np.random.RandomState(0)
DATA = pd.DataFrame(RNG.uniform(-1, 1, (50, 3)), columns=list("uvz"))
DATA["y"] = RNG.gamma(8, np.exp(0.5 * DATA["u"] + 0.15 * DATA["v"]))
DATA["w"] = RNG.uniform(0.5, 1, 50)
DATA["y"] /= DATA["y"].max()
LINKS = {
    "gaussian": "identity log inverse sqrt",
    "gamma": "log inverse identity",
    "inverse_gaussian": "log inverse_squared inverse identity",
    "quasipoisson": "log identity sqrt",
    "tweedie": "log",
    "lognormal": "log",
}


def compared(family, y=1.0, w=1.0, role="var_weights"):
    data = DATA.assign(y=DATA["y"] * y, w=DATA["w"] * w)
    formulas, options = ["y ~ 1", "y ~ u", "y ~ u + v + z"], {role: "w", "bootstrap": 0}
    return sr.compare(formulas, data, family=family, **options)


def assert_alike(scaled, plain):
    assert scaled.best.formula == plain.best.formula
    assert scaled.best.tvalues["u"] == pytest.approx(plain.best.tvalues["u"], rel=1e-4)
    for column in "aic", "tic":
        if column in plain.table:
            gaps = (np.diff(each.table[column].to_numpy(float)) for each in (scaled, plain))
            np.testing.assert_allclose(*gaps, atol=1e-3)


@pytest.mark.parametrize(
    "family", [f"{name}({link})" for name, links in LINKS.items() for link in links.split()]
)
def test_the_pick_is_the_same_just_inside_the_limits(family):
    plain = compared(family)
    for y, w in (0.9e40, 0.9e30), (2e-40, 2e-30), (0.9e40, 2e-30), (2e-40, 0.9e30):
        assert_alike(compared(family, y, w), plain)


@pytest.mark.parametrize("family", ["gaussian(log)", "gamma", "inverse_gaussian"])
def test_the_units_of_an_exposure_change_only_the_intercept(family):
    plain = compared(family, role="exposure")
    for y, w in (0.9e40, 2e-30), (2e-40, 0.9e30):
        assert_alike(compared(family, y, w, "exposure"), plain)


@pytest.mark.parametrize("y", [1e-9, 1e-15, 2e-40, 1e6 / 3, 0.9e40])
def test_auto_picks_the_same_family_and_terms(y):
    plain, scaled = (
        sr.compare(["y ~ 1", "y ~ u"], DATA.assign(y=DATA["y"] * each), bootstrap=0, family="auto")
        for each in (10, y)
    )
    assert (scaled.best.formula, scaled.best.family) == (plain.best.formula, plain.best.family)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "auto"])
@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"y": 3e80}, r"response 'y' is 3e\+80, .* divide it by 1e\+80"),
        ({"y": 3e-170}, "from 1e-40 to 1e.40, .* divide it by 1e-170"),
        ({"w": 1e40}, "the weights"),
        ({"w": 1e-40, "role": "exposure"}, "the exposure"),
    ],
)
def test_a_scale_past_the_limit_is_refused(family, units, message):
    with pytest.raises(sr.DataError, match=message):
        compared(family, **units)
