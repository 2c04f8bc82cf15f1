"""Random ordinary jobs, to find the shapes that are slow: sweep.py FIRST_SEED JOBS.

Each is one candidate with 10 folds and 200 resamples, on one core. Where a Python peer fits the
same model, the fastest is timed on one resample of a prebuilt matrix, for the same 211 fits.
"""

import gc
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from default_call import FITS, peers
from scipy.special import expit
from threadpoolctl import threadpool_limits
from timing import Row, installed

import selreport as sr

_EVENTS = ("binomial",) * 4 + ("binomial(probit)", "binomial(cloglog)", "binomial(log)")
_COUNTS = ("poisson",) * 4 + ("poisson(sqrt)", "negbin", "zi_poisson", "hurdle_negbin")
_AMOUNTS = ("gamma",) * 2 + ("gaussian", "lognormal", "inverse_gaussian", "student_t")
_FAMILIES = (*_EVENTS, *_COUNTS, *_AMOUNTS, "tweedie(power=1.5)", "tweedie", "beta", "ordinal")
_FORMS = ("plain",) * 8 + ("groups", "interaction", "smooth", "random", "lasso", "stepwise")
_MOST_CELLS = 3e6  # so that the sweep takes minutes


def draw(seed: int) -> tuple[str, object, pd.DataFrame, dict]:
    """Return a job's description, candidate, data and further arguments."""
    rng = np.random.RandomState(seed)
    family, form = str(rng.choice(_FAMILIES)), str(rng.choice(_FORMS))
    if form == "lasso" and family not in ("binomial", "poisson", "gamma", "gaussian"):
        form = "plain"
    width, levels = rng.choice([1, 3, 8, 20]), rng.choice([2, 5, 12, 40, 150])
    skew, base = rng.choice([0, 1, 1.5]), rng.choice([0, -1.5, -3])
    fewest, most = max(200, 12 * levels), _MOST_CELLS / (width + min(levels, 40))
    n = int(np.exp(rng.uniform(np.log(fewest), np.log(most / (1 if form == "plain" else 5)))))
    shares = 1 / np.arange(1, levels + 1) ** skew
    codes, x = rng.choice(levels, n, p=shares / shares.sum()), rng.randn(n, width)
    eta = x @ rng.randn(width) * 0.5 / np.sqrt(width) + rng.normal(0, 0.3, levels)[codes]
    data = pd.DataFrame(x).add_prefix("x")
    terms = [*data, "(1 | f)" if form == "random" else "f"]
    data = data.assign(f=pd.Categorical(codes), y=response(family, eta, base, rng))
    terms[0] = {"smooth": "s(x0)", "interaction": "x0 * f" if levels < 40 else "x0"}.get(form, "x0")
    formula = f"y ~ {' + '.join(terms)}"
    candidate = {"lasso": sr.lasso, "stepwise": sr.stepwise}.get(form, str)(formula)
    options = {"family": family, "groups": np.arange(n) // 4 if form == "groups" else None}
    rare = f", base {base:g}" * (family.startswith(("binomial", "tweedie")) or family in _COUNTS)
    job = f"{family}, {form}, {n:,} x {width} and {levels} levels of skew {skew:g}{rare}"
    return job, candidate, data, options


def response(family: str, eta, base: float, rng):
    mean = np.exp(eta + base)
    if family in _EVENTS:
        return rng.binomial(1, expit(eta + base - 0.5))
    if family in _COUNTS:
        spread = rng.gamma(2, 0.5, len(eta)) if "negbin" in family else 1
        kept = rng.rand(len(eta)) < (0.7 if family.startswith(("zi", "hurdle")) else 1)
        return rng.poisson(3 * mean * spread) * kept
    if family.startswith("tweedie"):
        return rng.gamma(2 * rng.poisson(3 * mean))
    if family == "beta":
        return rng.beta(10 * expit(eta), 10 * expit(-eta))
    if family == "ordinal":
        return np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0, 1.5])
    if family in ("gaussian", "student_t"):
        return eta + rng.standard_t(5, len(eta))
    return rng.gamma(3, np.exp(eta) / 3)


def peer_fits(family: str, data: pd.DataFrame) -> Iterator[tuple[str, Callable]]:
    """Yield each peer's fit to one resample."""
    rows = np.random.RandomState(0).randint(len(data), size=len(data))
    sample = data.iloc[rows].assign(f=lambda d: d["f"].cat.remove_unused_categories())
    y, predictors = sample["y"].to_numpy(float), sample.drop(columns="y")
    x = np.column_stack([np.ones(len(y)), pd.get_dummies(predictors, drop_first=True, dtype=float)])
    if family in ("binomial", "poisson", "gamma"):
        yield from ((name, partial(solve, x, y)) for name, solve in peers(family))
    elif family in ("gaussian", "lognormal"):
        yield "statsmodels", lambda: sm.OLS(y, x).fit().params
    elif "(" in family and not family.startswith("tweedie"):
        name, link = family.removesuffix(")").split("(")
        link = getattr(sm.families.links, {"cloglog": "CLogLog"}.get(link, link.title()))()
        yield "statsmodels", lambda: sm.GLM(y, x, getattr(sm.families, name.title())(link)).fit()
    elif family == "negbin":
        yield "statsmodels", lambda: sm.NegativeBinomial(y, x).fit(disp=0)
    as_glum = {"tweedie(power=1.5)": "tweedie (1.5)", "inverse_gaussian": "inverse.gaussian"}
    if installed("glum") and family in ("binomial", "poisson", "gamma", "gaussian", *as_glum):
        import tabmat
        from glum import GeneralizedLinearRegressor

        glum = GeneralizedLinearRegressor(family=as_glum.get(family, family), alpha=1e-10)
        yield "glum", partial(glum.fit, tabmat.from_pandas(predictors, drop_first=True), y)


def seconds(job: Callable) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def measure(seed: int) -> dict:
    job, candidate, data, options = draw(seed)
    gc.collect()  # or this job pays to free the last one's fits
    compare = partial(sr.compare, candidate, data, n_jobs=1, progress=False, **options)
    found = {"job": job, "compare": seconds(partial(compare, cv=10, bootstrap=200))}
    start = time.process_time()
    comparison = compare()
    found["defaults"] = time.process_time() - start
    found["validate"] = seconds(comparison.validate)
    found["predict"] = seconds(partial(comparison.best.predict, data))
    found["report"] = seconds(comparison.to_html)
    times = {}
    for name, fit in peer_fits(options["family"], data) if ", plain," in job else ():
        with suppress(Exception):  # a peer that fails on these data is no rival
            times[name] = min(times.get(name, np.inf), FITS * seconds(fit), FITS * seconds(fit))
    if times:
        found |= {
            "peer": min(times, key=times.get),
            "ratio": min(times.values()) / found["compare"],
        }
    return found


def sweep(first: int, jobs: int) -> pd.DataFrame:
    """Return the CPU seconds of some jobs, with the least ratio to a peer first."""
    warnings.simplefilter("ignore")
    measure(15)  # a small job, to import everything
    seeds = range(first, first + jobs)
    found = pd.DataFrame(map(measure, seeds), pd.Index(seeds, name="seed"))
    return found.sort_values(["ratio", "compare"], ascending=[True, False])


def run() -> Iterator[Row]:
    for row in sweep(1000, 100).fillna({"peer": "", "ratio": 0}).to_dict("records"):
        yield row["job"], row["compare"], row["peer"], row["compare"] * row["ratio"], None


if __name__ == "__main__":
    with threadpool_limits(1):
        print(sweep(*map(int, sys.argv[1:])).to_string(float_format="{:.3g}".format, na_rep=""))
