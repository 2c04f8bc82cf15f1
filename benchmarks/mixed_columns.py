"""Counts with numbers beside factors, on ten folds. glum gets a prebuilt matrix."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scale import alone, factors
from timing import Row, installed, timed

import selreport as sr

_JOBS = {
    "1,000,000 rows, 5 numbers and 2 factors": ("y ~ .", (10**6, (20, 10), False, 5)),
    "50,000 rows, date * site, 100 sites": ("y ~ x1 + date * f0", (50_000, (100,))),
}


def _ours(formula, design):
    data = factors(*design)
    if "date" in formula:
        data["date"] = 2020 + data["x0"] / 10
    call = partial(sr.compare, formula, data, family="poisson", cv=10, bootstrap=0, n_jobs=1)
    seconds, comparison = timed(partial(call, progress=False), 3)
    return seconds, comparison.best.fittedvalues.to_numpy()


def run() -> Iterator[Row]:
    data = factors(20_000, (5,), False, 5)
    rng = np.random.RandomState(1)
    data["y"] = rng.poisson(np.exp(0.4 * data["x0"]) * rng.gamma(2, 0.5, len(data)))
    call = partial(sr.compare, "y ~ .", data, cv=10, bootstrap=200, n_jobs=1, progress=False)
    ours, poisson = (timed(partial(call, family=each))[0] for each in ("negbin", "poisson"))
    yield "negbin, 20,000 rows, 200 resamples", ours, "thrice our Poisson", 3 * poisson, None

    if not installed("glum"):
        return
    import tabmat
    from glum import GeneralizedLinearRegressor

    for job, (formula, design) in _JOBS.items():
        (ours, fitted), peak = alone(_ours, formula, design)
        data = factors(*design)
        y = data.pop("y").to_numpy()
        # glum gets the date already centred, and the model is the same.
        terms = "1 + x1 + x0 * f0" if "date" in formula else " + ".join(["1", *data])
        x = tabmat.from_formula(terms, data, ensure_full_rank=True)
        glum, fold = (
            GeneralizedLinearRegressor(family="poisson", alpha=0, fit_intercept=False),
            np.arange(len(y)) % 10,
        )
        seconds = timed(lambda g=glum, x=x, y=y, f=fold: g.fit(x, y, 1.0 * (f > 0)).predict(x))[0]
        gap = np.abs(glum.fit(x, y).predict(x) - fitted).max()
        yield f"{job} ({peak:.2f} GB)", ours, "eleven glum fits", 11 * seconds, gap
