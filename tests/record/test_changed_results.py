import json

import numpy as np
import pandas as pd
import pytest

import selreport as sr


def subjects(outcome):
    assert not outcome.data_changed
    return [difference.subject for difference in outcome.differences]


def scaled(value, factor):
    if isinstance(value, dict):
        return {key: scaled(item, factor) for key, item in value.items()}
    if isinstance(value, list):
        return [scaled(item, factor) for item in value]
    return value * factor if isinstance(value, float) else value


def test_floating_point_noise_is_no_difference(record, save, claims):
    assert sr.reproduce(save(scaled(record, 1 + 1e-9)), claims).ok


def test_a_change_to_any_column_is_seen(record, save, claims):
    table = record["table"]
    table["rows"][2][1:] = ["b", "c", 90, *(x * 1.001 + 1e-4 for x in table["rows"][2][4:])]
    outcome = sr.reproduce(save(record), claims)
    assert subjects(outcome) == [f"table.{column}" for column in table["columns"][1:]]
    assert "the results differ" in repr(outcome)


@pytest.mark.parametrize(
    ("place", "change", "subject"),
    [
        (("table", "rows", 0, 7), lambda x: x + 1e-3, "table.aic"),
        (("table", "rows", 0, 0), lambda x: "y ~ 2", "table.candidate"),
        (("table", "rows"), lambda x: [*x, x[0]], "table"),
        (("picks", "bic"), lambda x: "y ~ 1", "picks.bic"),
        (("picks",), lambda x: {"aic": x["aic"]}, "picks.bic"),
        (("chosen", "candidate"), lambda x: "y ~ 1", "chosen"),
        (("chosen", "coefficients", 1, 1), lambda x: x * 1.0001, "chosen.coefficients"),
        (("chosen", "coefficients", 1, 2), lambda x: x * 0.9999, "chosen.coefficients"),
        (("chosen", "coefficients"), lambda x: x[:1], "chosen.coefficients"),
        (("chosen", "dispersion"), lambda x: 2, "chosen.dispersion"),
        (("validation", "cv"), lambda x: x * 0.9999, "validation.cv"),
        (("validation", "frequencies"), lambda x: [[0, 1.0]], "validation.frequencies"),
        (("validation",), lambda x: None, "validation"),
        (("findings",), lambda x: [], "findings.rows_dropped"),
        (("rows", "used"), lambda x: 90, "rows.used"),
        (("rule",), lambda x: "aic", "rule"),
        (("loss",), lambda x: "mae", "loss"),
        (("resamples", "sha256"), lambda x: "0" * 64, "resamples"),
        (("call", "arguments", "seed"), lambda x: 1, "folds"),
    ],
)
def test_an_edited_result_is_a_difference(record, save, claims, place, change, subject):
    parent = record
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = change(parent[place[-1]])
    assert subject in subjects(sr.reproduce(save(record), claims))


def test_what_another_release_adds_is_only_a_note(record, save, claims):
    record["versions"]["selreport"] = "0.2.0.dev"
    record["findings"] = []
    for row in (record["table"]["columns"], *record["table"]["rows"]):
        row.pop()
    outcome = sr.reproduce(save(record), claims)
    assert outcome.ok
    assert {"findings.rows_dropped", "table.boot_632plus"} <= {n.subject for n in outcome.notes}


def test_picks_may_swap_on_an_exact_tie(claims, save):
    comparison = sr.compare(["y ~ x + z", "y ~ z + x"], claims, cv=3, bootstrap=0)
    text = comparison.to_json().replace('"aic": "y ~ x + z"', '"aic": "y ~ z + x"')
    assert text != comparison.to_json()
    assert sr.reproduce(save(text), claims).ok


@pytest.mark.parametrize("family", ["binomial", "binomial(cloglog)"])
def test_a_separated_fit_survives_last_bit_noise(save, family):
    x, z = np.random.RandomState(0).normal(size=(2, 40))
    frame = pd.DataFrame({"y": x > 0, "x": x, "z": z})
    comparison = sr.compare(sr.subsets("y ~ x + z"), frame, family=family, bootstrap=20)
    assert "separation" in {finding.code for finding in comparison.findings}
    noisy = frame.assign(x=np.nextafter(x, z), z=np.nextafter(z, x))
    assert sr.reproduce(save(comparison), noisy).differences == ()


@pytest.mark.parametrize("bootstrap", [0, 10])
def test_the_likelihood_of_a_perfect_fit_is_noise(save, bootstrap):
    x = np.random.RandomState(0).normal(size=30)
    frame = pd.DataFrame({"x": x, "y": 2 * x + 1})
    path = save(sr.compare(["y ~ 1", "y ~ x"], frame, bootstrap=bootstrap))
    assert sr.reproduce(path, frame.assign(x=x + 1e-14 * x**2)).differences == ()


@pytest.mark.parametrize(("intercept", "same"), [(1e-16, True), (1e-6, False)])
def test_an_empty_path_on_centred_data_may_round_its_intercept(save, intercept, same):
    data = pd.DataFrame(np.random.RandomState(0).normal(size=(50, 2)), columns=["y", "x"])
    data -= data.mean()
    record = json.loads(sr.compare(sr.lasso("y ~ x", [10.0]), data, bootstrap=0).to_json())
    record["chosen"]["coefficients"][0][1] += intercept
    assert sr.reproduce(save(record), data).ok == same
