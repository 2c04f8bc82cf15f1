"""Whole comparisons against R. expected.R computes the answers in cases.json."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import dataset

import selreport as sr

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
TOLERANCE = {"df_tic": 1e-3, "tic": 1e-4, "cv_se": 2e-5}  # R's TIC uses finite differences


def lehmer_resamples(count, n):
    draws = [pow(48271, step, 2**31 - 1) % n for step in range(1, count * n + 1)]
    return np.reshape(draws, (count, n))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_table_and_picks_equal_r(case):
    options, expected = dict(case["options"]), case["expected"]["table"]
    folds, resamples = options.pop("folds"), options.pop("resamples")
    n = next(iter(expected.values()))["n"]
    comparison = sr.compare(
        {name: sr.Candidate(**spec) for name, spec in case["candidates"].items()},
        dataset(*case["data"]),
        cv=folds if folds == "loo" else np.arange(n) % folds,
        bootstrap=lehmer_resamples(resamples, n) if resamples else 0,
        **options,
    )
    table = comparison.table
    for name, row in expected.items():
        for column, value in row.items():
            slack = 2e-6 * abs(row["cv"]) if column == "cv_diff_se" else 0
            wanted = pytest.approx(value, rel=TOLERANCE.get(column, 2e-6), abs=slack)
            assert table.loc[name, column] == wanted, (name, column)
    for rule, name in case["expected"]["picks"].items():
        column = "cv" if rule.startswith("cv") else rule
        picked = expected[comparison.picks[rule]]
        assert picked[column] == pytest.approx(expected[name][column], rel=1e-8), rule
