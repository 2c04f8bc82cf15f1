"""What a fit predicts as one variable moves and the others stay at typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import expit

from selreport.arrays import Array, row_pieces
from selreport.errors import ArgumentError, SelreportError, suggest
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions
from selreport.formulas import Design
from selreport.formulas.contrasts import Indicators
from selreport.procedures.equation import VANISHED
from selreport.procedures.fitted_joint import FittedJoint
from selreport.procedures.new_rows import NewRows
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.predictor import critical_value
from selreport.results.results import Results
from selreport.results.variables import Variable, nearest, quantile_ends, variables_of_model

_LINES = [0.1, 0.5, 0.9]  # the quantiles of a number given as `by`
_CERTAIN = 1e-4  # of the average response; a separated fit's means come nearer the end
_STEP = 1e-5  # of a central difference in a predictor


class Curve(NamedTuple):
    """Predictions at m settings.

    Attributes
    ----------
    values : (3, outcomes, m) array
        The estimates, and the lower and upper ends of their intervals.
    uses : (m,) array
        Whether each depends on a `marked` coefficient, such as one that a report withholds.
    """

    values: Array
    uses: Array


@dataclass(frozen=True, eq=False)
class Effects:
    """A fit, with the typical row from which its effects are measured.

    That row has any exposure, offset and weight at their medians, and no random effect.
    """

    fit: Estimate

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Every variable that the fit needs."""
        model, columns = self.fit.model, self.fit.common_scale.sample.columns
        return variables_of_model(model, columns, model.counts * ~self.certain)

    @cached_property
    def certain(self) -> Array:
        """Mark the rows whose mean a separated fit takes to an end of its range, unless all are.

        No variable has any effect there, so they have no say in what is typical.
        """
        model = self.fit.model
        if not self.fit.diverging.any():
            return np.zeros(model.design.n, dtype=bool)
        fitted = self.fit.fitted.in_sample()
        if model.likelihood.levels:
            marked = fitted.expected[:, 0].max(axis=0) > 1 - _CERTAIN
        else:
            low, high = model.family.distribution.mean_range
            low, mean = 0 if model.family.link.name == "log" else low, fitted.own_mean[0]
            marked = np.minimum(mean - low, high - mean) < _CERTAIN * np.abs(model.rows.y).mean()
        return np.asarray(marked & ~marked.all())

    @cached_property
    def names(self) -> list[str]:
        """The variables that have effects: those of any term but a random effect."""
        encoding = self.fit.model.design.encoding
        fixed = (
            encoding.factors[part.factor]
            for block in encoding.blocks
            if not any(encoding.factors[part.factor].grouping for part in block.parts)
            for part in block.parts
        )
        used = {name for recipe in fixed for name in recipe.kinds}
        return [name for name in self.fit.model.formula.variables if name in used]

    def table(self, name: str, by: str | None, alpha: float, kind: str | None) -> pd.DataFrame:
        """Return `Fit.effects`."""
        values, place = self.variable(name, by).grid
        settings = {name: values}
        if by is not None:
            lines, line = self.lines(by)
            settings = {name: values * len(lines), by: [x for x in lines for _ in values]}
            place = place + len(values) * line
        found, size = self.curve(settings, alpha, kind).values, len(settings[name])
        table = pd.DataFrame(dict(zip(("value", "by"), settings.values(), strict=False)))
        support = self.support(place, size)
        each = [
            table.assign(mean=mean, lower=lower, upper=upper, **support)
            for mean, lower, upper in found.transpose(1, 0, 2)
        ]
        for frame, level in zip(each, self.fit.model.likelihood.levels, strict=False):
            frame.insert(len(settings), "level", level)
        return pd.concat(each, ignore_index=True)

    def lines(self, name: str) -> tuple[list[Any], Array]:
        """Return a few values of a second variable, and the place of the nearest for each row."""
        variable = self.variable(name)
        if variable.has_levels or len(variable.grid[0]) <= len(_LINES):
            return variable.grid
        column = variable.column
        keys = np.unique(quantile_ends(column.values, variable.counts, _LINES)[0])
        keys = keys if len(keys) > 1 else np.unique([column.values.min(), column.values.max()])
        values = [column.levels[key] for key in keys] if column.levels else keys.tolist()
        return values, nearest(keys, column.values)

    def support(self, place: Array, size: int) -> dict[str, Array]:
        """Add up the rows, and any exposure, at each of some places."""
        model = self.fit.model
        sums = {"rows": np.bincount(place, model.counts, size).astype(np.int64)}
        if model.exposure is not None:
            sums["exposure"] = np.bincount(place, model.counts * model.exposure, size)
        return sums

    def curve(
        self,
        settings: Mapping[str, Sequence[Any]],
        alpha: float,
        kind: str | None,
        marked: Array | None = None,
    ) -> Curve:
        """Predict the typical row with some variables changed; NaN where it is undetermined."""
        fit, design = self.fit, self._design(settings)
        encoding, outcomes = fit.model.design.encoding, len(fit.model.likelihood.levels)
        if not outcomes:
            fit.require_mean()
        found = Curve(np.full((3, outcomes or 1, design.n), np.nan), np.zeros(design.n, dtype=bool))
        known = np.flatnonzero(_defined(design))
        for some in row_pieces(len(known), len(encoding.names)):
            rows = self._rows(design.take(known[some]))
            values = self._predicted(rows, alpha, kind) / (1 if outcomes else self.exposure)
            found.values[..., known[some]] = np.where(
                fit.aliases.undetermined(rows), np.nan, values
            )
            if marked is not None and marked.any():
                found.uses[known[some]] = rows.design.dense(np.flatnonzero(marked)).any(axis=1)
        return found

    def variables_of(self, columns: Array) -> list[str]:
        """Return the variables that some of the design's columns are made from."""
        encoding = self.fit.model.design.encoding
        block_of = encoding.by_column(range(len(encoding.blocks)))
        parts = (x for at in np.unique(block_of[columns]) for x in encoding.blocks[at].parts)
        return list(dict.fromkeys(name for x in parts for name in encoding.factors[x.factor].kinds))

    def contribution(self, settings: Mapping[str, Sequence[Any]], columns: Array) -> Array:
        """Return what some columns add to their linear predictor, with some variables changed."""
        return self._design(settings).dense(columns) @ np.nan_to_num(self.fit.beta[columns])

    def base_of(self, factor: str) -> int:
        """Return the place of a factor's reference level, or 0 where its coding has none."""
        for block in self.fit.model.design.encoding.blocks:
            for name, _, coding in block.parts:
                if name == factor and isinstance(coding, Indicators) and coding.column_of.min() < 0:
                    return int(coding.column_of.argmin())
        return 0

    def against_base(self, factor: str, codes: Array, kind: str | None, marked: Array) -> Curve:
        """Return some levels' differences from the base on the link's scale, with 95% intervals."""
        fit, design = self.fit, self._typical.take(np.zeros(len(codes) + 1, np.intp))
        levels = np.r_[self.base_of(factor), codes]
        rows = self._rows(replace(design, data={**design.data, factor: levels}))
        predictive, matrix = self._predictive(rows), rows.design.dense()
        linked, moved = predictive.eta[0], matrix - matrix[0]
        if fit.model.likelihood.levels:  # an ordinal response, whose thresholds cancel
            slopes = matrix * self._fixed
        else:
            slopes = self._slopes(rows, predictive)
            if fit.model.family.is_joint:  # its mean is no difference of coefficients
                linked, moved = fit.model.family.link.link(predictive.own_mean[0]), matrix
                if fit.model.family.log_response:
                    linked, slopes = np.log(predictive.mean[0]), self._mean_slopes(rows, predictive)
        gap, half = linked - linked[0], self._half_width(slopes - slopes[0], 0.05, kind)
        lost = fit.aliases.undetermined(rows)
        if fit.model.family.is_joint and not fit.model.likelihood.levels:
            # A hurdle with no zeros in a level has a mean there, though no interval.
            diverges = fit.covariance(kind).diverges
            lost, unsure = lost | diverges(slopes * (np.abs(slopes) > VANISHED)), diverges(slopes)
            # Nor have levels that differ only in a part that has vanished.
            half[unsure | unsure[0] | (half == 0)] = np.nan
        else:
            lost = lost | moved[:, np.flatnonzero(fit.diverging)].any(axis=1)
        lost |= lost[0]
        values = np.where(lost, np.nan, [gap, gap - half, gap + half])
        uses = moved[:, np.flatnonzero(marked)].any(axis=1)
        return Curve(values[:, None, 1:], uses[1:] | uses[0])

    @cached_property
    def exposure(self) -> float:
        """The median exposure. A hurdle's mean is not in proportion to it, so 1 would not do."""
        model = self.fit.model
        if model.exposure is None:
            return 1.0
        return float(quantile_ends(model.exposure, model.counts, [0.5]).mean())

    @cached_property
    def has_typical_row(self) -> bool:
        """Whether every term can be evaluated at the typical values."""
        try:
            return bool(_defined(self._typical)[0])
        except SelreportError:  # as for a user's function of the whole column
            return False

    def variable(self, name: Any, by: Any = None) -> Variable:
        """Return a variable that has an effect, having checked any second one too."""
        if by is not None and self.variable(by) is self.variable(name):
            raise ArgumentError(f"by={by!r} is the variable itself. Name another, or none.")
        if isinstance(name, str) and name in self.names:
            return self.variables[name]
        if isinstance(name, str) and name in self.variables:
            raise ArgumentError(
                f"{name!r} is only in an offset or a random effect, so it has no effect to show. "
                "A random effect's levels are in random_effects."
            )
        raise ArgumentError(
            f"{name!r:.60} is not a variable of {self.fit.model.formula.text!r:.80}."
            f"{suggest(name, self.names)} Name a column of the data, such as 'x' for ns(x, 3)."
        )

    @cached_property
    def _typical(self) -> Design:
        """The typical row. A random effect gets its first level, whose coefficient is ignored."""
        frame = pd.DataFrame({name: [x.typical] for name, x in self.variables.items()}, [0])
        design = self.fit.model.design.encoding.apply(frame, checked=False)[0]
        groups = {x.variable: np.zeros(1, np.intp) for x in design.penalties if x.random}
        return replace(design, data={**design.data, **groups})

    def _design(self, settings: Mapping[str, Sequence[Any]]) -> Design:
        """Encode the typical row at some settings, evaluating only the factors that they move."""
        encoding, size = self._typical.encoding, max(map(len, settings.values()))
        moved = {
            name: recipe
            for name, recipe in encoding.factors.items()
            if not (recipe.grouping or settings.keys().isdisjoint(recipe.kinds))
        }
        some = replace(encoding, factors=moved)
        held = {name: [self.variables[name].typical] * size for name in some.variables}
        new = some.apply(pd.DataFrame(held | dict(settings)), checked=False)[0]
        data = self._typical.take(np.zeros(size, np.intp)).data
        return Design(encoding, size, {**data, **new.data}, new.offset)

    def _rows(self, design: Design) -> NewRows:
        given, weight = self._per_row
        offset = np.full(design.n, given + np.log(self.exposure))
        offset += 0 if design.offset is None else design.offset
        weights = None if weight is None else np.full(design.n, weight)
        return NewRows(np.ones(design.n, dtype=bool), design, offset, weights)

    @cached_property
    def _per_row(self) -> tuple[float, float | None]:
        """The medians of the `offset` argument, and of weights that the mean depends on."""
        model, offset, weight = self.fit.model, 0.0, None
        if "offset" in model.sources and (own := model.rows.offset) is not None:
            own = own if model.design.offset is None else own - model.design.offset
            own = own if model.exposure is None else own - np.log(model.exposure)
            offset = quantile_ends(own, model.counts, [0.5]).mean()
        if model.scale is not None and model.rows.weights is not None:
            weight = quantile_ends(model.rows.weights, model.counts, [0.5]).mean()
        return offset, weight

    @cached_property
    def _fixed(self) -> Array:
        """The mask of the design's columns that are not those of a random effect."""
        design = self.fit.model.design
        return np.arange(len(design.names)) < design.fixed

    def _predictive(self, rows: NewRows) -> Distributions:
        equation = replace(self.fit.fitted.equation, random=())
        return equation.predict(rows, (self.fit.beta * self._fixed)[None])

    def _slopes(self, rows: NewRows, predictive: Distributions) -> Array:
        """Return the gradient of each linked mean in the coefficients, for the delta method."""
        slopes = self.fit.fitted.equation.slopes(rows, predictive)
        return np.asarray((slopes.toarray() if issparse(slopes) else slopes) * self._fixed)

    def _mean_slopes(self, rows: NewRows, predictive: Distributions) -> Array:
        """Do as `_slopes`, adding what the dispersion's coefficients do to a transformed mean."""
        slopes = self._slopes(rows, predictive)
        if isinstance(fitted := self.fit.fitted, FittedJoint):
            at = fitted.columns[1]
            slopes[:, at] = (rows.dense() * self._fixed)[:, at] * _pull_of_dispersion(predictive).T
        return slopes

    def _half_width(self, slopes: Array, alpha: float, kind: str | None, more: Any = 0) -> Array:
        """Return it for each row of `slopes`, with `more` variance from other estimates."""
        if self.fit.penalised:  # there is no interval, but a bad alpha is still refused
            return critical_value(alpha, np.full(len(slopes), np.inf)) * np.nan
        covariance = self.fit.covariance(kind)
        quantile = critical_value(alpha, covariance.df_of_eta(slopes))
        return quantile * np.sqrt(covariance.of_eta(slopes) + more)

    def _predicted(self, rows: NewRows, alpha: float, kind: str | None) -> Array:
        """Return the means, and the two ends of their intervals."""
        predictive, model = self._predictive(rows), self.fit.model
        if model.likelihood.levels:
            return self._chances(rows, predictive, alpha, kind)
        if not model.likelihood.mean_needs_spread:
            ends = predictive.mean_within(
                self._half_width(self._slopes(rows, predictive), alpha, kind)
            )
            low, high = ends if model.scale is None else map(model.scale.back, ends)
        else:
            more = 0.0
            if model.family.distribution.pearson_scale:  # Cox's interval, for a log-normal
                more = _pull_of_dispersion(predictive)[0] ** 2 * 2 / self.fit.df_resid
            ends = predictive.mean_within(
                self._half_width(self._mean_slopes(rows, predictive), alpha, kind, more)
            )
            low, high = (replace(predictive, eta=model.family.link.link(end)).mean for end in ends)
        return np.array([predictive.mean, np.minimum(low, high), np.maximum(low, high)])

    def _chances(
        self, rows: NewRows, predictive: Distributions, alpha: float, kind: str | None
    ) -> Array:
        """Return each category's chance, with the delta method's interval for its log odds."""
        fitted, matrix = self.fit.fitted, rows.design.dense()
        assert isinstance(predictive, JointDistributions) and isinstance(fitted, FittedJoint)

        def log_odds(moved: int, step: float) -> Array:
            eta = [x + step * (j == moved) for j, x in enumerate(predictive.predictors)]
            each = predictive.of(predictive.likelihood, predictive.rows, eta).expected[:, 0]
            # The others' total keeps the digits that 1 - p loses near 1.
            return np.asarray(np.log(each) - np.log((1 - np.eye(len(each))) @ each))

        chances, centre = predictive.expected[:, 0], log_odds(0, 0.0)
        slopes = np.tile(matrix * self._fixed, (len(chances), 1, 1))
        for j, at in enumerate(fitted.columns):
            slope = (log_odds(j, _STEP) - log_odds(j, -_STEP))[..., None] / (2 * _STEP)
            slopes[..., at] *= slope * ~(np.abs(slope) < VANISHED)  # as in an empty category's
        half = np.array([self._half_width(each, alpha, kind) for each in slopes])
        return np.array([chances, expit(centre - half), expit(centre + half)])


def _pull_of_dispersion(predictive: Distributions) -> Array:
    """Return the rise in eta that does to the mean what a unit of log dispersion does."""

    def mean(of_eta: float, of_dispersion: float) -> Array:
        moved = replace(predictive, eta=predictive.eta + of_eta)
        if isinstance(moved, JointDistributions):
            return replace(moved, further=(moved.further[0] + of_dispersion,)).mean
        return replace(
            moved, dispersion=lambda: predictive.dispersion() * np.exp(of_dispersion)
        ).mean

    step = _STEP * (np.abs(predictive.eta).max() or 1)
    by_eta = (mean(step, 0) - mean(-step, 0)) / step
    return np.nan_to_num((mean(0, _STEP) - mean(0, -_STEP)) / _STEP / by_eta, posinf=0, neginf=0)


def _defined(design: Design) -> Array:
    """Mark the rows for which every term has a value, as log(a - b) or a level may not."""
    defined = np.isfinite(np.zeros(design.n) if design.offset is None else design.offset)
    for values in design.data.values():
        defined &= values >= 0 if values.ndim == 1 else np.isfinite(values).all(axis=0)
    return defined


def effects_of(results: Results, name: str) -> Effects:
    """Return a candidate's effects, whose typical values are found once."""
    return results.derive(("effects", name), lambda: Effects(estimate_of(results, name)))
