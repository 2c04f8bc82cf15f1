"""Time 10 folds and 200 resamples of smooths and random effects against mgcv and lme4.

Usage: python benchmarks/smooths.py [--large] [--crossed] [--no-r]

Times are CPU seconds on one thread. R's are those of a few training sets, scaled up to the 211
fits, and leave out prediction. --large runs ten folds on 500,000 rows with 5,000 levels instead,
and --crossed ten folds with 2,000 levels crossed with 300.
"""

import io
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import selreport as sr

FITS = 211
SMOOTHS, MIXED = "y ~ s(x) + s(z) + w", "y ~ x + w + (1 | g)"
CROSSED = f"{MIXED} + (1 | h)"
R = """
suppressMessages(library({package}))
d <- read.csv(file("stdin"), stringsAsFactors = TRUE)
fit <- function(d) suppressWarnings({call})
invisible(fit(d[seq_len(500), ]))
set.seed(1)
resamples <- lapply(seq_len({times}), function(i) d[sample(nrow(d), replace = TRUE), ])
cat(sum(system.time(for (each in resamples) fit(each))[1:2]) / {times})
"""


def simulate(n, family, levels):
    rng = np.random.RandomState(0)
    x, z, w = rng.uniform(size=(3, n))
    g = rng.randint(levels, size=n)
    eta = np.sin(2 * np.pi * x) + 4 * (z - 0.5) ** 2 - w + rng.normal(0, 0.4, levels)[g]
    y = {
        "gaussian": eta + rng.normal(size=n),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": 1 * (rng.logistic(size=n) < eta),
    }[family]
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": np.char.add("g", g.astype(str))})


def ours(formula, data, family, bootstrap=200):
    start = time.process_time()
    sr.compare(
        formula,
        data,
        family=family,
        cv=10,
        bootstrap=bootstrap,
        rule="cv_min",
        n_jobs=1,
        progress=False,
    )
    return time.process_time() - start


def theirs(package, call, data):
    script = R.format(package=package, call=call, times=max(1, min(10, 15_000 // len(data))))
    data.to_csv(text := io.StringIO(), index=False)
    done = subprocess.run(
        ["Rscript", "-e", script], input=text.getvalue(), capture_output=True, text=True, check=True
    )
    return FITS * float(done.stdout)


def peers(formula, family, data):
    if formula != SMOOTHS:
        return {"glmer": theirs("lme4", f"glmer({formula}, d, {family})", data)}
    return {
        "gam": theirs("mgcv", f"gam({formula}, {family}, d, method = 'REML')", data),
        "bam": theirs("mgcv", f"bam({formula}, {family}, d, discrete = TRUE)", data),
    }


def main():
    ours(SMOOTHS, simulate(500, "poisson", 10), "poisson", bootstrap=0)  # imports
    if "--large" in sys.argv:
        seconds = ours("y ~ s(x) + w + (1 | g)", simulate(500_000, "poisson", 5_000), "poisson", 0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"500,000 rows, 5,000 levels, ten folds: {seconds:.1f} s, {peak:.2f} GB")
        return
    if "--crossed" in sys.argv:
        rng, data = np.random.RandomState(1), simulate(20_000, "poisson", 2_000)
        data["h"] = rng.randint(300, size=len(data))
        data["y"] = rng.poisson(data["y"] * rng.lognormal(0, 0.3, 300)[data["h"]])
        seconds = ours(CROSSED, data, "poisson", 0)
        ratio = peers(CROSSED, "poisson", data)["glmer"] * 11 / FITS / seconds
        print(f"2,000 by 300 levels, ten folds: {seconds:.1f} s, {ratio:.0f} times glmer")
        return
    cases = [(SMOOTHS, family) for family in ("gaussian", "poisson", "binomial")]
    print("| Model | Family | Rows | selreport | R | Times as fast |\n|---|---|--:|--:|---|--:|")
    for formula, family in [*cases, (MIXED, "poisson"), (MIXED, "binomial")]:
        for n in 500, 5_000, 50_000:
            data = simulate(n, family, n // 25)
            seconds = ours(formula, data, family)
            found = {} if "--no-r" in sys.argv else peers(formula, family, data)
            others = ", ".join(f"{name} {value:,.1f} s" for name, value in found.items())
            ratio = min(found.values(), default=np.nan) / seconds
            model = formula.replace("|", r"\|")
            print(f"| `{model}` | {family} | {n:,} | {seconds:.2f} s | {others} | {ratio:.0f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
