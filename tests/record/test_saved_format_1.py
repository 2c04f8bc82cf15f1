"""Models saved in format 1 open, and predict what their fits did. They are never regenerated."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_cases import CASES, NAMESPACE, answers, completed

import selreport as sr
from selreport.formulas.functions import LEARNERS, OPERATORS, PLAIN

FOLDER = Path(__file__).parent / "saved_1"
ROWS = completed(pd.DataFrame(json.loads((FOLDER / "rows.json").read_text())))
EXPECTED = dict(map(json.loads, (FOLDER / "predictions.jsonl").read_text().splitlines()))
VANISHED = (ROWS.g.eq("b") & ROWS.x.notna()).to_numpy()
Z = np.array([0, -1.6448536269514722, 1.6448536269514722])


@pytest.mark.parametrize("name", sorted({*EXPECTED, *CASES}))
def test_a_stored_model_predicts_what_its_fit_did(name):
    found = answers(sr.load(FOLDER / f"{name}.json", NAMESPACE), ROWS)
    if name in ("zi_negbin", "three_parts"):
        # No ends are stored where the inflation has vanished. The last test checks zi_negbin's.
        found["interval"] = interval = np.array(found["interval"])
        mean, lower, upper = interval[VANISHED].T
        assert ((lower < mean) & (mean < upper)).all()
        interval[VANISHED, 1:] = np.nan
    for key, expected in EXPECTED[name].items():
        # An interval rests on a quantile of t and a central difference, which vary by platform.
        rtol = 1e-8 if key == "interval" else 1e-11
        assert_allclose(found[key], np.array(expected, float), rtol=rtol)


def test_every_function_that_learns_has_a_case():
    formulas = " ".join(str(candidates[0]) for candidates, _ in CASES.values())
    assert set(LEARNERS) <= set(re.findall(r"([\w.]+)\(", formulas))


def test_every_function_that_a_file_may_name_is_still_there():
    assert {*(FOLDER / "functions.txt").read_text().split()} <= {*PLAIN, *OPERATORS}


def interval_by_hand(name, rows, width=None):
    """Return the mean and its 90% interval from the first `width` columns, under a log link."""
    saved = json.loads((FOLDER / f"{name}.json").read_text())
    x = []
    for row in rows.to_dict("records"):
        x.append([])
        for term in saved["terms"]:
            columns = np.ones(1)
            for part in term["parts"]:
                variable = saved["variables"][part["variable"]]
                value = row[variable["value"]["column"]]
                if variable["levels"]:
                    column = part["indicators"][variable["levels"].index(value)]
                    value = np.arange(part["width"]) == column
                columns = np.kron(value, columns)
            x[-1] += [*columns]
    x = np.array(x)[:, :width]
    eta = x @ np.concatenate([term["coefficients"] for term in saved["terms"]])[:width]
    along = x @ np.array(saved["covariance"]["loadings"])[:width]
    se = np.sqrt(np.diag(along @ saved["covariance"]["matrix"] @ along.T))
    return np.exp(eta[:, None] + se[:, None] * Z)


def test_the_fields_mean_what_the_manual_says():
    expected = interval_by_hand("poisson", ROWS[:3])
    assert_allclose(EXPECTED["poisson"]["interval"][:3], expected, rtol=1e-12)


def test_a_row_whose_inflation_has_vanished_has_the_interval_of_its_count():
    found = sr.load(FOLDER / "zi_negbin.json").predict_interval(ROWS[VANISHED], 0.1)
    assert len(found) == 4
    count = interval_by_hand("zi_negbin", ROWS[VANISHED], width=4)
    extra = np.array(EXPECTED["zi_negbin"]["zero"], float)[VANISHED, None]
    assert_allclose(found, count * (1 - extra), rtol=1e-8)
