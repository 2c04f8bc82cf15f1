"""Factors with levels that have few events or none, against ten folds and loops over peers."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from default_call import FITS
from statsmodels.discrete.truncated_model import TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel
from timing import Row, installed, timed

import selreport as sr

_DRAWS = 4


def book(family: str, n: int, levels: int, base: float) -> pd.DataFrame:
    """Return three numeric predictors, a factor whose levels thin out, and a small factor."""
    rng = np.random.RandomState(5)
    shares = 1 / np.arange(1, levels + 1) ** (0.7 if levels > 100 else 2)
    codes = rng.choice(levels, n, p=shares / shares.sum())
    data = pd.DataFrame(rng.randn(n, 3)).add_prefix("x")
    mean = np.exp(base + 0.4 * data["x0"] - 0.3 * data["x1"] + rng.normal(0, 0.4, levels)[codes])
    return data.assign(
        site=pd.Categorical([f"site {code}" for code in codes]),
        kind=pd.Categorical(rng.choice(list("abcd"), n)),
        y=rng.binomial(1, mean / (1 + mean)) if family == "binomial" else rng.poisson(mean),
    )


def _positive_part(y: np.ndarray, x: np.ndarray) -> TruncatedLFPoisson:
    """Return half of a hurdle, as statsmodels can't fit one whose levels lack positive counts."""
    return TruncatedLFPoisson(y[y > 0], x[y > 0][:, x[y > 0].any(axis=0)])


def run() -> Iterator[Row]:
    for family, base in ("poisson", 0), ("binomial", -2.5):
        call = partial(sr.compare, "y ~ .", book(family, 20_000, 150, base), family=family)
        ours, folds = (timed(partial(call, cv=cv, bootstrap=0))[0] for cv in ("loo", 10))
        yield f"leave-one-out, {family}, 20,000 rows, 150 levels", ours, "ten folds", folds, None

    rng, data = np.random.RandomState(1), book("binomial", 20_000, 150, -1).drop(columns="site")
    for shape, more in {
        "3 numbers": {},
        "60 numbers": {f"z{j}": rng.randn(20_000) for j in range(57)},
        "two factors of 40 levels": {x: pd.Categorical(rng.randint(40, size=20_000)) for x in "ab"},
    }.items():
        call = partial(sr.compare, "y ~ .", data.assign(**more), family="binomial", bootstrap=0)
        ours, folds = (timed(partial(call, cv=cv))[0] for cv in ("loo", 10))
        yield f"leave-one-out, binomial, 20,000 rows, {shape}", ours, "ten folds", folds, None

    warnings.simplefilter("ignore")
    for family, levels, peer in (
        ("zi_poisson", 100, lambda y, x: sm.ZeroInflatedPoisson(y, x, x)),
        ("hurdle_poisson", 30, _positive_part),
        ("ordinal", 60, lambda y, x: OrderedModel(y, x[:, 1:], distr="logit")),
        ("multinomial", 150, sm.MNLogit),
    ):
        data = book("poisson", 3000, levels, 0.5)
        data["y"] *= np.random.RandomState(0).rand(len(data)) < 0.7
        data["y"] = data["y"].clip(upper=None if "poisson" in family else 2)
        call = partial(sr.compare, "y ~ .", data, family=family, cv=10, bootstrap=200, n_jobs=1)
        x = sm.add_constant(pd.get_dummies(data.drop(columns="y"), drop_first=True, dtype=float))
        fit = peer(data["y"].to_numpy(), x.to_numpy()).fit
        seconds = timed(partial(fit, method="bfgs", maxiter=100, disp=False), 1)[0] * FITS
        job = f"{family}, 3,000 rows, up to {levels} uneven levels"
        yield job, timed(partial(call, progress=False), 1)[0], "statsmodels", seconds, None

    if not installed("glum"):
        return
    import tabmat
    from glum import GeneralizedLinearRegressor

    for family, n, levels, base in (
        ("binomial", 2000, 150, -1.5),
        ("poisson", 60_000, 24, -3),
        ("tweedie(power=1.5)", 15_000, 150, -2),
    ):
        data, options = book(family, n, levels, base), {"cv": 10, "bootstrap": 200}
        call = partial(
            sr.compare, "y ~ .", data, family=family, n_jobs=1, progress=False, **options
        )
        ours, comparison = timed(call, 3)
        y, x = data["y"].to_numpy(), tabmat.from_pandas(data.drop(columns="y"), drop_first=True)
        # Without a trace of a penalty, glum stops at the first level that a resample lacks.
        glum = GeneralizedLinearRegressor(family=family.replace("(power=", " ("), alpha=1e-10)
        draws = np.random.RandomState(0).multinomial(n, np.full(n, 1 / n), _DRAWS)

        def loop(glum=glum, x=x, y=y, draws=draws):
            return [glum.fit(x, y, sample_weight=counts).predict(x) for counts in draws]

        seconds = timed(loop, 2)[0] * FITS / _DRAWS
        gap = np.abs(glum.fit(x, y).predict(x) - comparison.best.fittedvalues).max()
        yield f"{family}, {n:,} rows, {levels} uneven levels", ours, "glum", seconds, gap
