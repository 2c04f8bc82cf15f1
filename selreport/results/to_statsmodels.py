"""A fit as a statsmodels result, made without refitting."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.errors import ArgumentError
from selreport.procedures.covariance import ClusteredCovariance
from selreport.results.estimate import Estimate
from selreport.results.wald import Coefficients


def glm_results(estimate: Estimate, fit: Coefficients) -> Any:
    """Return statsmodels' `GLMResults` for an unpenalised fit, leaving out aliased columns."""
    from statsmodels.genmod.generalized_linear_model import GLM, GLMResultsWrapper

    from selreport.results.formula_results import (
        ClusteredResults,
        ClusteredWrapper,
        FormulaResults,
    )

    model, index, params = estimate.model, estimate.common_scale.sample.index, fit.params
    kept = params.notna().to_numpy()
    if not kept.any():
        raise ArgumentError(
            f"{model.formula.text!r} has no coefficient, and a statsmodels GLM needs one. Use this "
            "fit's own llf and predict."
        )
    exog = pd.DataFrame(model.design.dense(np.flatnonzero(kept)), index, params.index[kept])
    y, weights, offset = model.rows.y, model.rows.weights, model.rows.offset
    name, distribution = model.formula.response.label, model.family.distribution
    log_link = model.family.link.name == "log"
    endog: Any = pd.Series(y, index, name=f"log({name})" if model.family.log_response else name)
    if weights is not None and distribution.name == "binomial":
        endog = pd.DataFrame({"successes": y * weights, "failures": (1 - y) * weights}, index)
        weights = None
    elif weights is not None and distribution.kind == "discrete" and log_link:
        # To statsmodels, only the count with its exposure has the likelihood of a weighted rate.
        offset = np.log(weights) + (0 if offset is None else offset)
        endog, weights = endog * weights, None
    elif weights is not None and distribution.shape_name == "alpha":
        raise ArgumentError(
            "statsmodels has no negative binomial rate but with a log link. Use that link."
        )
    exposure = model.exposure if log_link else None
    if exposure is not None and offset is not None:
        offset = offset - np.log(exposure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*does not respect the domain")
        glm = GLM(
            endog,
            exog,
            family=model.family.to_statsmodels(estimate.fitted.shape),
            offset=offset if offset is not None and offset.any() else None,
            exposure=exposure,
            var_weights=weights,
            freq_weights=None if (model.counts == 1).all() else model.counts.astype(float),
        )
    beta = params.to_numpy()[kept]
    glm.scaletype, glm.scale = "X2" if distribution.pearson_scale else None, fit.scale
    glm.mu = glm.predict(beta)
    block, own = np.ix_(kept, kept), estimate.covariance()
    unscaled = fit.cov_params("nonrobust").to_numpy()[block] / fit.scale
    if isinstance(own, ClusteredCovariance):
        results: Any = ClusteredResults(glm, beta, unscaled, fit.scale, use_t=True)
        results.clustered = replace(
            own,
            to_beta=own.to_beta[:, kept],
            unknowable=own.unknowable[kept],
            directions=own.directions[kept],
        )
        results.cov_params_default = fit.cov_params().to_numpy()[block]
        results.cov_type = fit.cov_type
        results.cov_kwds = {"description": "Standard errors are clustered by the groups (CR2)."}
    else:
        results = FormulaResults(glm, beta, unscaled, fit.scale, use_t=fit.use_t)
    results.source, results.kept, results.aliases = model, np.flatnonzero(kept), estimate.aliases
    results.method, results.converged = "Newton", True
    results.fit_history, results.mle_settings = {"iteration": 0}, {"optimizer": "Newton"}
    wrapper = ClusteredWrapper if isinstance(results, ClusteredResults) else GLMResultsWrapper
    return wrapper(results)
