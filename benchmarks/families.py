"""Leave-one-out, the negative binomial and the Tweedie against R, and hard links."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from default_call import FITS
from timing import Row, dataset, in_r, timed

import selreport as sr

compare = partial(sr.compare, cv=10, bootstrap=200, n_jobs=1, progress=False)  # as FITS counts

_R_REFIT = """
set.seed(1); resample <- d[sample(nrow(d), replace = TRUE), ]; fit <- function(d) {call}
list(seconds = timed(fit(resample)), mu = fitted(fit(d)))
"""


def against_refits(job, formula, data, family, peer, call, package) -> Iterator[Row]:
    ours, comparison = timed(lambda: compare(formula, data, family=family))
    if found := in_r(_R_REFIT.format(call=call), data, package):
        gap = np.abs(found["mu"] / comparison.best.fittedvalues - 1).max()
        yield job, ours, peer, found["seconds"] * FITS, gap


def hard_links() -> Iterator[Row]:
    """Time maxima on the edge of the mean's range, and a Tweedie whose power is near 1."""
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(1390, 5), columns=list("abcde"))
    eta, formula = 0.7 * data["a"] - 0.3 * data["b"], "y ~ a + b + c + d + e"
    mean, claims = np.maximum(1 + eta, 0.01), rng.poisson(np.exp(eta / 2))
    responses = {
        "binomial(log)": rng.binomial(1, np.exp(np.minimum(eta - 1, -0.01)))[:1000],
        "poisson(identity)": rng.poisson(mean)[:1000],
        "poisson(sqrt)": rng.poisson(mean**2)[:1000],
        "tweedie(log)": rng.gamma(15 * claims, 1 / 15),
    }
    for family, y in responses.items():
        rows, job = data[: len(y)].assign(y=y), f"{family}, {len(y):,} x 6"
        ours, comparison = timed(partial(compare, formula, rows, family=family))
        model, draws = comparison.best.to_statsmodels().model, rng.randint(len(y), size=(5, len(y)))
        with warnings.catch_warnings(action="ignore"):  # statsmodels steps outside the domain
            refits = (sm.GLM(y[i], model.exog[i], model.family) for i in draws)
            loop = timed(lambda refits=refits: [each.fit() for each in refits], most=1)[0]
        peer = "statsmodels" + ", given the power" * family.startswith("tweedie")
        yield job, ours, peer, loop * FITS / len(draws), None


def run() -> Iterator[Row]:
    data = dataset("AER", "CPS1985")
    formula = "union ~ wage + education + experience + gender + occupation"
    options = {"family": "binomial", "cv": "loo", "bootstrap": 0, "loss": "brier", "n_jobs": 1}
    ours, comparison = timed(lambda: sr.compare(formula, data, **options))
    code = f"""fit <- glm({formula}, binomial, d)
    list(seconds = timed(error <- cv.glm(d, fit)$delta[1]), error = error)"""
    if found := in_r(code, data, "boot"):
        gap = abs(found["error"] - comparison.table["cv"].item())
        yield "leave-one-out, logistic, 534 x 10", ours, "R cv.glm", found["seconds"], gap

    data, right = dataset("AER", "NMES1988"), "age + health + chronic + income + region + insurance"
    formula = f"visits ~ {right}"
    call = f"glm.nb({formula}, d)"
    job = "negative binomial, NMES1988, 4,406 x 10"
    yield from against_refits(job, formula, data, "negbin", "R glm.nb", call, "MASS")

    data = dataset("wooldridge", "mroz").sample(5000, replace=True, random_state=0)
    data["hours"] *= np.random.RandomState(0).lognormal(0, 0.05, 5000)  # so that no rows merge
    right = "exper + kidslt6 + age + educ"
    formula = f"hours ~ {right}"
    call = f"gam({formula}, tw(), d, method = 'ML')"
    job = "Tweedie, free power, 5,000 x 5"
    yield from against_refits(job, formula, data, "tweedie", "R gam(tw())", call, "mgcv")
    yield from hard_links()
    gamma = timed(lambda: compare(f"I(hours + 100) ~ {right}", data, family="gamma"))[0]
    for loss in ("deviance", "nll"):
        fixed = timed(
            lambda loss=loss: compare(formula, data, family="tweedie(power=1.5)", loss=loss)
        )[0]
        yield f"Tweedie, fixed power, {loss}, 5,000 x 5", fixed, "selreport's gamma", gamma, None
