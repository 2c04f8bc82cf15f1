"""Saving a fit, and the model that is loaded from its file."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from selreport.assessment.workers import numerics
from selreport.data.columns import as_frame
from selreport.errors import ArgumentError, RecordError, SelreportError
from selreport.findings import listed
from selreport.procedures.covariance import Covariance
from selreport.procedures.summed_clusters import MAX_WIDTH
from selreport.record import checks
from selreport.record.checks import Malformed
from selreport.record.files import Where, checked_target, write_atomically
from selreport.record.read import Document, parsed, read_text
from selreport.record.saved.covariance import covariance_from
from selreport.record.saved.layout import FORMAT, MODEL, fields_of, predictor_from
from selreport.record.saved.terms import RecipeReader
from selreport.record.text import laid_out
from selreport.results.fit import Fit
from selreport.results.options import Data, PerRowValues

# What NumPy, SciPy and pandas raise for values that have the right types but make no sense.
_NONSENSE = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


class SavedModel:
    """A model that `Fit.save` wrote. It predicts as the fit did, and has none of its rows.

    Get one from `load`.

    Attributes
    ----------
    name, formula, family, nobs, event
        As in `Fit`.
    columns : tuple of str
        The columns of the data that its terms read.
    cov_type : str or None
        The kind of covariance that was saved; None for a penalty path, which has none.
    """

    def __init__(self, content: dict[str, Any], file: str, namespace: Mapping[str, Any]) -> None:
        reader, self._file = RecipeReader(namespace), file
        with _blaming_file(file, passed=()):
            saved = MODEL.read(content)
            self._predictor = predictor = predictor_from(saved, reader)
            given = saved["covariance"]
            checks.require((given is None) == predictor.penalised, "only a path has no covariance")
            self._covariance = given and covariance_from(given, len(predictor.beta))
            checks.require(
                content["sha256"] == digest(content), "it has changed since it was saved"
            )
        if reader.missing:
            raise ArgumentError(
                f"The model calls {listed(map(repr, sorted(reader.missing))):.300}, and its file "
                "holds no code. Give each function again, as in load(path, namespace={'f': f})."
            )
        self._content, self._namespace = content, namespace
        self.name: str = saved["name"]
        self.formula: str = saved["formula"]
        self.family: str = saved["family"]["name"]
        self.nobs: int = saved["n"]
        self.event: str | None = saved["response"]["event"]
        self.columns = predictor.encoding.variables
        self.cov_type: str | None = given and given["kind"]

    def __repr__(self) -> str:
        return f"<SavedModel of {self.formula!r} under {self.family}, n = {self.nobs:,}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModel, (self._content, self._file, self._namespace)

    @property
    def params(self) -> pd.Series:
        """The coefficients, as in `Fit.params`."""
        aliases = self._predictor.aliases()
        free = len(aliases.relations)
        values = pd.Series(self._predictor.beta[:free], [*self._predictor.encoding.names[:free]])
        return values.mask(values.index.isin(aliases.names) & (values == 0))

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the coefficients, of the kind that was saved.

        Returns
        -------
        DataFrame
        """
        params, whole = self.params, self._covariance
        values = np.full((free := len(params), free), np.nan)
        if whole is not None:
            values, aliased = whole.of_beta(free), params.isna().to_numpy()
            values[aliased] = values[:, aliased] = np.nan
        return pd.DataFrame(values, params.index, params.index)

    def predict(
        self,
        data: Data,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
        var_weights: PerRowValues | None = None,
        part: str | None = None,
        unknown: str = "error",
    ) -> pd.Series | pd.DataFrame:
        """Return the mean response, or the chance of each category.

        Parameters
        ----------
        data, offset, exposure, var_weights, part, unknown
            As in `Fit.predict`.

        Returns
        -------
        Series or DataFrame
        """
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        frame = as_frame(data)
        with _blaming_file(self._file):
            return self._predictor.predict(frame, given, part, unknown)

    def predict_interval(
        self,
        data: Data,
        alpha: float = 0.05,
        *,
        offset: PerRowValues | None = None,
        exposure: PerRowValues | None = None,
        unknown: str = "error",
    ) -> pd.DataFrame:
        """Return Wald intervals for the mean response, from the covariance that was saved.

        Parameters
        ----------
        data, alpha, offset, exposure, unknown
            As in `Fit.predict_interval`.

        Returns
        -------
        DataFrame
        """
        given, frame = {"offset": offset, "exposure": exposure}, as_frame(data)
        with _blaming_file(self._file):
            return self._predictor.interval(frame, given, alpha, self._for_intervals, unknown)

    def _for_intervals(self) -> Covariance:
        if self.cov_type == "CR2" and self._content["covariance"]["satterthwaite"] is None:
            raise ArgumentError(
                f"With over {MAX_WIDTH} coefficients, the degrees of freedom of CR2 need the "
                "groups' own rows, which a saved model lacks. Use the fit's own predict_interval, "
                "or save it with kind='cluster'."
            )
        return self._covariance


def save(fit: Fit, path: Where, kind: str | None) -> None:
    """Do the work of `Fit.save`."""
    checked_target(path)
    with numerics():
        content = MODEL.write(fields_of(fit, kind))
    write_atomically(path, laid_out(content | {"sha256": digest(content)}) + "\n")


def load(path: Where, namespace: Mapping[str, Any] | None = None) -> SavedModel:
    """Open a model that `Fit.save` wrote, in this release or an earlier one.

    The file is checked field by field, and can run no code.

    Parameters
    ----------
    path : str or path
    namespace : mapping, optional
        Any functions of your own that the formula calls. Constants were saved.

    Returns
    -------
    SavedModel

    Raises
    ------
    RecordError
        If the file is damaged, or of a later format.
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"The path is a {type(path).__name__}. Give a saved model's file name.")
    if not isinstance(namespace, Mapping | None):
        raise ArgumentError("namespace must map names to functions, as in {'f': f}.")
    file = f"{str(path)!r:.200}"
    content = parsed(read_text(path, _DOCUMENT), file, _DOCUMENT)
    return SavedModel(content, file, dict(namespace or {}))


def digest(content: Mapping[str, Any]) -> str:
    """Return the SHA-256 of all other fields, whatever their order and the numbers' spelling."""
    text = json.dumps({key: value for key, value in content.items() if key != "sha256"})
    doubles = json.loads(text, parse_int=float, parse_float=lambda x: float(x) + 0)  # -0 is 0
    plain = json.dumps(doubles, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(plain.encode()).hexdigest()


def _check(content: dict[str, Any]) -> None:
    checks.object_of({"sha256": checks.TEXT})(content, "model")
    try:
        MODEL.check({key: value for key, value in content.items() if key != "sha256"}, "model")
    except RecursionError:
        raise Malformed("it is nested too deeply") from None


_DOCUMENT = Document("model", "model", FORMAT, _check, "Fit.save()")


@contextmanager
def _blaming_file(file: str, passed: Any = SelreportError) -> Iterator[None]:
    """Blame the file where its fields disagree. The `passed` errors are the caller's own."""
    try:
        yield
    except passed:
        raise
    except (Malformed, RecursionError, *_NONSENSE) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise RecordError(
            f"The model in {file} is damaged: {cause:.300}. {_DOCUMENT.remedy}"
        ) from (None if isinstance(error, Malformed) else error)
