"""Read back how a statsmodels result was specified, so that it can be fitted again."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from selreport.columns import read_columns
from selreport.errors import ArgumentError, SelreportError
from selreport.formulas import Coder, parse

_FAMILIES = {  # of the model classes that have no `family` of their own
    "OLS": "gaussian",
    "WLS": "gaussian",
    "Logit": "binomial",
    "Probit": "binomial(probit)",
    "Poisson": "poisson",
}


def is_result(value: Any) -> bool:
    """Say whether a value looks like a statsmodels result, without importing statsmodels."""
    return "statsmodels" in sys.modules and hasattr(value, "model") and hasattr(value, "params")


def specification(result: Any) -> tuple[dict[str, Any], Any]:
    """Return the arguments of a result's `Candidate`, and its frequency weights."""
    model = result.model
    kind = type(model).__name__
    _check_refittable(result)
    _check_same_columns(model)
    log_exposure = getattr(model, "exposure", None)
    var_weights = getattr(model, "weights" if kind == "WLS" else "var_weights", None)
    arguments = {
        "formula": _formula(model),
        "family": _FAMILIES.get(kind) or model.family,
        "offset": _per_row(model, getattr(model, "offset", None), 0),
        "exposure": _per_row(model, None if log_exposure is None else np.exp(log_exposure), 1),
        "var_weights": _per_row(model, var_weights, 1),
    }
    return arguments, _per_row(model, getattr(model, "freq_weights", None), 1)


def _check_refittable(result: Any) -> None:
    """Refuse anything but a plain maximum-likelihood GLM that was fitted from a formula."""
    model = result.model
    kind = type(model).__name__
    if kind not in ("GLM", *_FAMILIES):
        raise ArgumentError(
            f"A statsmodels {kind} is not a GLM that can be refitted. Give its formula with a "
            "family, as sr.Candidate(formula, family=...)."
        )
    if not isinstance(getattr(model, "formula", None), str):
        raise ArgumentError(
            f"This statsmodels {kind} was not fitted from a formula, so it can't be refitted on "
            "the common rows. Fit it with statsmodels.formula.api, or give its formula."
        )
    if "Regularized" in type(result).__name__ or type(result).__name__.startswith("L1"):
        raise ArgumentError(
            f"This statsmodels {kind} was fitted with a penalty, which a refit would lose. Use "
            "sr.lasso, sr.ridge or sr.elastic_net."
        )
    if hasattr(result, "constraints"):
        raise ArgumentError(
            f"This statsmodels {kind} was fitted under a constraint, which a refit would lose. "
            "Write it into the formula, as in I(x + z) or offset(2 * x)."
        )


def _check_same_columns(model: Any) -> None:
    """Refuse a model whose formula means something else here, as I(x ^ 2) does."""
    if not isinstance(model.data.frame, pd.DataFrame) or len(model.data.frame) != len(model.exog):
        return  # with rows left out, patsy's splines have other knots
    try:
        formula = parse(_formula(model), model.data.frame.columns.tolist())
        ours = Coder(read_columns(model.data.frame, formula.variables)).design(formula).dense()
    except SelreportError:
        return  # the comparison reports this itself, or has the namespace that it needs
    mixed = np.random.RandomState(0).normal
    for first, second in ((ours, model.exog), (model.exog, ours)):
        scaled, columns = (x / np.maximum(np.abs(x).max(axis=0), 1e-300) for x in (first, second))
        probe = scaled @ mixed(size=scaled.shape[1])
        if not np.allclose(
            columns @ np.linalg.lstsq(columns, probe, rcond=None)[0], probe, atol=1e-6
        ):
            raise ArgumentError(
                f"statsmodels fitted other columns than {model.formula!r} has by R's rules, so a "
                "refit would be another model. It reads x ^ 2 as an exclusive or, and adds True "
                "and False as 'or'. Give the formula itself, or compute that column first."
            )


def _formula(model: Any) -> str:
    """Return the formula, with a left side of successes + failures written as R writes it."""
    left, right = model.formula.split("~", 1)
    counts = model.data.orig_endog
    if counts.ndim == 2 and counts.shape[1] == 2 and "+" in left:
        return f"cbind({', '.join(counts.columns)}) ~{right}"
    return str(model.formula)


def _per_row(model: Any, values: Any, neutral: float) -> Any:
    """Return per-row values, if possible as their column's name, which `predict` can read."""
    if values is None or np.all(values == neutral):
        return None
    series = pd.Series(np.broadcast_to(values, len(model.endog)), model.data.row_labels, float)
    frame = model.data.frame
    if not isinstance(frame, pd.DataFrame):
        return series
    used = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))
    for name, column in frame.select_dtypes("number").items():
        if np.allclose(column.to_numpy(float, na_value=np.nan)[used], series, 1e-12, 0):
            return str(name)
    if frame.index.is_unique:
        return series
    # Repeated labels can be aligned only if none is left out.
    return series.set_axis(used).reindex(range(len(frame))).set_axis(frame.index)
