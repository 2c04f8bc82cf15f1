"""Tests of terms, and effects with their intervals, against R. See effects.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import dataset

import selreport as sr

R = json.loads(Path(__file__).with_name("effects.json").read_text())


def fit_of(case):
    data = dataset(*case["data"])
    return sr.compare(case["formula"], data, family=case["family"], cv=None, bootstrap=0).best


def named(case):
    return f"{case['formula']} [{case['family']}]"


@pytest.mark.parametrize("case", R["drop1"], ids=named)
def test_drop1(case):
    table = fit_of(case).drop1()
    assert list(table.index) == case["terms"]
    for column in ("df", "statistic", "pvalue", "aic"):
        if case[column] is not None:
            assert table[column].to_numpy() == pytest.approx(case[column], rel=1e-5, abs=0)


def test_drop1_by_the_sandwich():
    fit = fit_of({"data": ["MASS", "quine"], "formula": "Days ~ Eth + Age", "family": "poisson"})
    table = fit.drop1("HC3")
    assert table.at["Age", "statistic"] == pytest.approx(R["robust_age"])
    assert table.at["Eth", "pvalue"] == pytest.approx(fit.wald_pvalues("HC3")["Eth[T.N]"])


@pytest.mark.parametrize("case", R["effects"], ids=named)
def test_effects(case):
    fit = fit_of(case)
    table = fit.effects(case["variable"], by=case["by"], kind=case["kind"])
    keys = (
        case["value"] if case["by"] is None else list(zip(case["value"], case["at"], strict=True))
    )
    found = table.set_index("value" if case["by"] is None else ["value", "by"]).loc[keys]
    tolerance = 1e-4 if fit.cov_type == "bayesian" else 1e-6  # REML's search ends sooner
    ends = found[["mean", "lower", "upper"]].to_numpy()
    assert ends == pytest.approx(np.array(case["ends"]), rel=tolerance)
    assert table["rows"].sum() == fit.nobs
