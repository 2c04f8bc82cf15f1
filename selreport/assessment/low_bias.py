"""The low-bias model, whose variance Cp and QAIC charge to every candidate of its family."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array, total
from selreport.assessment.procedure import Glm, Procedure
from selreport.errors import SelreportError
from selreport.footing import same
from selreport.solver.glm import Fits
from selreport.solver.problem import Status

_WIDEST = 4  # times the rows: a union of more columns than this is not worth factorising


@dataclass(frozen=True, eq=False)
class LowBias:
    """A procedure with one member, and whether it holds the terms of all its peers."""

    procedure: Procedure
    is_union: bool

    def noise(self, counts: Array | None = None) -> tuple[Array, Array]:
        """Return the (B,) Pearson dispersion, and the (B, n) variance of each response."""
        model, problem = self.procedure.model, self.procedure.problem
        fits = self.procedure.full if counts is None else self.procedure.fit(counts)
        counts = model.counts[None] if counts is None else counts
        mu = model.family.link.inverse(problem.eta(fits.theta))
        variance = model.family.distribution.variance(mu, fits.shape, problem.weights)
        variance = variance / (1 if problem.weights is None else problem.weights)
        pearson = total((problem.y - mu) ** 2 / (variance + 1e-300), counts)
        dispersion = pearson / (counts.sum(axis=1) - fits.df)
        return dispersion, dispersion[:, None] * variance


def peer_groups(procedures: Sequence[Procedure]) -> list[list[int]]:
    """Group the procedures, by position, that share a family, a response and weights."""
    groups: list[list[int]] = []
    for i, procedure in enumerate(procedures):
        model = procedure.model
        for group in groups:
            peer = procedures[group[0]].model
            if (
                peer.family == model.family
                and same(peer.rows.y, model.rows.y)
                and same(peer.rows.weights, model.rows.weights)
            ):
                group.append(i)
                break
        else:
            groups.append([i])
    return groups


def low_bias(peers: Sequence[Procedure]) -> LowBias | None:
    """Return the union of the peers' terms, or else the largest peer that leaves enough rows.

    Where that leaves a choice, as among offsets, the best fit is taken, and never the first given.
    """
    n = int(peers[0].model.counts.sum())
    most_df = n - max(3, n // 10)

    def eligible(fits: Fits, limit: float) -> Array:
        return (fits.status < Status.NOT_CONVERGED) & (fits.df <= limit)

    unions = []
    for union in _unions(peers):
        with suppress(SelreportError):  # the union may be beyond a limit that each peer is within
            if union.model.design.shape[1] <= _WIDEST * n and eligible(union.full, most_df)[0]:
                unions.append(union)
    if unions:
        return LowBias(_best_fitting(unions), True)
    sizes = []
    for peer in peers:
        # A fit that chose its own complexity near saturation leaves residuals that say little.
        adaptive = peer.alphas is not None or peer.searches
        sizes.append(
            np.where(eligible(peer.full, n / 2 if adaptive else most_df), peer.full.df, -1)
        )
        peer.release()
    if (df := max(each.max() for each in sizes)) < 0:
        return None
    largest = [
        peer.final(member)
        for peer, each in zip(peers, sizes, strict=True)
        for member in np.flatnonzero(each == df).tolist()
    ]
    return LowBias(_best_fitting(largest), False)


def _best_fitting(procedures: Sequence[Procedure]) -> Procedure:
    """Return the one with the greatest likelihood, of some procedures with one member each."""

    def loglik(procedure: Procedure) -> float:
        model, fit = procedure.model, procedure.full
        each = model.log_likelihood(model.rows, procedure.problem.eta(fit.theta), fit.nuisance)
        procedure.release()
        return float(np.nan_to_num(total(each, model.counts[None])[0], nan=-np.inf))

    return procedures[0] if len(procedures) == 1 else max(procedures, key=loglik)


def _unions(peers: Sequence[Procedure]) -> Iterator[Procedure]:
    """Yield the model of all the peers' terms, with each of their offsets."""
    formulas = [peer.model.formula for peer in peers]
    terms = list(dict.fromkeys(term for formula in formulas for term in formula.terms))
    intercept = any(formula.intercept for formula in formulas)
    offsets: list[Array | None] = []
    for peer in sorted(peers, key=lambda peer: -len(peer.model.formula.terms)):
        model = peer.model
        if any(same(model.rows.offset, offset) for offset in offsets):
            continue
        offsets.append(model.rows.offset)
        if len(model.formula.terms) < len(terms) or model.formula.intercept != intercept:
            model = replace(model, formula=replace(model.formula, intercept=intercept))
            yield Glm(model.with_terms(terms))
        else:
            yield peer if isinstance(peer, Glm) else Glm(model)
