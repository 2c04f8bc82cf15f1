"""The cases of expected.R, with R's answers."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from support import dataset

import selreport as sr

CASES = json.loads(Path(__file__).with_name("expected.json").read_text())


def position(column):
    return column.factorize()[0] + 1


def data_of(name):
    if name == "birthwt":
        data = dataset("MASS", "birthwt")
        return data.assign(cluster=data.age)
    if name == "insurance":
        data = dataset("MASS", "Insurance")
        ranks = {column: position(data[column]) for column in ("Age", "Group")}
        return data.assign(**ranks, cluster=np.arange(64) % 8)
    if name == "quine":
        return dataset("MASS", "quine").assign(cluster=np.arange(1, 147) % 12)
    data = dataset("datasets", "esoph")
    age = position(data.agegp)
    return data.assign(age=15 + 10 * age, dose=position(data.alcgp), cluster=age)


@cache
def compared(name, groups=None):
    case = CASES[name]
    options = {"family": case["family"], "var_weights": case["weights"], "groups": groups}
    return sr.compare(case["formulas"], data_of(case["set"]), cv=None, bootstrap=0, **options)


def largest(name, groups=None):
    return compared(name, groups)[CASES[name]["formulas"][-1]]


def r_order(name):
    """Return our coefficients' names in R's order."""
    ours = {
        label.replace("[T.", "").replace("]", "").replace("Intercept", "(Intercept)"): label
        for label in largest(name).params.index
    }
    return [ours[label] for label in CASES[name]["names"]]
