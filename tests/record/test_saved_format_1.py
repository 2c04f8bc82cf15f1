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


@pytest.mark.parametrize("name", sorted({*EXPECTED, *CASES}))
def test_a_stored_model_predicts_what_its_fit_did(name):
    found = answers(sr.load(FOLDER / f"{name}.json", NAMESPACE), ROWS)
    for key, expected in EXPECTED[name].items():
        # An interval rests on a quantile of t and a central difference, which vary by platform.
        rtol = 1e-8 if key == "interval" else 1e-11
        assert_allclose(found[key], np.array(expected, float), rtol=rtol)


def test_every_function_that_learns_has_a_case():
    formulas = " ".join(str(candidates[0]) for candidates, _ in CASES.values())
    assert set(LEARNERS) <= set(re.findall(r"([\w.]+)\(", formulas))


def test_every_function_that_a_file_may_name_is_still_there():
    assert {*(FOLDER / "functions.txt").read_text().split()} <= {*PLAIN, *OPERATORS}


def test_the_fields_mean_what_the_manual_says():
    saved = json.loads((FOLDER / "poisson.json").read_text())
    x = []
    for row in ROWS[:3].to_dict("records"):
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
    eta = x @ np.concatenate([term["coefficients"] for term in saved["terms"]])
    along = x @ np.array(saved["covariance"]["loadings"])
    se = np.sqrt(np.diag(along @ saved["covariance"]["matrix"] @ along.T))
    expected = np.exp(eta[:, None] + se[:, None] * [0, -1.6448536269514722, 1.6448536269514722])
    assert_allclose(EXPECTED["poisson"]["interval"][:3], expected, rtol=1e-12)
