"""The first default call in a fresh process, on all cores, against the same with n_jobs=1."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator

from default_call import simulated
from timing import Row

import selreport as sr

NESTED = ["y ~ " + " + ".join(f"x{j}" for j in range(k)) for k in range(4, 25, 4)]
FORTY = [f"y ~ . - x{j % 24} - x{(j + 1 + j // 24) % 24}" for j in range(40)]
# The candidates, the family, the rows, the predictors, and the resamples to validate on.
JOBS = {
    "six logistic candidates, 200,000 rows": (NESTED, "binomial", 200_000, 24, 0),
    "forty logistic candidates, 100,000 rows": (FORTY, "binomial", 100_000, 24, 0),
    "one lasso path, 50,000 rows": (sr.lasso("y ~ ."), "poisson", 50_000, 15, 0),
    "one lasso path, 10,000 rows": (sr.lasso("y ~ ."), "poisson", 10_000, 15, 0),
    "one model of six smooths, 20,000 rows": (
        "y ~ " + " + ".join(f"s(x{j})" for j in range(6)),
        *("poisson", 20_000, 6, 0),
    ),
    "validate(bootstrap=200), six candidates, 3,000 rows": (NESTED, "binomial", 3000, 24, 200),
}


def first_call(job: str, n_jobs: int | None) -> float:
    candidates, family, n, predictors, validated = JOBS[job]
    data = simulated(family, n, predictors)
    start = time.perf_counter()
    comparison = sr.compare(candidates, data, family=family, n_jobs=n_jobs, progress=False)
    if validated:
        start = time.perf_counter()
        comparison.validate(validated)
    return time.perf_counter() - start


def run() -> Iterator[Row]:
    # run.py limits the threads, and so the cores that the default takes.
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    for job in JOBS:
        # In turn, and the least of three, as fresh memory makes single runs vary by a third.
        runs = [
            float(subprocess.check_output([sys.executable, __file__, job, *more], env=env))
            for more in ([], ["1"]) * 3
        ]
        default, one = min(runs[::2]), min(runs[1::2])
        yield job, default, "n_jobs=1", one, None


if __name__ == "__main__":
    print(first_call(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None))
