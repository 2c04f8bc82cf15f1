import json
from pathlib import Path

import pytest
from support import dataset

import selreport as sr

CASES = json.loads(Path(__file__).with_name("performance.json").read_text())


@pytest.mark.parametrize("formula", CASES)
def test_auc_and_calibration_equal_proc_and_glm(formula):
    comparison = sr.compare(
        formula, dataset("MASS", "Pima.tr"), family="binomial", cv=None, bootstrap=0
    )
    found = comparison.performance(dataset("MASS", "Pima.te")).iloc[0]
    assert dict(found[list(CASES[formula])]) == pytest.approx(CASES[formula], abs=1e-7)
