"""Every public feature on a small and a large real data set, and on ten times each."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import dataset, timed

import selreport as sr

RIGHT = "education + experience + I(experience^2) + ethnicity + region"


def wages(name: str, times: int) -> pd.DataFrame:
    """Return a wage survey with a response of each kind; copies are jittered so as not to merge."""
    data = pd.concat([dataset("AER", name)] * times, ignore_index=True)
    rng = np.random.RandomState(0)
    if times > 1:
        data["experience"] += rng.uniform(-0.5, 0.5, len(data))
    wage = data["wage"] / data["wage"].mean()
    return data.assign(
        y=wage,
        high=wage > 1.2,
        count=np.floor(3 * wage**1.3),
        excess=(wage - 0.5).clip(0),
        weight=rng.randint(1, 4, len(data)),
        group=np.arange(len(data)) // 5,
    )


def features(data: pd.DataFrame, folder: Path) -> Iterator[tuple[str, Callable]]:
    compare = partial(sr.compare, data=data, n_jobs=1, progress=False)
    positive, binary, counts = (f"{y} ~ {RIGHT}" for y in ("y", "high", "count"))
    for formula, families in [
        (positive, ["gaussian", "gaussian(log)", "gamma", "gamma(identity)", "gamma(inverse)"]),
        (positive, ["inverse_gaussian", "lognormal", "auto"]),
        (binary, [f"binomial({link})" for link in ("logit", "probit", "cloglog", "cauchit")]),
        (counts, ["poisson", "poisson(sqrt)", "quasipoisson", "negbin", "auto"]),
        (f"excess ~ {RIGHT}", ["tweedie(power=1.5)", "tweedie"]),
    ]:
        for family in families:
            yield f"{formula.split()[0]}, {family}", partial(compare, formula, family=family)
    logistic, gamma = partial(compare, binary, family="binomial"), partial(compare, family="gamma")
    for loss in ("nll", "mse", "mae", "brier", "zero_one"):
        yield f"loss {loss}", partial(logistic, loss=loss)
    yield "loss of one's own", partial(logistic, loss=lambda y, mu: np.abs(y - mu))
    yield "leave-one-out, least squares", partial(compare, positive, cv="loo", bootstrap=0)
    if len(data) < 50_000:
        yield "leave-one-out, logistic", partial(logistic, cv="loo", bootstrap=0)
    for argument, column in [
        ("groups", "group"),
        ("var_weights", "weight"),
        ("freq_weights", "weight"),
    ]:
        yield argument, partial(gamma, positive, **{argument: column})
    for maker in (sr.subsets, sr.ridge, sr.lasso, sr.stepwise, sr.best_subset, sr.screen):
        options = {"top": 3} if maker is sr.screen else {}
        yield maker.__name__, partial(gamma, maker(positive, **options))

    base = gamma(sr.nested(positive))

    def afresh(action: Callable) -> Callable:
        return lambda: action(sr.Comparison(replace(base.results)))

    for name, action in {
        "findings": lambda c: c.findings,
        "validate": lambda c: c.validate(),
        "validate(bootstrap=200)": lambda c: c.validate(200),
        "average": lambda c: c.average().params,
        "stacking": lambda c: c.average("stacking").weights,
        "evaluate": lambda c: c.evaluate(data),
        "anova": lambda c: c.anova(),
        "predict": lambda c: c.best.predict(data),
        "covariance_df": lambda c: c.best.covariance_df(),
        "to_json": lambda c: c.to_json(folder / "r.json"),
        "to_markdown": lambda c: c.to_markdown(folder / "r.md"),
        "to_html": lambda c: c.to_html(folder / "r.html"),
    }.items():
        yield name, afresh(action)


def table() -> pd.DataFrame:
    """Return the seconds of each feature, with a column for each size."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, times in [("CPS1985", 1), ("CPS1985", 10), ("CPS1988", 1), ("CPS1988", 10)]:
            data = wages(name, times)
            timings = {job: timed(call, 0.1)[0] for job, call in features(data, Path(folder))}
            seconds[f"{len(data):,} rows"] = timings
    return pd.DataFrame(seconds)
