"""Seeded runs, their Monte Carlo error, and the claims that rest on them."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

MARGIN = 4  # standard errors: chance alone fails one of a hundred checks under 1% of the time


def replicate(name, runs, trial):
    """Stack the rows that `trial(rng)` gives in each run. Fewer runs are the first of more."""
    stream = zlib.crc32(name.encode())
    # RandomState, unlike Generator, keeps its streams across NumPy versions.
    return pd.DataFrame(
        {"run": run, **row}
        for run in range(runs)
        for row in trial(np.random.RandomState([stream, run]))
    )


def predictors(rng, n, p):
    """Return independent standard normal columns x1 to xp."""
    return pd.DataFrame(rng.standard_normal((n, p)), columns=[f"x{j + 1}" for j in range(p)])


def formula(p):
    return "y ~ " + (" + ".join(f"x{j + 1}" for j in range(p)) or "1")


def squared_distance(fit, slopes):
    """Return E(fitted mean - true mean)^2 at a new row of `predictors`, with a true intercept 0."""
    truth = pd.Series(slopes, [f"x{j + 1}" for j in range(len(slopes))], dtype=float)
    return float((fit.params.sub(truth, fill_value=0) ** 2).sum())


@dataclass(frozen=True)
class Estimate:
    """A mean over independent runs, and its standard error."""

    mean: float
    se: float

    @classmethod
    def of(cls, values):
        values = np.asarray(values, dtype=float)
        return cls(values.mean(), values.std(ddof=1) / np.sqrt(len(values)))

    def near(self, target):
        return abs(self.mean - target) <= MARGIN * self.se

    def above(self, target):
        return self.mean - target > MARGIN * self.se

    def below(self, target):
        return target - self.mean > MARGIN * self.se

    def __format__(self, spec):
        spec = ".0e" if abs(self.mean) >= 1e6 else spec
        return f"{self.mean:z{spec}} ± {self.se:{spec}}"


def estimates(values, by):
    """Return an `Estimate` for each group, in order of appearance."""
    return {key: Estimate.of(group) for key, group in values.groupby(by, sort=False)}


def furthest(differences, by):
    """Return the estimate that is the most standard errors from zero."""
    return max(estimates(differences, by).values(), key=lambda each: abs(each.mean) / each.se)


@dataclass(frozen=True)
class Claim:
    """That an estimate is "near", "above" or "below" a target, judged at `MARGIN`."""

    text: str
    estimate: Estimate
    relation: str
    target: float = 0

    @property
    def holds(self):
        return bool(getattr(self.estimate, self.relation)(self.target))
