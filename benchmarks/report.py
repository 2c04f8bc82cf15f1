"""A first HTML report, against the comparison that it reports on.

The report's time takes in the nested validation, the findings, the held-out predictions, the
figures and the record, but not the import of matplotlib. On a million rows it should be under five
seconds.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from timing import Row, dataset, timed

import selreport as sr

SUBSETS = "medv ~ crim + zn + indus + chas + nox + rm + age + ptratio + lstat"
PRICES = ["price ~ log(carat)", "price ~ log(carat) + color + clarity"]


def million_rows() -> pd.DataFrame:
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.normal(size=(10**6, 5)), columns=list("abcde"))
    data["g"] = rng.choice(list("pqrst"), len(data))
    eta = 0.4 * data["a"] - 0.3 * data["b"] + 0.1 * data["c"] + 0.2 * (data["g"] == "p")
    return data.assign(count=rng.poisson(np.exp(eta)), event=rng.logistic(size=len(data)) < eta)


def jobs() -> Iterator[tuple]:
    quine = dataset("MASS", "quine")
    yield "6 count models", sr.nested("Days ~ Eth + Age"), quine, ["poisson", "negbin"]
    yield "lasso path", sr.lasso("Salary ~ ."), dataset("ISLR", "Hitters"), "gaussian"
    yield "512 subsets", sr.subsets(SUBSETS), dataset("MASS", "Boston"), "gaussian"
    yield "53,940 prices", PRICES, dataset("ggplot2", "diamonds"), ["gamma", "lognormal"]
    data = million_rows()
    for y, family in ("count", "poisson"), ("event", "binomial"):
        formulas = [f"{y} ~ a + b + g", f"{y} ~ a + b + c + d + e + g"]
        yield f"a million {y}s", formulas, data, family


def run() -> Iterator[Row]:
    sr.compare("Days ~ Eth", dataset("MASS", "quine")).to_html()  # imports what a report needs
    for job, candidates, data, family in jobs():
        compare = partial(sr.compare, candidates, data, family=family, n_jobs=1, progress=False)
        theirs, comparison = timed(compare)
        ours, _ = timed(comparison.to_html, most=1)  # a second would reuse the first's work
        yield f"HTML report, {job}", ours, "its comparison", theirs, None
