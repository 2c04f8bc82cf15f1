"""Harrell's bootstrap with 200 resamples, against rms, and against a loop of statsmodels fits."""

from collections.abc import Iterator

import numpy as np
import patsy
import statsmodels.api as sm
from timing import Row, dataset, in_r, timed

import selreport as sr

TERMS = ["glu", "bmi", "ped", "age", "npreg", "bp"]
FITS = 200 * 11  # of each candidate: to a resample, and to ten folds within it


def run() -> Iterator[Row]:
    data = dataset("MASS", "Pima.te")
    formulas = [f"type ~ {' + '.join(TERMS[:k])}" for k in range(1, 7)]

    def seconds(candidates) -> float:
        options = {"family": "binomial", "n_jobs": 1, "progress": False}
        fresh = [sr.compare(candidates, data, **options) for _ in range(3)]
        return timed(lambda: fresh.pop().validate(200), most=3)[0]

    code = f"f <- lrm({formulas[-1]}, d, x = TRUE, y = TRUE); timed(validate(f, B = 200))"
    if theirs := in_r(code, data, "rms"):
        yield "one logistic model, 332 x 7", seconds(formulas[-1]), "rms::validate", theirs, None

    y, family = np.asarray(data["type"] == "Yes", float), sm.families.Binomial()
    designs = [np.asarray(patsy.dmatrix(x.split("~")[1], data)) for x in formulas]
    loop = timed(lambda: [sm.GLM(y, x, family).fit() for x in designs])[0]
    yield "the choice among six, 332 x 7", seconds(formulas), "statsmodels", loop * FITS, None
