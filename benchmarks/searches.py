"""Stepwise selection against MASS::stepAIC, and all subsets against statsmodels and MuMIn."""

import subprocess
import sys
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from timing import in_r, installed, timed

import selreport as sr

OPTIONS = {"family": "binomial", "cv": None, "n_jobs": 1, "progress": False}
STEP_AIC = """
rows <- as.matrix(d[startsWith(names(d), "resample")]) + 1
d <- d[!startsWith(names(d), "resample")]
losses <- matrix(NA, nrow(d), ncol(rows))
seconds <- timed(for (b in seq_len(ncol(rows))) {
  train <- d[rows[, b], ]
  mu <- predict(stepAIC(glm(y ~ ., binomial, train), trace = 0), d, type = "response")
  losses[-rows[, b], b] <- -2 * dbinom(d$y, 1, mu, log = TRUE)[-rows[, b]]
})
list(seconds = seconds, boot_loo = mean(rowMeans(losses, na.rm = TRUE), na.rm = TRUE))
"""
DREDGE = """
largest <- glm(y ~ ., binomial, d, na.action = na.fail)
list(seconds = timed(found <- dredge(largest)), aicc = sort(found$AICc))
"""
MEMORY = """
import resource, sys
import numpy as np, pandas as pd, selreport as sr
rng = np.random.RandomState(0)
data = pd.DataFrame(rng.normal(size=(500, 15))).add_prefix("x").assign(y=rng.randint(2, size=500))
sr.compare(sr.subsets("y ~ ."), data, family="binomial", cv=None, bootstrap=0, n_jobs=1,
           progress=False)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
"""


def simulate() -> pd.DataFrame:
    """Return 500 rows of nine correlated predictors, of which four matter, and a 0/1 response."""
    rng = np.random.RandomState(0)
    x = rng.normal(size=(500, 9)) + 0.5 * rng.normal(size=(500, 1))
    y = rng.logistic(size=500) < x[:, :4] @ [0.8, -0.6, 0.4, 0.2]
    return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(int))


def run() -> Iterator[tuple[str, float, str, float, float]]:
    """Yield the job, our seconds, the peer, its seconds, and the largest difference in answers."""
    data = simulate()
    rows = np.random.RandomState(1).randint(len(data), size=(200, len(data)))
    job = "Backward AIC in 200 resamples, logistic 500 x 9"
    seconds, table = timed(
        lambda: sr.compare(sr.stepwise("y ~ ."), data, bootstrap=rows, **OPTIONS).table
    )
    if peer := in_r(STEP_AIC, data.join(pd.DataFrame(rows.T).add_prefix("resample")), "MASS"):
        difference = abs(table["boot_loo"].iloc[0] - peer["boot_loo"])
        yield job, seconds, "stepAIC", peer["seconds"], difference

    job = "Criteria of 512 subsets, logistic 500 x 9"
    seconds, table = timed(
        lambda: sr.compare(sr.subsets("y ~ ."), data, bootstrap=0, **OPTIONS).table
    )
    if installed("statsmodels"):
        peer_seconds, aic = timed(lambda: formula_loop(data))
        yield job, seconds, "statsmodels", peer_seconds, np.abs(np.sort(table["aic"]) - aic).max()
    if peer := in_r(DREDGE, data, "MuMIn"):
        difference = np.abs(np.sort(table["aicc"]) - peer["aicc"]).max()
        yield job, seconds, "MuMIn", peer["seconds"], difference


def formula_loop(data: pd.DataFrame) -> list[float]:
    from statsmodels.api import families, formula

    terms = data.columns[:-1]
    return sorted(
        formula.glm(f"y ~ {' + '.join(subset) or 1}", data, family=families.Binomial()).fit().aic
        for size in range(len(terms) + 1)
        for subset in combinations(terms, size)
    )


def peak_memory() -> int:
    """Return the most bytes held by a new process that compares 32,768 logistic subsets."""
    return int(subprocess.check_output([sys.executable, "-c", MEMORY]))


if __name__ == "__main__":
    for job, ours, peer, theirs, difference in run():
        print(f"{job}: {ours:.3f} s; {peer} {theirs:.3f} s, {theirs / ours:.1f}x; {difference:.1e}")
    print(f"32,768 subsets: {peak_memory() / 1e6:.0f} MB at the peak")
