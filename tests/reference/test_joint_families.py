"""Families with several predictors against pscl, glmmTMB, MASS and nnet, through models.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import dataset

import selreport as sr

CASES = json.loads(Path(__file__).with_name("models.json").read_text())


@pytest.mark.parametrize(
    "case", [case for case in CASES if "loglik" in case["expected"]], ids=lambda case: case["name"]
)
def test_likelihood_held_out_loss_and_predictions_equal_r(case):
    data, want = dataset(*case["data"]), case["expected"]
    n = len(data)
    comparison = sr.compare(
        sr.Candidate(**case["candidate"]), data, loss="nll", cv=np.arange(n) % 5, bootstrap=0
    )
    row = comparison.table.iloc[0]
    assert row["k"] == want["k"]
    assert row["loglik"] == pytest.approx(want["loglik"], abs=1e-3)
    assert row["cv"] == pytest.approx(want["cv"], rel=2e-4)
    predicted = np.asarray(comparison.best.predict(data.iloc[np.arange(8) * (n - 1) // 7]))
    np.testing.assert_allclose(predicted.reshape(8, -1)[:, 0], want["predictions"], 1e-3)
