"""Losses: what a prediction costs, row by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, unknown
from selreport.families.categorical import Categorical
from selreport.families.distribution import weigh
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Likelihood
from selreport.families.predictive import Predictive
from selreport.procedures.common_scale import CommonScale
from selreport.procedures.model import Model
from selreport.procedures.procedure import Procedure

_TIE = 1e-9  # between probabilities, so that rounding does not decide an exact one
_SOLVED = 1e-11  # the error that the solver leaves in an exact fit, in standard deviations of y
_ROWS_SAMPLED = 1000  # enough for the size of the rounding error


def squared_error(y: Array, mu: Array) -> Array:
    """Return (y - mu)^2."""
    return (y - mu) ** 2


def absolute_error(y: Array, mu: Array) -> Array:
    """Return |y - mu|."""
    return np.abs(y - mu)


def brier(y: Array, mu: Array) -> Array:
    """Return the mean of (outcome - mu)^2 over trials, of which a share y were events."""
    return (y - mu) ** 2 + y * (1 - y)


def zero_one(y: Array, mu: Array) -> Array:
    """Return the share of trials misclassified, predicting the event where mu > 1/2."""
    return np.where(mu > 0.5 + _TIE, 1 - y, y)


def loss_of_levels(name: str, predictive: JointDistributions) -> Array:
    """Return the Brier score or the misclassification of a categorical response."""
    p, joint = predictive.expected, predictive.joint
    assert isinstance(joint, Categorical)
    observed = np.arange(len(p))[:, None, None] == joint.codes(predictive.rows.y)
    if name == "brier":  # with two levels, that of the event alone, as for a binomial
        return np.asarray(((observed - p) ** 2).sum(axis=0) / (2 if len(p) == 2 else 1))
    likeliest = (p > p.max(axis=0) - _TIE).argmax(axis=0)  # a tie goes to the first level
    return np.where(np.isnan(p[0]), np.nan, likeliest != joint.codes(predictive.rows.y))


_ON_THE_MEAN = {"mse": squared_error, "mae": absolute_error, "brier": brier, "zero_one": zero_one}
DESCRIPTIONS = {
    "nll": "negative log-likelihood",
    "deviance": "deviance",
    "mse": "squared error",
    "mae": "absolute error",
    "brier": "Brier score",
    "zero_one": "misclassification rate",
}


@dataclass(frozen=True)
class Loss:
    """A loss.

    Attributes
    ----------
    name : str
        A key of `DESCRIPTIONS`, or the name of the user's function.
    function : callable or None
        f(y, mu), for a loss on the mean.
    own : bool
        Whether the function is the user's.
    floor : float
        The mean loss of perfect predictions, which in the user's function may be anything.
    by_default : bool
        Whether the user left it to be chosen.
    """

    name: str
    function: Callable[[Array, Array], Array] | None = None
    own: bool = False
    floor: float = 0.0
    by_default: bool = False

    @property
    def description(self) -> str:
        """The loss in words."""
        return f"the function {self.name}" if self.own else DESCRIPTIONS[self.name]

    @property
    def by_density(self) -> bool:
        """Whether it is the negative log-likelihood."""
        return self.function is None and self.name == "nll"

    def applies(self, likelihood: Likelihood | None) -> bool:
        """Say whether it can score the fits that have this likelihood, or none."""
        return not self.by_density or (likelihood is not None and not likelihood.is_quasi)

    def is_costly(self, procedure: Procedure) -> bool:
        """Say whether scoring a row is far slower than predicting it."""
        likelihood = procedure.likelihood
        return self.own or (self.by_density and likelihood is not None and likelihood.by_interval)

    def rounding(self, model: Model) -> float:
        """Return the mean loss that rounding alone leaves to a fit that is exact."""
        if self.by_density or model.likelihood.levels:
            return 0.0  # the floor on the dispersion already makes exact fits tie
        rows, distribution = model.rows, model.family.distribution
        y = rows.y if self.function is None else rows.observed
        some = slice(None, None, 1 + len(y) // _ROWS_SAMPLED)
        error = _SOLVED * y[some].std() + distribution.resolution * np.abs(y[some])
        y = y[some]
        means = np.array([y, y + np.copysign(error, y.mean() - y)])
        if self.function is None:
            weights, shape = rows[some].weights, distribution.initial_shape
            losses = weigh(distribution.deviance(y, means, shape, weights), weights)
        else:
            losses = self._flat(y, means)
        return float(np.nan_to_num(np.abs(losses[1] - losses[0]), posinf=0).mean())

    def __call__(self, predictive: Predictive) -> Array:
        """Return the loss of each prediction."""
        if self.function is None:
            return -predictive.log_density() if self.by_density else predictive.deviance()
        if isinstance(predictive, JointDistributions) and predictive.likelihood.levels:
            return loss_of_levels(self.name, predictive)
        rows = predictive.rows
        losses = (self._flat if self.own else self.function)(rows.observed, predictive.mean)
        return losses if rows.importance is None else losses * rows.importance

    def _flat(self, y: Array, mu: Array) -> Array:
        """Call the function on flat copies, so that a user's own need not broadcast."""
        assert self.function is not None
        y, mu = np.broadcast_arrays(y, mu)
        try:
            losses = np.asarray(self.function(y.flatten(), mu.flatten()), dtype=float)
        except Exception as error:  # the user's own function may raise anything
            raise ArgumentError(
                f"The loss {self.name} failed: {str(error).rstrip('.')}. It is called as "
                "f(y, mu) on two flat arrays, and must return a number for each row."
            ) from error
        if losses.shape != (mu.size,):
            raise ArgumentError(
                f"The loss {self.name} must return one number per row, but for {mu.size:,} rows it "
                f"gave the shape {losses.shape}. Leave out any mean or sum."
            )
        return losses.reshape(mu.shape)


SQUARED_ERROR = Loss("mse", squared_error)
DEVIANCE = Loss("deviance")


def check_loss(loss: Any) -> None:
    """Refuse a `loss` argument that names no loss."""
    if not (loss is None or callable(loss) or (isinstance(loss, str) and loss in DESCRIPTIONS)):
        raise unknown("loss", loss, DESCRIPTIONS)


def choose_loss(loss: Any, models: Sequence[Model], common_scale: CommonScale) -> Loss:
    """Return the loss asked for, or the default, provided that it suits every candidate.

    The default may leave quasi families unranked, where the others need their likelihoods.
    """
    name = "mse" if callable(loss) else loss
    if name is None:
        name = "nll" if _objection("deviance", models, common_scale) else "deviance"
    ranked = models
    if loss is None:
        ranked = [model for model in models if Loss(name).applies(model.likelihood)] or models
    if objection := _objection(name, ranked, common_scale):
        suitable = [
            repr(other) for other in DESCRIPTIONS if not _objection(other, models, common_scale)
        ]
        remedy = f"Pass loss={' or '.join(suitable)}" if suitable else "Compare them separately"
        which = "A loss on the mean" if callable(loss) else f"The loss {name!r}"
        raise ArgumentError(f"{which} can't be used: {objection}. {remedy}.")
    if callable(loss):
        own = Loss(getattr(loss, "__name__", type(loss).__name__), loss, own=True)
        _check_defined(own, common_scale.observed)
        return replace(own, floor=_floor(own, models[0]))
    return Loss(name, _ON_THE_MEAN.get(name), by_default=loss is None)


def share_deviance(model: Model, other: Model) -> bool:
    """Say whether one deviance can score both models."""
    return _deviance_objection([model, other]) is None


def _floor(loss: Loss, model: Model) -> float:
    """Return the mean loss where mu is y, or all but where the function can't take that."""
    y, importance = model.rows.observed, model.rows.importance
    exact, near = loss._flat(y, np.array([y, y + _SOLVED * (y.mean() - y)]))
    losses = np.nan_to_num(np.where(np.isfinite(exact), exact, near), posinf=0, neginf=0)
    return float(np.average(weigh(losses, importance), weights=model.counts))


def _check_defined(loss: Loss, y: Array) -> None:
    """Refuse a loss that is not a number even at the mean response, as no fit could mend that."""
    losses = loss._flat(y, np.array(y.mean()))
    if (undefined := np.isnan(losses)).any():
        raise ArgumentError(
            f"The loss {loss.name} is NaN where y is {y[undefined][0]:g} and mu is {y.mean():g}. "
            "Define it for every response; for y * log(y / mu), use scipy.special.xlogy."
        )


def _objection(name: str, models: Sequence[Model], common_scale: CommonScale) -> str | None:
    """Say why a loss can't compare these models, or return None if it can."""
    if name == "nll":
        quasi = [model.family for model in models if model.likelihood.is_quasi]
        return f"{quasi[0].label} has no likelihood" if quasi else common_scale.mismatch
    if name == "deviance":
        return _deviance_objection(models)
    for model in models:
        if model.likelihood.levels:
            if name not in ("brier", "zero_one"):
                return f"under {model.family.label}, {common_scale.response} is a category"
        elif not model.likelihood.has_mean:
            return f"under {model.formula.text!r}, {common_scale.response} has no mean"
    if name in ("brier", "zero_one") and common_scale.event is None:
        binomial = any(model.family.distribution.has_trials for model in models)
        categories = all(model.likelihood.levels for model in models)
        return None if binomial or categories else f"{common_scale.response} is not binary"
    return None


def _deviance_objection(models: Sequence[Model]) -> str | None:
    first = models[0]
    for model in models:
        key = model.family.distribution.variance_key
        if not model.family.distribution.has_deviance:
            return f"{model.family.label} has no deviance with its parts fitted jointly"
        if key is None:
            return f"{model.family.label} estimates its variance function"
        if key != first.family.distribution.variance_key:
            return f"{first.family.label} and {model.family.label} differ in variance function"
        if not model.same_response(first):
            return "the candidates differ in the scale or the weights of the response"
    return None
