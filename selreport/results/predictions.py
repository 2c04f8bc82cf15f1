"""Predictions as users get them. Held-out ones are made again on demand, to save memory."""

from typing import Any

import pandas as pd

from selreport.arrays import Array
from selreport.assessment.held_out import held_out_means
from selreport.errors import ArgumentError, unknown
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions
from selreport.results.estimate import estimate_of
from selreport.results.results import Results


def predicted(predictive: Distributions, part: str | None = None) -> Array:
    """Return the (1, R, m) means or values of a part, or the (levels, R, m) probabilities."""
    if part is None:
        return predictive.expected
    if predictive.likelihood.levels or not isinstance(predictive, JointDistributions):
        raise ArgumentError(f"{predictive.family.label} has no parts to predict. Leave part= out.")
    parts = predictive.parts()
    if not (isinstance(part, str) and part in parts):
        raise unknown("part", part, parts)
    return parts[part][None]


def labelled(values: Array, index: pd.Index, levels: tuple[Any, ...], name: str) -> Any:
    """Return (1, m) predictions as a Series, or (levels, m) probabilities as a DataFrame."""
    if levels:
        return pd.DataFrame(values.T, index, pd.Index(levels, name=name))
    return pd.Series(values[0], index, name=name)


def cv_predictions(results: Results, name: str) -> Any:
    """Return a candidate's held-out mean, or chances, for each row used."""
    estimate, folds = estimate_of(results, name), results.plan.folds
    if folds is None:
        raise ArgumentError(
            "There are no held-out predictions with cv=None. Set cv, such as cv=10."
        )
    if not (levels := estimate.model.likelihood.levels):
        estimate.require_mean()
    sample = results.common_scale.sample
    means = results.derive(
        ("cv_means", name), lambda: held_out_means(estimate.procedure, folds, sample.size)
    )
    return labelled(means.reshape(-1, sample.size).copy(), sample.index, levels, name)
