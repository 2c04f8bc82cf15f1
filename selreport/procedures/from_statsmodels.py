"""Read back how a statsmodels result was specified, and check that a refit is the same model."""

import sys
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.data.columns import as_frame
from selreport.data.per_row import per_row
from selreport.errors import ArgumentError
from selreport.families import parse_family
from selreport.procedures.common_scale import Request, on_common_scale, same_values
from selreport.procedures.glm import Glm
from selreport.procedures.model import Model

_FAMILIES = {  # of the model classes that have no `family` of their own
    "OLS": "gaussian",
    "WLS": "gaussian",
    "Logit": "binomial",
    "Probit": "binomial(probit)",
    "Poisson": "poisson",
}
_KEYWORDS = {  # those that each class uses; it stores any others, and ignores them
    "GLM": ("offset", "exposure", "var_weights", "freq_weights"),
    "OLS": (),
    "WLS": ("weights",),
    "Logit": ("offset",),
    "Probit": ("offset",),
    "Poisson": ("offset", "exposure"),
}
_SAME_FIT = 0.02  # standard errors; statsmodels' optimisers stop well within this
_ROUNDING = 1e-10  # of the largest mean, which is all that is left of a perfect fit's residuals


def is_result(value: Any) -> bool:
    """Say whether a value looks like a statsmodels result, without importing statsmodels."""
    return "statsmodels" in sys.modules and hasattr(value, "model") and hasattr(value, "params")


def specification(result: Any) -> tuple[dict[str, Any], Any]:
    """Return the arguments of a result's `Candidate`, and its frequency weights."""
    model = result.model
    _check_readable(model)
    arguments = {key: _by_name(model, values) for key, values in _per_row(model).items()}
    freq_weights = arguments.pop("freq_weights", None)
    family = _FAMILIES.get(type(model).__name__) or _family(result)
    return {"formula": _formula(model), "family": family, **arguments}, freq_weights


def _family(result: Any) -> Any:
    """Return a GLM's family, which is the quasi form if its scale was estimated from Pearson's."""
    family, scale = parse_family(result.model.family), getattr(result, "scale", 1)
    if family.distribution.pearson_scale:
        is_own = not isinstance(getattr(result.model, "scaletype", None), float)
    else:
        is_own = scale == 1
    if is_own:
        return result.model.family
    pearson = np.isclose(scale * result.df_resid, result.pearson_chi2)
    if not (pearson and family.distribution.name in ("poisson", "binomial")):
        raise ArgumentError(
            f"The statsmodels result for {result.model.formula!r:.200} has a scale of {scale:.3g}, "
            "which is neither its family's nor Pearson's, so a refit would have other standard "
            "errors. Give its formula with a family, such as 'quasibinomial', as sr.Candidate."
        )
    return f"quasi{family.label}"


def check_same_model(result: Any, request: Request, frame: pd.DataFrame, rows: Array) -> None:
    """Refuse a result unless `request` gives its fitted values, and it saw `rows` of `frame`."""
    own_frame, used = as_frame(result.model.data.frame), _used(result.model)
    subject = f"The statsmodels result for {result.model.formula!r:.200}"
    compared, seen = _distinct_rows(request, frame, rows), _distinct_rows(request, own_frame, used)
    if unseen := (compared - seen).total():
        raise ArgumentError(
            f"{subject} was not fitted to {unseen:,} of the {len(rows):,} rows compared, as "
            "happens with subset= or with other data, so a refit would be another model. Give "
            "compare() the data that it was fitted to, or give its formula to use these rows."
        )
    own = _per_row(result.model)
    shared = {"freq_weights": own.pop("freq_weights", None)}
    request = replace(request, own=own)
    common_scale, ((model,),) = on_common_scale([request], own_frame.iloc[used], shared)
    kept, means = common_scale.sample.rows, np.asarray(result.predict(), dtype=float)
    # Of two labels, statsmodels models the first: under a symmetric link that is the same model.
    flipped = np.array_equal(result.model.endog[kept], 1 - model.rows.y)
    mirrored = flipped and model.family.link.symmetric
    if not _has_means(model, 1 - means[kept] if mirrored else means[kept]):
        raise ArgumentError(
            f"{subject} has other fitted values than a refit to its own rows, so the refit would "
            f"be another model. {_cause(result, flipped)}"
        )


def check_independent(result: Any) -> None:
    """Refuse a result whose covariance allows for dependence, which no groups do here."""
    if (kind := getattr(result, "cov_type", "")).lower().startswith(("cluster", "hac")):
        raise ArgumentError(
            f"The statsmodels result for {result.model.formula!r:.200} has cov_type={kind!r}, so "
            "its rows depend on each other, but folds and tests here would take them as "
            "independent. Give compare() its clusters, or long blocks of time, as groups=."
        )


def _check_readable(model: Any) -> None:
    """Refuse anything but a GLM that still has its formula and its data."""
    kind = type(model).__name__
    if kind not in _KEYWORDS:
        raise ArgumentError(
            f"A statsmodels {kind} is not a GLM that can be refitted. Give its formula with a "
            "family, as sr.Candidate(formula, family=...)."
        )
    if not isinstance(getattr(model, "formula", None), str):
        raise ArgumentError(
            f"This statsmodels {kind} was not fitted from a formula, so it can't be refitted on "
            "the common rows. Fit it with statsmodels.formula.api, or give its formula."
        )
    if model.endog is None:
        raise ArgumentError(
            f"This statsmodels {kind} has lost its rows and weights to remove_data(). Fit it "
            "again, or give its formula with a family, as sr.Candidate(formula, family=...)."
        )
    if model.endog.ndim > 1:
        raise ArgumentError(
            f"statsmodels made several responses of the left side of {model.formula!r:.200}. "
            "Make it one column of numbers, or give the formula itself."
        )


def _has_means(model: Model, theirs: Array) -> bool:
    """Say whether the maximum-likelihood fit has these means, by the Wald distance to them."""
    fit, rows, distribution = Glm(model).full, model.rows, model.family.distribution
    ours = fit.in_sample().own_mean[0]
    if np.allclose(ours, theirs, 0, _ROUNDING * np.abs(ours).max()):
        return True
    # The larger variance, as fits with no maximum stop at different distances from the edge.
    variance = np.fmax(
        *(distribution.variance(x, fit.shape[0], rows.weights) for x in (ours, theirs))
    )
    weights = model.counts * (1 if rows.weights is None else rows.weights)
    precision = np.where(variance > 0, weights / variance, 0)
    dispersion = precision @ (rows.y - ours) ** 2 / model.counts.sum()
    if not distribution.pearson_scale:
        dispersion = max(dispersion, 1.0)
    return bool(precision @ (ours - theirs) ** 2 <= _SAME_FIT**2 * dispersion)


def _cause(result: Any, flipped: bool) -> str:
    """Return the likeliest reason why a result is not its refit, and the remedy."""
    kind = type(result).__name__
    if "Regularized" in kind or kind.startswith("L1") or hasattr(result, "regularized"):
        return "It was fitted with a penalty. Use sr.lasso, sr.ridge or sr.elastic_net."
    if hasattr(result, "constraints"):
        return "It has a constraint. Write that into the formula, as in I(x + z) or offset(2 * x)."
    if not getattr(result, "mle_retvals", {}).get("converged", getattr(result, "converged", True)):
        return "It had not converged. Give its formula with a family, as sr.Candidate."
    event = (
        "it takes the first label as the event, which matters to an offset or an asymmetric link "
        "(code the response as 0 and 1); "
    )
    knots = "its splines take knots from incomplete rows too (drop those rows first); "
    dropped = len(_used(result.model)) < len(as_frame(result.model.data.frame))
    return (
        f"Likely causes: {event * flipped}{knots * dropped}statsmodels reads x ^ 2 as an exclusive "
        "or, and adds True and False as 'or' (compute that column first); its link, or a function "
        "in its formula, is not the one of that name here; it stopped short of the maximum. To "
        "have the model as selreport reads it, give its formula with a family, as sr.Candidate."
    )


def _distinct_rows(request: Request, frame: pd.DataFrame, rows: Array) -> Counter[int]:
    """Count each distinct row that a request reads, whatever its label, dtypes and last digits."""
    columns = [per_row(frame, name, name).series.iloc[rows] for name in request.formula.variables]
    columns += [
        pd.Series(per_row(frame, key, value).numbers(rows)[rows])
        for key, value in request.own.items()
    ]
    cells = {
        at: column.to_numpy(np.float32, na_value=np.nan) + 0.0  # adding 0 turns -0 into 0
        if pd.api.types.is_numeric_dtype(column)
        else column.astype(str).to_numpy()
        for at, column in enumerate(columns)
    }
    return Counter(pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).tolist())


def _formula(model: Any) -> str:
    """Return the formula, with a left side of successes + failures written as R writes it."""
    left, right = model.formula.split("~", 1)
    names = list(getattr(model.data.orig_endog, "columns", ()))
    levels = any(name.endswith("]") for name in names)  # as in I(x + z > 0)[True]
    if len(names) == 2 and "+" in left and not levels:
        return f"cbind({', '.join(names)}) ~{right}"
    return str(model.formula)


def _used(model: Any) -> Array:
    """Return the positions, in a model's frame, of the rows that it was fitted to."""
    dropped = getattr(model.data, "missing_row_idx", [])
    return np.delete(np.arange(len(model.endog) + len(dropped)), dropped)


def _per_row(model: Any) -> dict[str, Array]:
    """Return the offset, exposure and weights that have an effect, under the names used here."""
    found = {}
    for key in _KEYWORDS[type(model).__name__]:
        values = getattr(model, key, None)
        if values is not None and np.any(values != (1 if key.endswith("weights") else 0)):
            values = np.broadcast_to(np.asarray(values, dtype=float), len(model.endog))
            name = "var_weights" if key == "weights" else key
            found[name] = np.exp(values) if key == "exposure" else values  # it keeps the log
    return found


def _by_name(model: Any, values: Array) -> str | pd.Series:
    """Return per-row values, if possible as their column's name, which `predict` can read."""
    frame, used = as_frame(model.data.frame), _used(model)
    for name, column in frame.select_dtypes("number").items():
        if same_values(column.to_numpy(float, na_value=np.nan)[used], values):
            return str(name)
    if frame.index.is_unique:
        return pd.Series(values, frame.index[used])
    # Repeated labels can be aligned only if none is left out.
    return pd.Series(values, used).reindex(range(len(frame))).set_axis(frame.index)
