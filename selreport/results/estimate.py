"""One candidate's fit to all rows, as the package works with it. Users get a `Fit`."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment.workers import numerics
from selreport.data.sample import Sample
from selreport.errors import ArgumentError, FitError
from selreport.families.likelihood import Distributions
from selreport.formulas import Term
from selreport.procedures.additive import FittedAdditive
from selreport.procedures.aliases import Aliases, aliased_columns, aliases
from selreport.procedures.common_scale import CommonScale
from selreport.procedures.covariance import Covariance, covariance
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.model import Model
from selreport.procedures.posterior import KIND, Posterior, default_kind, posterior
from selreport.procedures.regression import Regression
from selreport.procedures.separation import diverging_columns
from selreport.procedures.unknown_rows import Averages, averages
from selreport.results.pickling import own_sample, packed, unpacked
from selreport.results.predictor import Predictor
from selreport.results.results import Results

RATIO_NAMES = {"log": "mean ratio", "logit": "odds ratio"}  # of exp(coefficient), by link


@dataclass(frozen=True, eq=False)
class Estimate:
    """A candidate's final model, with what is known of its coefficients.

    Attributes
    ----------
    name : str
    procedure : Regression
        The candidate as resampling repeats it, any search included.
    fitted : FittedRegression
        The one fit of the model that it settled on.
    scale : float
        The dispersion behind model-based standard errors.
    common_scale : CommonScale
    seed : int
    beta : (p,) array
        The coefficients, zero where aliased.
    aliased, diverging : arrays of bool
        For each of `names`.
    """

    name: str
    procedure: Regression
    fitted: FittedRegression
    scale: float
    common_scale: CommonScale
    seed: int
    beta: Array
    aliased: Array
    diverging: Array

    def __reduce__(self) -> tuple[Any, ...]:
        sample = own_sample(self.common_scale.sample, self.procedure.model.formula.variables)
        common = replace(self.common_scale, sample=sample)
        slim = replace(self, common_scale=common)._with_models(packed)
        return _unpickled, tuple(getattr(slim, each.name) for each in fields(slim))

    @property
    def model(self) -> Model:
        """The formula and family on the shared rows."""
        return self.fitted.model

    @property
    def names(self) -> tuple[str, ...]:
        """The first columns: all but those that a smooth or a random effect shrinks."""
        return self.model.design.names[: len(self.aliased)]

    @property
    def penalised(self) -> bool:
        """Whether it is on a penalty path, whose coefficients have no standard errors."""
        return self.procedure.penalised

    @property
    def nobs(self) -> int:
        """The number of observations."""
        return self.common_scale.sample.n

    @property
    def df(self) -> float:
        """The effective degrees of freedom of the mean."""
        return float(self.fitted.df[0])

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.nobs - self.df

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind all tests and intervals."""
        return default_kind(self.model.design, self.common_scale.sample.groups)

    @property
    def link_name(self) -> str:
        """The link as a reader knows it: a log-normal's is the log, though it fits log(y)."""
        family = self.model.family
        return "log" if family.log_response else family.link.name

    @property
    def ratio_of_levels(self) -> str | None:
        """What an exponentiated difference between two rows' linked means is, if it is anything."""
        if self.model.family.log_response and not self.factors_of("dispersion"):
            return "geometric mean ratio"  # also that of the means, but only if the spread is even
        return RATIO_NAMES.get(self.link_name)

    @property
    def ratio_name(self) -> str | None:
        """What an exponentiated coefficient is, if it is anything."""
        name, model = self.ratio_of_levels, self.model
        if name and (
            not model.family.distribution.link_gives_mean or self.factors_of("dispersion")
        ):
            return "ratio"  # of a part's own mean, odds or dispersion, and not of the overall mean
        return name

    @cached_property
    def predictive(self) -> Distributions:
        """The fitted distributions of the rows used."""
        with numerics():
            return self.fitted.in_sample()

    @cached_property
    def apparent(self) -> Distributions:
        """The predictions for the rows used, which unlike those average over random effects."""
        with numerics():
            return self.fitted.apparent(self.predictive)

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix, for one copy of each row."""
        return self.fitted.hat_values(self.predictive)[0]

    @cached_property
    def aliases(self) -> Aliases:
        """The relations among the columns, which a new row must keep to be predicted."""
        with numerics():
            return aliases(self.fitted)

    @property
    def predictor(self) -> Predictor:
        """All of this fit that a prediction needs, which is what a saved model holds."""
        model = self.model
        return Predictor(
            name=self.name,
            formula=model.formula.text,
            response=self.common_scale.response,
            penalised=self.penalised,
            encoding=model.design.encoding,
            sources=model.sources,
            equation=self.fitted.equation,
            beta=self.beta,
            aliases=lambda: self.aliases,
            averages=lambda: self._averages,
        )

    def factors_of(self, role: str) -> set[str]:
        """Return the design's factors that enter the linear predictors with some role."""
        encoding, parts = self.model.design.encoding, self.model.family.distribution.parts
        inside = np.zeros(len(encoding.names), dtype=bool)
        for part, at in zip(parts, encoding.columns, strict=False):
            inside[at] = part.role == role
        blocks = (block for block, at in encoding.placed_blocks() if inside[at].any())
        return {part.factor for block in blocks for part in block.parts}

    def covariance(self, kind: str | None = None) -> Covariance:
        """Return the covariance of an unpenalised fit."""
        kind = self.cov_type if kind is None else str(kind)
        if kind not in self._covariances:
            self._covariances[kind] = self._covariance(kind)
        return self._covariances[kind]

    @property
    def column_terms(self) -> pd.Index:
        """The term of each of the design's columns, with its part where there are several."""
        return pd.Index(self.model.column_terms, name="term")

    @property
    def kept_terms(self) -> list[Term]:
        """The formula's terms, without any that a penalty has dropped."""
        return list(compress(self.model.formula.terms, self.fitted.terms_used()[0]))

    def term_df(self) -> pd.Series:
        """Return the effective degrees of freedom of the intercept and of each term."""
        with numerics():
            shares = pd.Series(self.fitted.column_df()[0], self.column_terms, name="df")
        # As in `df`, a constant dispersion or shape is no part of the mean's degrees of freedom.
        parts = self.model.family.distribution.parts
        others = [f"{x.name}: Intercept" for x in parts if x.role in ("dispersion", "shape")]
        shares = shares.drop(others, errors="ignore")
        return shares.groupby(level=0, sort=False).sum()

    def random_effects(self) -> pd.DataFrame:
        """Return each level's effect and standard error, with its term's standard deviation."""
        design, index, values = self.model.design, [], [np.empty((0, 3))]
        for j, penalty in enumerate(design.penalties):
            if not penalty.random:
                continue
            with numerics():
                covariance = self.covariance(KIND)
            assert isinstance(covariance, Posterior) and isinstance(self.fitted, FittedAdditive)
            levels = design.encoding.factors[penalty.variable].levels
            assert levels is not None
            sd = np.full(len(penalty.columns), np.sqrt(self.fitted.variances[0, j]))
            errors = np.sqrt(covariance.of_shrunk()[penalty.columns - len(self.names)]) * (sd > 0)
            index += [(penalty.label, level) for level in levels.levels]
            values.append(np.column_stack([self.beta[penalty.columns], errors, sd]))
        rows = pd.MultiIndex.from_tuples(index, names=["term", "level"])
        return pd.DataFrame(np.vstack(values), rows, ["effect", "se", "sd"])

    def require_mean(self) -> None:
        """Raise an error if the back-transformed response has no mean."""
        self.predictor.require_mean()

    def require_one_predictor(self, what: str, remedy: str) -> None:
        """Raise an error that says `what` can't be had, if the family has several predictors."""
        if self.model.family.is_joint:
            raise ArgumentError(
                f"{what} needs a plain family with one linear predictor, and {self.name!r} is "
                f"{self.model.family.label} with all its parameters fitted jointly. {remedy}"
            )

    @cached_property
    def _averages(self) -> Averages:
        with numerics():
            return averages(self.fitted, self.aliases)

    @cached_property
    def _covariances(self) -> dict[str, Covariance]:
        return {}

    def _with_models(self, change: Callable[[Model, Sample], Model]) -> "Estimate":
        """Return a copy, with nothing cached, whose models are changed."""
        sample, final = self.common_scale.sample, self.fitted.procedure
        procedure = self.procedure.on(change(self.procedure.model, sample))
        shared = final.model is self.procedure.model
        final = final.on(procedure.model if shared else change(final.model, sample))
        return replace(self, procedure=procedure, fitted=replace(self.fitted, procedure=final))

    def _covariance(self, kind: str) -> Covariance:
        groups = self.common_scale.sample.groups
        if isinstance(self.fitted, FittedAdditive):
            return posterior(self.fitted, kind, self.scale, groups)
        return covariance(self.fitted, kind, self.scale, groups)


def _unpickled(*values: Any) -> Estimate:
    return Estimate(*values)._with_models(unpacked)


def estimate_of(results: Results, name: str) -> Estimate:
    """Return a candidate's fit to all rows."""
    procedure, member = results.locate(name)
    return results.derive(("estimate", name), lambda: _build(results, name, procedure, member))


def _build(results: Results, name: str, procedure: Regression, member: int) -> Estimate:
    position = results.position(name)
    if not results.fitted[position]:
        cause = next(
            f.message for f in results.findings if (f.code, f.candidate) == ("failed", name)
        )
        raise FitError(f"{name}: {cause}")
    fitted = procedure.final_fit(member)
    pearson_scale = fitted.model.family.distribution.pearson_scale
    return Estimate(
        name=name,
        procedure=procedure.only(member),
        fitted=fitted,
        scale=float(results.pearson[position]) if pearson_scale else 1.0,
        common_scale=results.common_scale,
        seed=results.seed,
        beta=fitted.coefficients()[0],
        aliased=aliased_columns(fitted),
        diverging=diverging_columns(fitted),
    )
