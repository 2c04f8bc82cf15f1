"""Large data against glum, growth with the size of the job, and the import."""

import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from default_call import simulated
from timing import Row, installed, timed

import selreport as sr
from selreport.data.columns import read_columns
from selreport.formulas import Coder, parse


def factors(
    n: int, levels: tuple[int, ...], skewed: bool = False, numbers: int = 3
) -> pd.DataFrame:
    """Return Poisson counts with some numeric predictors and text factors."""
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(n, numbers)).add_prefix("x")
    eta = 0.2 * data["x0"] - 2 * skewed
    for j, count in enumerate(levels):
        shares = 1 / np.arange(1, count + 1) ** skewed
        codes = rng.choice(count, n, p=shares / shares.sum())
        data[f"f{j}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(count)])
        eta += rng.normal(0, 0.2, count)[codes]
    return data.assign(y=rng.poisson(np.exp(eta)))


def alone(function, *arguments):
    """Call a function in a process of its own; return its result and the peak gigabytes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    # Linux's own figure, as getrusage would count the peak of the parent too.
    return result, int(
        re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    ) / 1e6


def _large(*design):
    data = factors(*design)
    seconds, comparison = timed(
        partial(
            sr.compare,
            "y ~ .",
            data,
            family="poisson",
            cv=10,
            bootstrap=0,
            n_jobs=1,
            progress=False,
        ),
        5,
        3,
    )
    return seconds, comparison.best.fittedvalues.to_numpy()


def _subsets():
    call = partial(
        sr.compare, sr.subsets("y ~ ."), simulated("binomial", 500, 15), family="binomial"
    )
    return timed(partial(call, cv=None, bootstrap=0, n_jobs=1, progress=False))[0]


def _design(text, data):
    formula = parse(text, list(data.columns))
    return Coder(read_columns(data, formula.variables)).design(formula).dense()


def _job(n=5000, resamples=200, candidates=6):
    data = simulated("binomial", n, 12)
    formulas = [f"y ~ . - x{j % 12} - x{(j + 1 + j // 12) % 12}" for j in range(candidates)]
    call = partial(sr.compare, formulas, data, family="binomial", cv=10, bootstrap=resamples)
    return timed(partial(call, n_jobs=1, progress=False))[0]


def run() -> Iterator[Row]:
    for job, *design in [
        ("1,000,000 x 40, five factors", 10**6, (12, 10, 8, 6, 5)),
        ("200,000 rows, 1,000 even levels", 200_000, (1000, 5)),
        ("200,000 rows, 1,000 skewed levels, some all zero", 200_000, (1000, 5), True),
    ]:
        (ours, fitted), peak = alone(_large, *design)
        if installed("glum"):
            from glum import GeneralizedLinearRegressor

            data = factors(*design)
            formula = "y ~ " + " + ".join(data.columns[:-1])
            glum = GeneralizedLinearRegressor(
                family="poisson", alpha=0, drop_first=True, formula=formula, gradient_tol=1e-8
            )
            seconds = timed(partial(glum.fit, data[: len(data) * 9 // 10]), 3)[0]
            gap = np.abs(glum.fit(data).predict(data) - fitted).max()
            yield f"{job}, 10 folds ({peak:.2f} GB)", ours, "ten glum fits", 10 * seconds, gap

    if installed("formulaic"):
        from formulaic import model_matrix

        data = factors(10**6, (12, 10, 8)).astype(dict.fromkeys(["f0", "f1", "f2"], str))
        formula = "y ~ x0 + x1 + x2 + f0 + f1 + f2"
        ours, design = timed(partial(_design, formula, data))
        seconds, theirs = timed(partial(model_matrix, formula, data, output="numpy"))
        gap = np.abs(
            np.sort(design.sum(axis=0)) - np.sort(np.asarray(theirs.rhs).sum(axis=0))
        ).max()
        yield "design of 1,000,000 rows with text columns", ours, "formulaic", seconds, gap

    base, base_peak = alone(_job)
    for job, sizes in [
        ("rows", [50_000]),
        ("resamples", [5000, 2000]),
        ("candidates", [5000, 200, 60]),
    ]:
        seconds, peak = alone(_job, *sizes)
        label = f"ten times the {job} ({peak:.2f} GB, from {base_peak:.2f})"
        yield label, seconds, "ten times the base job", 10 * base, None

    seconds, peak = alone(_subsets)
    yield f"criteria of 32,768 logistic subsets, 500 rows ({peak:.2f} GB)", seconds, "", 0, None

    def importing(modules: str) -> float:
        return timed(partial(subprocess.run, [sys.executable, "-c", f"import {modules}"]), 5)[0]

    baseline = "pandas, scipy.linalg"
    yield "import selreport", importing("selreport"), baseline, importing(baseline), None
