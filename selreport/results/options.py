"""The arguments of `compare`, as types and as one frozen value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from selreport.arrays import Array
from selreport.procedures.candidates import Candidate
from selreport.procedures.estimators import is_estimator


class Table(Protocol):
    """A Polars DataFrame or an Arrow table."""

    def to_pandas(self) -> Any:
        """Return it as a pandas DataFrame."""


class StatsmodelsResult(Protocol):
    """A statsmodels model that was fitted from a formula."""

    model: Any
    params: Any


class StatsmodelsFamily(Protocol):
    """An instance of one of `statsmodels.api.families`."""

    link: Any
    variance: Any


class SupportsSplit(Protocol):
    """A splitter, as scikit-learn has them."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """Yield the positions of the training and of the test rows."""


class SupportsFit(Protocol):
    """An estimator, as scikit-learn has them, with `predict` or `predict_proba`."""

    def fit(self, X: Any, y: Any) -> Any:
        """Learn from a DataFrame and a response."""


Data: TypeAlias = pd.DataFrame | Table | Mapping[str, Any]
Candidates: TypeAlias = (
    "str | Candidate | StatsmodelsResult | Iterable[Candidates] | Mapping[Any, Candidates]"
)
Families: TypeAlias = str | StatsmodelsFamily | Sequence[str | StatsmodelsFamily]
PerRowValues: TypeAlias = str | pd.Series | ArrayLike  # a column's name, or a value for each row
Benchmarks: TypeAlias = Mapping[str, PerRowValues | SupportsFit]
LossChoice: TypeAlias = str | Callable[[Array, Array], ArrayLike]
FoldsChoice: TypeAlias = int | PerRowValues | SupportsSplit | Iterable[tuple[ArrayLike, ArrayLike]]
ResamplesChoice: TypeAlias = int | Literal["auto"] | ArrayLike


@dataclass(frozen=True, eq=False)
class Options:
    """Everything that `compare` is told besides the candidates, the data and the workers."""

    family: Families
    loss: LossChoice | None
    cv: FoldsChoice | None
    repeats: int | None
    groups: PerRowValues | None
    bootstrap: ResamplesChoice | None
    rule: str | None
    offset: PerRowValues | None
    exposure: PerRowValues | None
    var_weights: PerRowValues | None
    freq_weights: PerRowValues | None
    sigma2: float | None
    namespace: Mapping[str, Any]
    seed: int
    benchmarks: Benchmarks

    @property
    def cv_is_auto(self) -> bool:
        """Whether the folds are left to the package."""
        return isinstance(self.cv, str) and self.cv == "auto"

    @property
    def per_row(self) -> dict[str, PerRowValues | None]:
        """The arguments that have a value for each row, by name."""
        names = "offset", "exposure", "var_weights", "freq_weights", "groups"
        return {name: getattr(self, name) for name in names}

    @property
    def fixed_predictions(self) -> dict[str, Any]:
        """The benchmarks that have a value for each row, by name."""
        return {name: what for name, what in self.benchmarks.items() if not is_estimator(what)}
