"""Ten folds and 200 resamples, formulas to table, against each peer's loop over prebuilt matrices.

A peer does the same 211 fits for each candidate (all rows, 10 folds, 200 resamples) and predicts
the rows left out. It is timed on a sample of resamples, and computes no criteria.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import patsy
from timing import Row, dataset, in_r, installed, timed

import selreport as sr

FITS = 211
TOLERANCE = 1e-8


def flights() -> pd.DataFrame:
    data = dataset("nycflights13", "flights").dropna().sample(50_000, random_state=0)
    return data.assign(late=data["arr_delay"] > 15, quarters=data["arr_delay"].clip(0) // 15)


def real_jobs() -> Iterator[tuple[str, str, pd.DataFrame, str]]:
    travel = "hour + distance + origin + factor(month) + day + minute"
    yield (
        "Pima",
        "binomial",
        dataset("MASS", "Pima.te"),
        "type ~ glu + bmi + ped + age + npreg + bp",
    )
    yield (
        "email",
        "binomial",
        dataset("openintro", "email"),
        ("spam ~ to_multiple + num_char + line_breaks + format + re_subj + number"),
    )
    yield "flights", "binomial", flights(), f"late ~ {travel}"
    yield (
        "recreation",
        "poisson",
        dataset("AER", "RecreationDemand"),
        ("trips ~ quality + ski + income + userfee + costC + costS"),
    )
    yield (
        "NMES1988",
        "poisson",
        dataset("AER", "NMES1988"),
        ("visits ~ age + health + chronic + income + region + insurance"),
    )
    yield "flights", "poisson", flights(), f"quarters ~ {travel}"
    yield (
        "CPS1985",
        "gamma",
        dataset("AER", "CPS1985"),
        ("wage ~ education + experience + gender + occupation + union + region"),
    )
    yield (
        "SLID",
        "gamma",
        dataset("carData", "SLID").dropna(),
        ("wages ~ education + age + sex + language + age:education + age:sex"),
    )
    yield (
        "diamonds",
        "gamma",
        dataset("ggplot2", "diamonds"),
        ("price ~ log(carat) + cut + color + clarity + depth + table"),
    )


def simulated(family: str, n: int, predictors: int) -> pd.DataFrame:
    rng = np.random.RandomState(1)
    x = rng.randn(n, predictors)
    mean = np.exp(x @ rng.randn(predictors) * 0.8 / np.sqrt(predictors))
    y = {
        "binomial": lambda: rng.binomial(1, mean / (1 + mean)),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
    }[family]()
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def jobs() -> Iterator[tuple[str, str, pd.DataFrame, list[str]]]:
    for name, family, data, formula in real_jobs():
        left, right = formula.split(" ~ ")
        terms = right.split(" + ")
        yield name, family, data, [f"{left} ~ {' + '.join(terms[:k])}" for k in range(1, 7)]
    for family in ("binomial", "poisson", "gamma"):
        for n in (300, 50_000):
            yield "simulated", family, simulated(family, n, 6), [f"y ~ x{j}" for j in range(6)]
            widest = [" + ".join(f"x{j}" for j in range(k)) for k in range(4, 25, 4)]
            yield "simulated", family, simulated(family, n, 24), [f"y ~ {x}" for x in widest]


def peers(family: str) -> Iterator[tuple[str, Callable]]:
    """Yield each installed peer as a function from (X, y) to coefficients."""
    import statsmodels.api as sm

    families = sm.families
    chosen = {"binomial": families.Binomial, "poisson": families.Poisson}.get(
        family, lambda: families.Gamma(families.links.Log())
    )
    yield "statsmodels", lambda x, y: sm.GLM(y, x, chosen()).fit().params
    if installed("sklearn"):
        from sklearn import linear_model as lm

        options = {"solver": "newton-cholesky", "tol": TOLERANCE, "fit_intercept": False}
        estimator = {
            "binomial": lm.LogisticRegression(C=np.inf, **options),
            "poisson": lm.PoissonRegressor(alpha=0, **options),
            "gamma": lm.GammaRegressor(alpha=0, **options),
        }[family]
        yield "scikit-learn", lambda x, y: estimator.fit(x, y).coef_.ravel()
    if installed("glum"):
        from glum import GeneralizedLinearRegressor

        glum = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=TOLERANCE)
        yield "glum", lambda x, y: np.r_[glum.fit(x[:, 1:], y).intercept_, glum.coef_]
    if installed("rustystats"):
        # Its compiled core, as its public interface would build the matrix again for each fit.
        from rustystats._rustystats import fit_glm_py

        link = "logit" if family == "binomial" else "log"
        yield "rustystats", lambda x, y: fit_glm_py(y, x, family, link, skip_covariance=True).params


_R_LOOP = """
n <- nrow(d); set.seed(1); family <- {family}; seconds <- 0
for (formula in c({formulas})) {{
  frame <- model.frame(as.formula(formula), d); X <- model.matrix(terms(frame), frame)
  y <- as.numeric(model.response(frame)); i <- sample(n, replace = TRUE)
  seconds <- seconds + timed(X[-i, ] %*% glm.fit(X[i, ], y[i], family = family)$coefficients, 0.2)
}}
list(seconds = seconds, eta = drop(X %*% glm.fit(X, y, family = family)$coefficients))
"""


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for name, family, data, formulas in jobs():
        ours, comparison = timed(
            lambda data=data, family=family, formulas=formulas: sr.compare(
                formulas, data, family=family, cv=10, bootstrap=200, n_jobs=1, progress=False
            )
        )
        fit, rng = comparison[formulas[-1]], np.random.RandomState(0)
        y, n = fit._estimate.common_scale.observed, len(data)
        names = patsy.EvalEnvironment([{"log": np.log, "factor": patsy.builtins.C}])
        designs = [np.asarray(patsy.dmatrix(f.split("~")[1], data, names)) for f in formulas]
        job = f"{family}, {name}, {n:,} x {designs[-1].shape[1]}"
        draws = rng.randint(n, size=(10 if n < 10_000 else 2, n))
        for peer, solve in peers(family):

            def loop(solve=solve, designs=designs, draws=draws, y=y):
                return [x @ solve(x[rows], y[rows]) for x in designs for rows in draws]

            gap = np.abs(
                designs[-1] @ solve(designs[-1], y) - fit._estimate.predictive.eta[0]
            ).max()
            yield job, ours, peer, timed(loop)[0] * FITS / len(draws), gap

        r_family = "Gamma('log')" if family == "gamma" else f"{family}()"
        code = _R_LOOP.format(family=r_family, formulas=", ".join(map(repr, formulas)))
        if found := in_r(code, data.assign(**{fit._estimate.common_scale.response: y})):
            yield (
                job,
                ours,
                "R glm.fit",
                found["seconds"] * FITS,
                np.abs(found["eta"] - fit._estimate.predictive.eta[0]).max(),
            )
