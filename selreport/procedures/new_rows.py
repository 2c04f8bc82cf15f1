"""A model's design, offset and weights on rows that it was not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array, part
from selreport.data.columns import as_frame, find_columns
from selreport.data.sample import read_rows
from selreport.errors import ArgumentError, DataError
from selreport.families.predictive import Observations
from selreport.findings import counted
from selreport.formulas import Design
from selreport.formulas.design import Encoding
from selreport.procedures.common_scale import OWN_ARGUMENTS, total_offset
from selreport.procedures.model import Model


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows of new data that have every predictor; arrays cover those rows alone."""

    complete: Array
    design: Design
    offset: Array | None
    weights: Array | None

    def matrix(self) -> Any:
        """Return the (rows, p) design matrix, dense or sparse."""
        return self.design.matrix()

    def dense(self) -> Array:
        """Return a fresh, dense copy of the same."""
        return self.design.dense()

    def unobserved(self) -> Observations:
        """Return the rows with no responses."""
        unknown = np.broadcast_to(np.nan, self.design.n)
        return Observations(unknown, unknown, self.weights, self.offset, None)

    def eta(self, beta: Array) -> Array:
        """Return the linear predictor: (R, p) coefficients to (R, rows)."""
        eta = (self.matrix() @ beta.T).T
        return eta if self.offset is None else eta + self.offset


def frame_to_predict(data: Any, given: Mapping[str, Any]) -> pd.DataFrame | None:
    """Read the `data` of a prediction; None stands for the rows used, just as they were."""
    if data is not None:
        return as_frame(data)
    if any(value is not None for value in given.values()):
        raise ArgumentError("To predict with another offset or exposure, give the data too.")
    return None


def rows_to_predict(
    model: Model, frame: pd.DataFrame | None, given: Mapping[str, Any], checked: bool = True
) -> NewRows:
    """Return what a model's mean depends on, for a result of `frame_to_predict`."""
    if frame is None:
        everyone = np.ones(model.design.n, dtype=bool)
        return NewRows(everyone, model.design, model.rows.offset, model.rows.weights)
    return new_rows(model, frame, given, model.likelihood.mean_needs_spread, checked)


def new_rows(
    model: Model,
    frame: pd.DataFrame,
    given: Mapping[str, Any],
    with_weights: bool,
    checked: bool = True,
) -> NewRows:
    """Encode new data for a model; see `encode`."""
    title = f"{model.formula.text!r} under {model.family.label}"
    return encode(model.design.encoding, model.sources, title, frame, given, with_weights, checked)


def encode(
    encoding: Encoding,
    sources: Mapping[str, str | None],
    title: str,
    frame: pd.DataFrame,
    given: Mapping[str, Any],
    with_weights: bool,
    checked: bool = True,
) -> NewRows:
    """Encode new data, reading the offset, exposure and weights from where the fit had them.

    Parameters
    ----------
    encoding, sources
        As in `Design` and `Model`.
    title : str
        The model, for a message.
    frame : DataFrame
    given : mapping
        Per-row arguments that take the place of the columns named in `compare`.
    with_weights : bool
        Whether `var_weights` are needed.
    checked : bool
        As in `Encoding.apply`.
    """
    arguments = OWN_ARGUMENTS if with_weights else ("offset", "exposure")
    values = {key: _read(sources, frame, key, given.get(key)) for key in arguments}
    design, complete = encoding.apply(frame, checked)
    offset, exposure, weights = (part(values.get(key), complete) for key in OWN_ARGUMENTS)
    if weights is not None and (weights == 0).any():
        raise DataError(
            f"var_weights is 0 in {counted((weights == 0).sum(), 'row')}, but the back-transformed "
            f"mean of {title} grows without bound as the weight falls. Pass the var_weights= that "
            "these rows will have, or use the gamma family, whose mean does not depend on the "
            "weight."
        )
    return NewRows(
        complete, design, total_offset(design.offset, offset, exposure=exposure), weights
    )


def _read(
    sources: Mapping[str, str | None], frame: pd.DataFrame, argument: str, value: Any
) -> Array | None:
    """Return a per-row argument: the value given, or else the column that the fit had."""
    if argument not in sources:
        if value is not None:
            raise ArgumentError(f"The model was fitted with no {argument}, so leave it out here.")
        return None
    if value is not None:
        return read_rows(frame, argument, for_each_row(value, len(frame)))
    remedy = f"Pass {argument}=" + (", or exposure=1 for rates." if argument == "exposure" else ".")
    if (column := sources[argument]) is None:
        raise ArgumentError(
            f"The model's {argument} was given as values, not as a column's name, so these "
            f"rows need their own. {remedy}"
        )
    try:
        find_columns(frame, [column])
    except DataError as error:
        raise DataError(f"{error} The model's {argument} is that column. {remedy}") from None
    return read_rows(frame, argument, column)


def for_each_row(value: Any, n: int) -> Any:
    """Repeat a number for n rows, and leave any other per-row argument as it is."""
    return np.full(n, value) if isinstance(value, int | float | np.number) else value


def own_arguments(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the given offset, exposure and weights that a model was fitted with."""
    return {key: value for key, value in given.items() if key in model.sources}


def check_arguments(models: Sequence[Model], given: Mapping[str, Any]) -> None:
    """Refuse an offset, exposure or weights that no model was fitted with."""
    for key, value in given.items():
        if value is not None and not any(key in model.sources for model in models):
            raise ArgumentError(f"No candidate was fitted with {key}, so leave it out here.")
