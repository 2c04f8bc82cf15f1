"""Cross-validated lasso paths, against R's cv.glmnet on the same rows and folds.

glmnet is timed with its defaults, which stop the path early and solve it loosely; selreport solves
all 100 penalties. The answers, the cross-validated losses, are compared with a second run of
glmnet on those 100 penalties at a tight threshold.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from timing import Row, in_r, timed

import selreport as sr

JOBS = [("gaussian", 50_000, 20), ("poisson", 5_000, 15), ("gaussian", 200, 2_000)]
GLMNET = """
x <- as.matrix(d[grep("^x", names(d))])
run <- function(...) cv.glmnet(x, d$y, family = "{family}", foldid = d$fold, ...)
list(seconds = timed(run()), cv = run(lambda = c({alphas}), thresh = 1e-16, maxit = 1e8)$cvm)
"""


def simulate(family: str, n: int, p: int) -> pd.DataFrame:
    """Return correlated predictors, of which five matter, and a response."""
    rng = np.random.RandomState(0)
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    eta = x[:, :5] @ [1, -0.8, 0.6, -0.4, 0.2]
    y = rng.poisson(np.exp(0.5 + 0.3 * eta)) if family == "poisson" else eta + rng.normal(size=n)
    return pd.DataFrame(np.column_stack([x, y]), columns=[*(f"x{j}" for j in range(p)), "y"])


def run() -> Iterator[Row]:
    """Yield the job, our seconds, the peer, its seconds, and the largest difference in answers."""
    for family, n, p in JOBS:
        data, fold = simulate(family, n, p), np.arange(n) % 10 + 1
        options = {"family": family, "cv": fold, "bootstrap": 0, "n_jobs": 1, "progress": False}
        seconds, comparison = timed(partial(sr.compare, sr.lasso("y ~ ."), data, **options), 2)
        alphas = ",\n".join(map(repr, comparison.table["alpha"].tolist()))
        peer = in_r(GLMNET.format(family=family, alphas=alphas), data.assign(fold=fold), "glmnet")
        if peer is not None:
            difference = np.abs(comparison.table["cv"].to_numpy() - peer["cv"]).max()
            job = f"10-fold lasso path, {family}, {n:,} x {p:,}"
            yield job, seconds, "cv.glmnet", peer["seconds"], float(difference)
