"""A model's design, offset and weights on rows that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.errors import ArgumentError, DataError
from selreport.findings import counted
from selreport.footing import total_offset
from selreport.formulas import Design
from selreport.model import Model
from selreport.sample import read_rows
from selreport.solver.problem import part


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows of new data that have every predictor; arrays cover those rows alone."""

    complete: Array
    design: Design
    offset: Array | None
    weights: Array | None

    def eta(self, beta: Array) -> Array:
        """Return the linear predictor: (R, p) coefficients to (R, rows)."""
        n, p = self.design.shape
        matrix = (
            self.design.sparse()
            if p > 100 and self.design.nonzeros.sum() < n * p / 10
            else self.design.dense()
        )
        eta = (matrix @ beta.T).T
        return eta if self.offset is None else eta + self.offset


def new_rows(
    model: Model, frame: pd.DataFrame, given: Mapping[str, Any], with_weights: bool
) -> NewRows:
    """Encode new data, reading the offset, exposure and weights from where the fit had them.

    Parameters
    ----------
    model : Model
    frame : DataFrame
    given : mapping
        Per-row arguments that take the place of the columns named in `compare`.
    with_weights : bool
        Whether `var_weights` are needed.
    """
    values = {}
    for argument in ("offset", "exposure", "var_weights")[: 2 + with_weights]:
        value = given.get(argument)
        if argument not in model.sources:
            if value is not None:
                raise ArgumentError(
                    f"The model was fitted with no {argument}, so leave it out here."
                )
            continue
        if value is None and (value := model.sources[argument]) is None:
            raise ArgumentError(
                f"The model's {argument} was given as values, not as a column's name, so these "
                f"rows need their own. Pass {argument}=."
            )
        constant = isinstance(value, int | float | np.number)
        values[argument] = read_rows(
            frame, argument, np.full(len(frame), value) if constant else value
        )
    design, complete = model.design.encoding.apply(frame)
    offset, exposure, weights = (
        part(values.get(key), complete) for key in ("offset", "exposure", "var_weights")
    )
    if weights is not None and (weights == 0).any():
        raise DataError(
            f"var_weights is 0 in {counted((weights == 0).sum(), 'row')}, but the back-transformed "
            f"mean of {model.formula.text!r} under {model.family.label} grows without bound as the "
            "weight falls. Pass the var_weights= that these rows will have, or use the gamma "
            "family, whose mean does not depend on the weight."
        )
    return NewRows(
        complete, design, total_offset(design.offset, offset, exposure=exposure), weights
    )
