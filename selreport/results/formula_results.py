"""A statsmodels result that predicts from raw columns. Importing this imports statsmodels."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from scipy.stats import t as student
from statsmodels.base.wrapper import populate_wrapper
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
from statsmodels.stats.contrast import ContrastResults

from selreport.arrays import Array
from selreport.data.columns import as_frame
from selreport.errors import ArgumentError, DataError
from selreport.formulas.hypotheses import linear_hypothesis
from selreport.procedures.aliases import Aliases
from selreport.procedures.covariance import ClusteredCovariance
from selreport.procedures.model import Model
from selreport.procedures.new_rows import new_rows
from selreport.results.predictor import critical_value

_ADDED = ("offset", "exposure")  # to eta by a GLM, which holds the log of the exposure


class FormulaResults(GLMResults):
    """`GLMResults` that encode a table of raw columns by the model's formula.

    An array, or a table with exactly the design's columns, is taken as a design matrix. An offset
    or exposure that is given takes the place of the one given to `compare`.

    Attributes
    ----------
    source : Model
    kept : ndarray
        The positions of the design's columns that are not aliased.
    aliases : Aliases
    """

    source: Model
    kept: Array
    aliases: Aliases

    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        exposure: Any = None,
        offset: Any = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        """Predict as statsmodels does, with the offset and exposure that were named."""
        if (frame := self._raw(exog, transform)) is None:
            exog, offset = self._design(exog, exposure, offset)
            return super().predict(exog, False, None, offset, *args, **options)
        matrix, offset, complete = self._encode(frame, exposure, offset)
        values = np.full(len(frame), np.nan)
        values[complete] = self.model.predict(self.params, matrix, None, offset, *args, **options)
        return pd.Series(values, frame.index)

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        *args: Any,
        **options: Any,
    ) -> Any:
        """Predict with intervals as statsmodels does, for the rows that have every predictor."""
        if (frame := self._raw(exog, transform)) is None:
            if exog is None:
                options.setdefault("row_labels", self.model.data.row_labels)
            exog, offset = self._design(exog, exposure, offset)
        else:
            exog, offset, complete = self._encode(frame, exposure, offset)
            if not complete.any():
                raise DataError(
                    "Every row has a missing predictor, so there is nothing to predict."
                )
            options.setdefault("row_labels", frame.index[complete])
        prediction = super().get_prediction(exog, None, offset, False, *args, **options)
        return self._with_df(prediction, exog, options.get("average", False))

    def get_distribution(
        self, exog: Any = None, exposure: Any = None, offset: Any = None, **options: Any
    ) -> Any:
        """Return the response's distribution in each row, as a frozen one of SciPy's."""
        if not hasattr(self.family, "get_distribution"):
            raise ArgumentError(
                f"statsmodels has no distribution for {self.source.family.label}. Use predict."
            )
        if (frame := self._raw(exog, True)) is None:
            exog, offset = self._design(exog, exposure, offset)
        else:
            matrix, known, complete = self._encode(frame, exposure, offset)
            exog, offset = np.full((len(frame), len(self.kept)), np.nan), np.zeros(len(frame))
            exog[complete], offset[complete] = matrix, 0 if known is None else known
        return self.model.get_distribution(self.params, self.scale, exog, None, offset, **options)

    def _with_df(self, prediction: Any, exog: Any, average: bool) -> Any:
        return prediction

    def _raw(self, exog: Any, transform: bool) -> pd.DataFrame | None:
        """Return `exog` as a table of raw columns, or None if it is a design matrix."""
        if isinstance(exog, np.ndarray) and exog.dtype.names:
            exog = pd.DataFrame(exog)
        if (
            not transform
            or exog is None
            or isinstance(exog, np.ndarray | list | tuple | int | float)
        ):
            return None
        variables = set(self.source.design.encoding.variables)
        if hasattr(exog, "to_frame") and not isinstance(exog, pd.Series):
            exog = exog.to_frame()  # a Polars column
        if isinstance(exog, pd.Series):  # one variable's column, or else one row
            label = 0 if exog.name is None else exog.name
            exog = exog.to_frame() if variables == {label} else pd.DataFrame([dict(exog)], [label])
        frame = as_frame(exog)
        columns = list(frame)
        # Without an intercept, plain columns are their own design, but may still hold an exposure.
        plain = "Intercept" not in columns and variables <= {*columns}
        return frame if plain or columns != self.model.exog_names else None

    def _design(self, exog: Any, exposure: Any, offset: Any) -> tuple[Any, Any]:
        """Return a design matrix, by default the fit's own, with all that is added to its eta."""
        if exog is None:
            model, exog = self.source, self.model.exog
            total = sum(x for x in map(vars(self.model).get, _ADDED) if x is not None)
            exposed = 0 if model.exposure is None else np.log(model.exposure)
            if exposure is not None:
                total = total - exposed
            if offset is not None and model.rows.offset is not None:
                inside = 0 if model.design.offset is None else model.design.offset
                total = total - (model.rows.offset - exposed - inside)
        else:
            total, exog = 0, exog.to_pandas() if hasattr(exog, "to_pandas") else exog
        if exposure is not None:
            family = self.source.family
            if family.link.name != "log" and not family.log_response:
                raise ArgumentError(f"An exposure needs a log link, which {family.label} lacks.")
            total = total + np.log(np.asarray(exposure))
        return exog, total if offset is None else total + np.asarray(offset)

    def _encode(self, frame: pd.DataFrame, exposure: Any, offset: Any) -> tuple[Array, Any, Array]:
        """Return the complete rows' design matrix and total offset, and the mask of those rows."""
        given = {"offset": offset, "exposure": exposure}
        rows = new_rows(self.source, frame, given, with_weights=False)
        self.aliases.check(rows, frame.index)
        return rows.design.dense(self.kept), rows.offset, rows.complete


class ClusteredResults(FormulaResults):
    """`FormulaResults` whose tests and intervals are those of CR2, with their own df.

    Attributes
    ----------
    clustered : ClusteredCovariance
        Of the columns that are kept.
    """

    clustered: ClusteredCovariance

    @property
    def pvalues(self) -> Array:
        """The two-sided p-values of the t statistics."""
        return 2 * stdtr(self.clustered.df_of_beta, -np.abs(self.tvalues))

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the coefficients' intervals."""
        half = critical_value(alpha, self.clustered.df_of_beta) * self.bse
        return np.column_stack([self.params - half, self.params + half])

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test each row of a linear hypothesis."""
        if cov_p is not None:
            return super().t_test(r_matrix, cov_p, use_t)
        matrix, values = linear_hypothesis(r_matrix, self.model.exog_names)
        twin = copy(self)
        twin.df_resid_inference = self.clustered.df_of_eta(matrix)
        twin.cov_params = lambda **_: np.diag(self.clustered.of_eta(matrix))
        return GLMResults.t_test(twin, (matrix, values), use_t=use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        """Test the rows of a linear hypothesis jointly, as `Comparison.anova` does."""
        if cov_p is not None or invcov is not None or use_f is False:
            return super().wald_test(r_matrix, cov_p, invcov, use_f, *args, **options)
        matrix, values = linear_hypothesis(r_matrix, self.model.exog_names)
        statistic, df, clustered = np.nan, np.nan, self.clustered
        if np.linalg.matrix_rank(matrix) < len(matrix):
            raise ArgumentError("Some rows of the hypothesis follow from others. Leave them out.")
        if not clustered.diverges(matrix).any():
            contrasts, estimates = matrix @ clustered.to_beta.T, matrix @ self.params - values
            statistic, df, _ = clustered.clusters.test(contrasts, estimates)
        return ContrastResults(F=statistic, df_denom=df, df_num=len(matrix))

    def _with_df(self, prediction: Any, exog: Any, average: bool) -> Any:
        matrix = np.asarray(exog, dtype=float).reshape(-1, len(self.kept))
        df = self.clustered.df_of_eta(matrix.mean(axis=0, keepdims=True) if average else matrix)
        for part in prediction, getattr(prediction, "linpred", None):
            if hasattr(part, "dist_args"):
                vars(part).update(dist=student, df=df, dist_args=(df,))
        return prediction


class ClusteredWrapper(GLMResultsWrapper):
    """Labels `ClusteredResults`; its parent would call statsmodels' own `conf_int`."""


populate_wrapper(ClusteredWrapper, ClusteredResults)
