"""A fit as a statsmodels result, made without refitting."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from selreport.errors import ArgumentError
from selreport.model import Model


def glm_results(
    model: Model,
    index: pd.Index,
    params: pd.Series,
    unscaled: pd.DataFrame,
    scale: float,
    shape: float,
) -> Any:
    """Return statsmodels' `GLMResults` for these coefficients, leaving out aliased columns."""
    from statsmodels.genmod.generalized_linear_model import GLM, GLMResultsWrapper

    from selreport.inference.formula_results import FormulaResults

    kept = params.notna().to_numpy()
    if not kept.any():
        raise ArgumentError(
            f"{model.formula.text!r} has no coefficient, and a statsmodels GLM needs one. Use this "
            "fit's own llf and predict."
        )
    exog = pd.DataFrame(model.design.dense(np.flatnonzero(kept)), index, params.index[kept])
    y, weights, offset = model.rows.y, model.rows.weights, model.rows.offset
    name, distribution = model.formula.response.label, model.family.distribution
    endog: Any = pd.Series(y, index, name=f"log({name})" if model.family.log_response else name)
    if weights is not None and distribution.name == "binomial":
        endog = pd.DataFrame({"successes": y * weights, "failures": (1 - y) * weights}, index)
        weights = None
    elif (
        weights is not None and distribution.kind == "discrete" and model.family.link.name == "log"
    ):
        # To statsmodels, only the count with its exposure has the likelihood of a weighted rate.
        endog, offset, weights = (
            endog * weights,
            np.log(weights) + (0 if offset is None else offset),
            None,
        )
    elif weights is not None and distribution.shape_name == "alpha":
        raise ArgumentError(
            "statsmodels has no negative binomial rate but with a log link. Use that link."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*does not respect the domain")
        glm = GLM(
            endog,
            exog,
            family=model.family.to_statsmodels(shape),
            offset=offset,
            var_weights=weights,
            freq_weights=None if (model.counts == 1).all() else model.counts.astype(float),
        )
    beta = params.to_numpy()[kept]
    glm.scaletype, glm.scale = "X2" if distribution.pearson_scale else None, scale
    glm.mu = glm.predict(beta)
    results = FormulaResults(
        glm, beta, unscaled.to_numpy()[np.ix_(kept, kept)], scale, use_t=distribution.pearson_scale
    )
    results.source, results.kept = model, np.flatnonzero(kept)
    results.method, results.converged = "Newton", True
    results.fit_history, results.mle_settings = {"iteration": 0}, {"optimizer": "Newton"}
    return GLMResultsWrapper(results)
