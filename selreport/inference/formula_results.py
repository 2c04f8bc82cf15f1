"""A statsmodels result that predicts from raw columns. Importing this imports statsmodels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLMResults

from selreport.arrays import Array
from selreport.columns import as_frame
from selreport.errors import DataError
from selreport.inference.new_rows import NewRows, new_rows
from selreport.model import Model


class FormulaResults(GLMResults):
    """`GLMResults` that encode a table of raw columns by the model's formula.

    An array, or a table with exactly the design's columns, is taken as a design matrix.

    Attributes
    ----------
    source : Model
    kept : ndarray
        The positions of the design's columns that are not aliased.
    """

    source: Model
    kept: Array

    def predict(self, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        """Predict as statsmodels does, with the offset and exposure that were named."""
        if not (transform and self._is_raw(exog)):
            return super().predict(exog, transform=False, **options)
        frame = as_frame(exog)
        rows, matrix = self._encode(frame, options)
        values = np.full(len(frame), np.nan)
        values[rows.complete] = self.model.predict(
            self.params, matrix, offset=rows.offset, **options
        )
        return pd.Series(values, frame.index)

    def get_prediction(self, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        """Predict with intervals as statsmodels does, for the rows that have every predictor."""
        if not (transform and self._is_raw(exog)):
            return super().get_prediction(exog, transform=False, **options)
        frame = as_frame(exog)
        rows, matrix = self._encode(frame, options)
        if not rows.complete.any():
            raise DataError("Every row has a missing predictor, so there is nothing to predict.")
        options.setdefault("row_labels", frame.index[rows.complete])
        return super().get_prediction(matrix, offset=rows.offset, transform=False, **options)

    def _is_raw(self, exog: Any) -> bool:
        if not isinstance(exog, pd.DataFrame | Mapping):
            return False
        columns = list(exog)
        # Without an intercept, plain columns are their own design, but may still hold an exposure.
        plain = "Intercept" not in columns and set(self.source.design.encoding.variables) <= {*exog}
        return plain or columns != self.model.exog_names

    def _encode(self, frame: pd.DataFrame, options: dict[str, Any]) -> tuple[NewRows, Array]:
        given = {name: options.pop(name, None) for name in ("offset", "exposure")}
        rows = new_rows(self.source, frame, given, with_weights=False)
        return rows, rows.design.dense(self.kept)
