"""The searches against MASS::stepAIC and leaps::regsubsets, whose answers expected.R stores."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import dataset

import selreport as sr

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())


def term_set(labels):
    return {frozenset(label.replace(" ", "").split(":")) for label in labels} - {frozenset("1")}


def found(formula):
    return term_set(formula.split(" ~ ")[1].split(" + "))


@pytest.mark.parametrize(
    "case",
    EXPECTED["stepAIC"],
    ids=lambda case: "-".join(case[key] for key in ("data", "family", "direction", "criterion")),
)
def test_stepwise_equals_stepaic(case):
    search = sr.stepwise(case["formula"], case["direction"], case["criterion"])
    data = dataset(case["package"], case["data"])
    row = sr.compare(search, data, family=case["family"], cv=None, bootstrap=0).table.iloc[0]
    assert found(row["formula"]) == term_set(case["terms"])
    assert row[case["criterion"]] == pytest.approx(case["value"], abs=1e-5)


@pytest.mark.parametrize("case", EXPECTED["leaps"], ids=lambda case: f"{len(case['rss'])} terms")
def test_best_subset_equals_leaps(case):
    data = dataset(case["package"], case["data"])
    table = sr.compare(sr.best_subset(case["formula"]), data, cv=None, bootstrap=0).table
    assert list(map(found, table["formula"])) == list(map(term_set, case["terms"]))
    np.testing.assert_allclose(table["train_err"] * len(data), case["rss"], rtol=1e-9)
