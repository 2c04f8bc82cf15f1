"""What a fit says of a row's response: all that losses, diagnostics and plots ever read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from selreport.arrays import Array, part


@dataclass(frozen=True, eq=False)
class Observations:
    """What predictions are scored against, a value per row.

    Attributes
    ----------
    y : ndarray
        The response as the model sees it.
    observed : ndarray
        The response on the comparison's scale.
    weights : ndarray or None
        Variance weights, or trials.
    offset : ndarray or None
        All offsets and the log of the exposure, added up.
    importance : ndarray or None
        The weights of losses on the mean, which average 1.
    """

    y: Array
    observed: Array
    weights: Array | None
    offset: Array | None
    importance: Array | None

    def __getitem__(self, rows: Any) -> "Observations":
        return Observations(*(part(values, rows) for values in vars(self).values()))


class Predictive(ABC):
    """The predictions of R fits for the same m rows. Results have the shape (R, m)."""

    rows: Observations

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The mean response, on the comparison's scale."""

    @property
    def expected(self) -> Array:
        """What users get: the (1, R, m) means, or the (levels, R, m) chances of categories."""
        return self.mean[None]

    @abstractmethod
    def deviance(self) -> Array:
        """Return each response's weight times its unit deviance."""

    def log_density(self) -> Array:
        """Return each response's log probability or density, where there is a likelihood."""
        raise NotImplementedError

    def ruled_out(self) -> Array | None:
        """Mark the means that the family can't have, which leave the response no probability."""
        return None
