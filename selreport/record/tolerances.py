"""How far each number may move between machines. All of it is worked out from the rerun."""

import numpy as np

from selreport.arrays import Array
from selreport.procedures.regression import Regression
from selreport.results.estimate import estimate_of
from selreport.results.fit import Fit
from selreport.results.results import Results

RELATIVE = 1e-6  # ten times the tolerance to which refits are solved
_LIKELIHOOD = 1e-8  # flat at its maximum, so the solver's error enters squared
_DIFFERENCED = 1e-4  # TIC's finite differences
_SEPARATED = 1e-3  # a fit with no maximum stops somewhere along a ridge
_ANYTHING = 1e30  # finite, so that it can be multiplied by zero
_EXACT = 1e-24  # a relative squared residual, of 1e-12 squared, that is only rounding error
CRITERIA = ("loglik", "aic", "aicc", "bic", "qaic", "qaicc", "tic")
_LOSSES = (
    *("train_err", "cv", "cv_se", "cv_diff", "cv_diff_se", "cv_score"),
    *("boot_loo", "boot_632", "no_info_err", "boot_632plus"),
)


def table_tolerances(results: Results) -> dict[str, Array]:
    """Return the absolute tolerance of each cell, by numeric column."""
    table = results.table
    size = {name: _size(table[name].to_numpy()) for name in table.select_dtypes("number").columns}
    separated = table.index.isin([f.candidate for f in results.findings if f.code == "separation"])
    arbitrary = np.where(perfect_fits(results), _ANYTHING, 0)
    relative = np.where(separated, _SEPARATED, RELATIVE)
    allowed = {name: RELATIVE * values for name, values in size.items()} | {"n": 0 * size["n"]}

    # A standard error or a difference carries the noise of the loss that it is taken from.
    for name in _LOSSES:
        loss = np.maximum(size["cv" if "cv" in name else name], size["train_err"])
        allowed[name] = relative * loss + arbitrary + results.contest.rounding["cv"]
    best = np.argmin(np.nan_to_num(table["cv"].to_numpy(), nan=np.inf))
    for name in ("cv_diff", "cv_diff_se"):
        allowed[name] = allowed["cv"] + allowed["cv"][best]
    span = _size((table["no_info_err"] - table["train_err"]).to_numpy())
    allowed["overfit_rate"] = 2 * allowed["boot_loo"] / (span + allowed["boot_loo"] + 1e-300)
    allowed["cp"] = relative * size["cp"] + arbitrary
    allowed["df_tic"] = _DIFFERENCED * size["df_tic"] + arbitrary

    penalised = size.get("alpha", 0) > 0  # the likelihood is not flat at a penalised optimum
    penalised |= results.plan.each(lambda procedure: procedure.shrinks)
    for name in (name for name in CRITERIA if name in size):
        steep = penalised | name.startswith("q")  # QAIC divides by a Pearson dispersion
        allowed[name] = np.where(steep, RELATIVE, _LIKELIHOOD) * (size[name] + size["n"])
        allowed[name] += np.where(separated, _SEPARATED, 0) + arbitrary
    allowed["tic"] = allowed["tic"] + 2 * allowed["df_tic"]
    return allowed


def coefficient_tolerances(results: Results, fit: Fit, errors: Array) -> tuple[Array, Array]:
    """Return the absolute tolerances of the coefficients and of their standard `errors`."""
    estimate, error = _size(fit.params.to_numpy()), _size(errors)
    final = estimate_of(results, fit.name)
    relative = _SEPARATED if final.diverging.any() else 10 * RELATIVE
    # Where every coefficient is zero, the intercept is the rounding error of a mean.
    unit = final.model.rows.y.std() if final.model.family.link.name == "identity" else 1.0
    floor = RELATIVE * max(estimate.max(initial=0), RELATIVE * unit)
    allowed = relative * (estimate + error) + np.where(final.penalised, floor, RELATIVE * floor)
    return np.where(final.diverging, np.inf, allowed), relative * error + RELATIVE * floor


def nuisance_tolerances(results: Results, fit: Fit) -> dict[str, float]:
    """Return the absolute tolerances of the dispersion and the shape."""
    perfect = perfect_fits(results)[results.position(fit.name)]
    relative = 100 * RELATIVE  # the likelihood is nearly flat in a shape near its boundary
    return {
        "dispersion": _ANYTHING if perfect else relative * fit.dispersion,
        "shape": relative * (fit.shape or 0) + RELATIVE,
    }


def perfect_fits(results: Results) -> Array:
    """Mark the fits whose residuals are rounding error, as is then all that is drawn from them."""

    def limit(procedure: Regression) -> float:
        distribution, y = procedure.model.family.distribution, procedure.model.rows.y
        if distribution.name == "gaussian":
            return float(_EXACT * (y @ y / len(y)))
        return _EXACT if distribution.pearson_scale else 0.0

    return results.pearson < results.plan.each(limit)


def _size(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0.0)
