"""How every candidate of one comparison is assessed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from selreport.arrays import Array
from selreport.assessment.estimates import quasi_columns
from selreport.assessment.in_sample import in_sample
from selreport.assessment.losses import Loss
from selreport.assessment.low_bias import LowBias, low_bias, peer_groups
from selreport.assessment.procedure import Procedure
from selreport.assessment.scheme import Splits
from selreport.footing import same
from selreport.solver.glm import Fits


@dataclass(frozen=True, eq=False)
class Noise:
    """What the low-bias models say, for each of B training sets.

    Attributes
    ----------
    variances : list
        For each procedure, the (B, n) variance of the responses, or None.
    quasi_dispersion : (B,) array or float
        The one dispersion of QAIC; NaN where there is none, or where no one would serve.
    """

    variances: list[Array | None]
    quasi_dispersion: Array | float


@dataclass(frozen=True, eq=False)
class Plan:
    """The procedures of a comparison, and the one loss, folds and resamples that serve them all.

    Attributes
    ----------
    procedures : tuple of Procedure
    loss : Loss
    folds, resamples : Splits or None
    groups : ndarray or None
    sigma2 : float or None
        A known noise variance for Cp.
    references : list
        For each procedure, its low-bias model, or None.
    """

    procedures: tuple[Procedure, ...]
    loss: Loss
    folds: Splits | None
    resamples: Splits | None
    groups: Array | None
    sigma2: float | None
    references: list[LowBias | None] = field(init=False)

    def __post_init__(self) -> None:
        references: list[LowBias | None] = [None] * len(self.procedures)
        groups = peer_groups(self.procedures)
        for group in groups:
            peers = [self.procedures[i] for i in group]
            model = peers[0].model
            if _is_quasi(peers[0]) or (self.sigma2 is None and model.scale is None):
                reference = low_bias(peers)
                if reference is not None and len(groups) > 1:
                    reference.procedure.release_if_large()
                for i in group:
                    references[i] = reference
        object.__setattr__(self, "references", references)

    def noise(self, counts: Array | None = None) -> Noise:
        """Ask the low-bias models, fitted to all rows or to (B, n) counts."""
        found = {}
        references = dict.fromkeys(filter(None, self.references))
        for reference in references:
            found[reference] = reference.noise(counts)
            if len(references) > 1:  # a lone one is often the candidate that is fitted next
                reference.procedure.release_if_large()
        variances: list[Array | None] = []
        for procedure, source in zip(self.procedures, self.references, strict=True):
            model = procedure.model
            if self.sigma2 is not None:
                known = self.sigma2 / (1 if model.rows.weights is None else model.rows.weights)
                shape = 1 if counts is None else len(counts), len(model.counts)
                variances.append(np.broadcast_to(known, shape))
            else:
                variances.append(None if source is None else found[source][1])
        quasi = [reference for reference in references if _is_quasi(reference.procedure)]
        if not quasi or not all(_alike(quasi[0].procedure, other.procedure) for other in quasi):
            return Noise(variances, np.nan)
        # Of several links, the one that leaves the least unexplained has the least bias.
        return Noise(variances, np.fmin.reduce([found[reference][0] for reference in quasi]))

    def columns(
        self, position: int, fits: Fits, counts: Array, wanted: Sequence[str], noise: Noise | None
    ) -> dict[str, Array]:
        """Return the in-sample columns for one procedure's `fit(counts)`, a value per fit."""
        procedure = self.procedures[position]
        variance = None if noise is None else noise.variances[position]
        columns = in_sample(
            procedure, fits, counts, wanted, loss=self.loss, variance=variance, groups=self.groups
        )
        columns["fitted"] = np.isfinite(columns["loglik"])
        quasi = _is_quasi(procedure)
        size = np.tile(counts.sum(axis=1, dtype=float), procedure.size)
        dispersion = np.resize(noise.quasi_dispersion if quasi and noise else np.nan, len(fits))
        columns |= quasi_columns(columns["loglik"], columns["k"], size, dispersion)
        if quasi:
            columns |= dict.fromkeys(("loglik", "aic", "aicc", "bic"), np.full(len(fits), np.nan))
        return columns


def _is_quasi(procedure: Procedure) -> bool:
    return procedure.model.family.distribution.kind == "quasi"


def _alike(first: Procedure, second: Procedure) -> bool:
    """Say whether two procedures differ at most in their means, so that one dispersion serves."""
    a, b = first.model, second.model
    same_rows = same(a.rows.y, b.rows.y) and same(a.rows.weights, b.rows.weights)
    return same_rows and a.family.distribution == b.family.distribution
