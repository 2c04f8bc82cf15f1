"""What the user asks to have compared."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.assessment.procedure import Glm, Procedure
from selreport.columns import read_columns
from selreport.errors import ArgumentError, SelreportError
from selreport.formulas import Coder, Formula, parse
from selreport.model import Model


@dataclass(frozen=True, eq=False)
class Candidate:
    """A formula with a family of its own.

    Parameters
    ----------
    formula : str
    family : str, statsmodels Family or list, optional
        By default, the `family` given to `compare`.
    offset, exposure, var_weights : column name, Series or array, optional
        For this candidate alone.

    Examples
    --------
    >>> Candidate("Days ~ Eth + Age", family="negbin").formula
    'Days ~ Eth + Age'
    """

    formula: str
    family: Any = None
    _: KW_ONLY
    offset: Any = None
    exposure: Any = None
    var_weights: Any = None

    def check(self, formula: Formula) -> None:
        """Refuse, before the data is read, a formula that this kind of candidate can't use."""

    def procedures(self, model: Model) -> list[Procedure]:
        """Return the procedures whose members are this candidate's rows in the table."""
        return [Glm(model)]


@dataclass(frozen=True, eq=False)
class Entry:
    """A candidate, the name that the user gave it, and any frequency weights that it brings."""

    candidate: Candidate
    name: str | None = None
    freq_weights: Any = None


def entries(candidates: Any, name: str | None = None) -> Iterator[Entry]:
    """Flatten the `candidates` argument."""
    if isinstance(candidates, str):
        yield Entry(Candidate(candidates), name)
    elif isinstance(candidates, Candidate):
        yield Entry(candidates, name)
    elif isinstance(candidates, Mapping):
        for key, value in candidates.items():
            yield from entries(value, str(key) if name is None else f"{name}: {key}")
    elif (
        "statsmodels" in sys.modules
        and hasattr(candidates, "model")
        and hasattr(candidates, "params")
    ):
        yield _from_statsmodels(candidates, name)
    elif isinstance(candidates, Iterable) and not isinstance(candidates, pd.DataFrame | bytes):
        # A set has no order of its own, and the table must be the same in every run.
        items = sorted(candidates, key=str) if isinstance(candidates, set) else list(candidates)
        for entry in (entry for item in items for entry in entries(item)):
            label = entry.name or entry.candidate.formula
            named = entry.name if name is None else name if len(items) == 1 else f"{name}: {label}"
            yield Entry(entry.candidate, named, entry.freq_weights)
    else:
        raise ArgumentError(
            f"A candidate can't be of type {type(candidates).__name__}. Give a formula such as "
            "'y ~ x', sr.Candidate, a set such as sr.subsets, a statsmodels result, or a list or "
            "dict of these, and the data as the second argument."
        )


def _from_statsmodels(result: Any, name: str | None) -> Entry:
    """Read back how a statsmodels model was specified."""
    model = result.model
    kind = type(model).__name__
    plain = {
        "OLS": "gaussian",
        "WLS": "gaussian",
        "Logit": "binomial",
        "Probit": "binomial(probit)",
        "Poisson": "poisson",
    }
    if kind not in ("GLM", *plain):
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

    _check_same_columns(model)

    log_exposure = getattr(model, "exposure", None)
    candidate = Candidate(
        _formula(model),
        plain.get(kind) or model.family,
        offset=_per_row(model, getattr(model, "offset", None), 0),
        exposure=_per_row(model, None if log_exposure is None else np.exp(log_exposure), 1),
        var_weights=_per_row(
            model, getattr(model, "weights" if kind == "WLS" else "var_weights", None), 1
        ),
    )
    return Entry(candidate, name, _per_row(model, getattr(model, "freq_weights", None), 1))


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
