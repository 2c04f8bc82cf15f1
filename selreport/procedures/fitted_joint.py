"""A batch of fits that have several linear predictors."""

# ruff: noqa: D102 (the methods are documented on FittedRegression)

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from selreport.arrays import ALL, Array, Rows
from selreport.families.categorical import Categorical
from selreport.families.joint import Joint
from selreport.families.joint_predictive import JointDistributions
from selreport.families.likelihood import Distributions
from selreport.procedures.clusters import Clusters, decomposed
from selreport.procedures.equation import Columns, Equation
from selreport.procedures.fitted import FittedRegression
from selreport.procedures.parts import JointEncoding
from selreport.procedures.safeguards import BOUND
from selreport.procedures.takeuchi import RIDGE, WHOLE, group_determines
from selreport.solver.basis import axes_of
from selreport.solver.inverse import invert, within
from selreport.solver.joint_problem import JointProblem
from selreport.solver.joint_steps import FLAT

_VANISHING = 1e-4  # two parts that diverge together each stop near the root of a gain of 1e-8
NO_INFORMATION = 1e-12  # a share that is only rounding error


class FittedJoint(FittedRegression):
    """Its coefficients are those of all the predictors, in the order of the design's columns."""

    sandwich = "HC1"  # as HC3 needs the hat matrix of one predictor

    @property
    def problem(self) -> JointProblem:
        problem = self.procedure.problem
        assert isinstance(problem, JointProblem)
        return problem

    @property
    def joint(self) -> Joint:
        """The distribution."""
        return self.problem.joint

    @property
    def columns(self) -> tuple[Any, ...]:
        """Where each predictor's columns are in the design."""
        encoding = self.model.design.encoding
        assert isinstance(encoding, JointEncoding)
        return encoding.columns

    @property
    def df(self) -> Array:
        return super().df - self.joint.extra_parameters

    @property
    def has_aliases(self) -> Array:
        masks = self.fits.masks
        if self.span is None or masks is None:
            return self.has_blind_spots | (self.problem.matrix.width < self.model.design.shape[1])
        return self.has_blind_spots | (self.span.live.sum(axis=1) < masks.sum(axis=1))

    @property
    def has_blind_spots(self) -> Array:
        """Which hurdles have a coefficient that only zeros could tell of."""
        return np.asarray(~self.fits.complete & any(each.blind_to for each in self.joint.parts))

    def certain_rows(self) -> Array:
        """Mark the rows whose zeros, or ones, the diverging zero part of one fit makes certain."""
        found = np.zeros(self.problem.matrix.n, dtype=bool)
        for part, eta in zip(self.joint.parts, self.in_sample().predictors, strict=True):
            found |= (eta[0] > -np.log(_VANISHING)) & (part.role == "zero") & self.separated[0]
        return found

    def at_edge(self) -> Array:
        return self.problem.on_floor(self.fits.theta, self.fits.shape)

    @property
    def shape(self) -> Array:
        return self._constant("dispersion" if self._has_alpha else "shape", 0.0)

    @cached_property
    def dispersion(self) -> Array:
        return self._constant("" if self._has_alpha else "dispersion", 1.0)

    def predict(self, rows: Rows = ALL) -> JointDistributions:
        eta = self.problem.predictors(self.fits.theta, rows)
        if self._unseen is not None:
            for j, each in enumerate(eta):
                eta[j] = np.broadcast_to(each, eta[0].shape).copy()
                self._unseen.fill(eta[j], rows, j)
        if len(some := np.flatnonzero(self.separated)):
            found = self.joint.bounded([each[some] for each in eta], BOUND)
            if self.joint.kind == "discrete" and self.model.family.link.name == "log":
                found[0] = np.minimum(found[0], np.log(np.maximum(self._largest, 1) / BOUND))
            for j, own in enumerate(found):
                eta[j] = eta[j] + np.zeros(own.shape[1])
                eta[j][some] = own
        return JointDistributions.of(self.model.likelihood, self.model.rows[rows], eta)

    def in_sample(self) -> JointDistributions:
        eta = self.problem.predictors(self.fits.theta)
        return JointDistributions.of(self.model.likelihood, self.model.rows, eta)

    def finite_rows(self, counts: Array) -> list[Array]:
        joint, etas, found = self.joint, self.problem.predictors(self.fits.theta), []
        if isinstance(joint, Categorical):
            return list(joint.probabilities(etas) > _VANISHING)
        for part, eta in zip(joint.parts, etas, strict=True):
            if part.role == "zero":
                found.append(-np.abs(eta) > np.log(_VANISHING))
            elif joint.kind == "discrete":  # a count's mean or its extra spread can only vanish
                found.append(eta > np.log(_VANISHING))
        return found

    @property
    def equation(self) -> Equation:
        constant = (own.stored is None for own in self.problem.matrix.parts)
        return replace(super().equation, predictors=tuple(map(Columns, self.columns, constant)))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues of the observed information in each fit's subspace, and their vectors."""
        theta, unit = self.fits.theta, self.problem.unit(self.fits.theta, self.counts)
        information = self.problem.derivatives(theta, self.counts, self.fits.shape).hessian
        squares = within(information * unit[:, None] * unit[..., None], axes := axes_of(self.span))
        values, vectors = np.linalg.eigh(np.nan_to_num(squares[0], posinf=0, neginf=0))
        return values, unit[..., None] * (vectors if axes is None else axes @ vectors)

    @property
    def _curved(self) -> Array:
        """Which eigenvalues are not a diverging direction's; at a unique maximum, none is."""
        unique = self.usable & self.fits.complete & ~self.separated
        return self._spectrum[0] > np.where(unique, 0, FLAT)[:, None]

    def inverse_information(self, information: Array | None = None) -> Array:
        values, vectors = self._spectrum
        inverse = np.where(self._curved, 1 / values, 0)
        return np.asarray(vectors * inverse[:, None] @ vectors.transpose(0, 2, 1))

    def hat_values(self, in_sample: Distributions) -> Array:
        return np.max(self.problem.matrix.leverages(self.counts), axis=0)

    def cooks_distance(self, in_sample: Distributions, hat: Array, scale: float) -> Array:
        if self.procedure.shrinks:
            return np.full(len(hat), np.nan)
        # By one Newton step, with no allowance for the leverage.
        scores = self.scores(np.arange(len(hat)), np.ones(len(hat)))
        moves = scores.multiply(scores @ self.inverse_information()[0]).sum(axis=1)
        return np.ravel(moves) / self.rank[0]

    def scores(self, groups: Array, weights: Array) -> Any:
        """Return one fit's sparse (G, r) weighted sums of the rows' scores for theta."""
        expansion = self.problem.slopes(self.fits.theta)
        each = [np.where(weights > 0, (score * weights)[0], 0) for score in next(expansion)]
        return self.problem.matrix.grouped(groups, each)

    def information_roots(self) -> Array:
        """Return the (parts, n) roots of one fit's working information, for leverages in CR2.

        A row's observed information may be indefinite, so the sizes of its diagonal stand in.
        """
        *_, curvature = self.problem.slopes(self.fits.theta)
        each = (np.abs(curvature.get((j, j), 0)) * self.counts for j in range(len(self.columns)))
        return np.sqrt(np.vstack(list(each)))

    def clusters(self, groups: Array) -> Clusters:
        """Decompose one fit by its groups, for CR2, with each part of a row as a row of its own."""
        matrix, roots = self.problem.matrix, self.information_roots()
        each_row, part = np.arange(matrix.n), np.empty(matrix.width, np.intp)
        for j, at in enumerate(matrix.slices):
            part[at] = j
        cells = matrix.grouped(each_row, list(roots)).tocoo()
        where = part[cells.col] * matrix.n + cells.row, cells.col
        rows = csr_array((cells.data, where), (roots.size, matrix.width))
        values, vectors = self._spectrum
        whiten = vectors[0][:, self._curved[0]] / np.sqrt(values[self._curved])
        gram = whiten.T @ ((rows.T @ rows) @ whiten)
        working = whiten @ np.linalg.pinv(gram, NO_INFORMATION, hermitian=True) @ whiten.T
        # Exact zeros between the parts keep the groups' roots sparse.
        sizes = np.sqrt(np.abs(working.diagonal()))
        working[np.abs(working) < NO_INFORMATION * np.outer(sizes, sizes)] = 0
        scores, owners = self.scores(groups, self.counts[0]), np.tile(groups, len(roots))
        return decomposed(rows, scores, owners, working, whiten @ whiten.T, 1.0)

    def meat(self, groups: Array | None) -> Array:
        """Return the (R, r, r) sums of outer products of the rows' scores, or the groups'."""
        if groups is not None:
            sums = (self[[i]].scores(groups, self.counts[i]) for i in range(len(self)))
            return np.array([(each.T @ each).toarray() for each in sums])
        expansion, width = self.problem.slopes(self.fits.theta), self.problem.matrix.width
        squares = np.zeros((len(self), width, width))
        scores = [np.where(self.counts > 0, score, 0) for score in next(expansion)]
        for k, score in enumerate(scores):
            for j in range(k + 1):
                self.problem.matrix.add_grams(squares, {(j, k): scores[j] * score * self.counts})
        return squares

    def takeuchi_df(self, in_sample: Distributions, leverage: Array, groups: Array | None) -> Array:
        df = np.einsum("bij,bij->b", self.inverse_information(), self.meat(groups))
        determined = np.where(self.counts > 0, leverage, 0).max(axis=1) > WHOLE
        if groups is not None:
            inverse = invert(self.problem.matrix.gram(self.counts), axes_of(self.span), RIDGE)[0]
            for i, counts in enumerate(self.counts):
                given = inverse[i], counts, leverage[i] * counts
                determined[i] = group_determines(self.problem, groups, *given)
        # A parameter at the end of its range adds nothing to the trace, and is charged 1.
        for i in np.flatnonzero(self.separated).tolist():
            one = self[[i]]
            vanished = sum(one.problem.matrix.parts[j].width for j in one.vanished())
            vanished += int(one.is_log_series[0])
            df[i] += vanished if vanished == one.flat_directions().shape[2] else np.nan
        return np.where(self.usable & ~determined, df, np.nan)

    def vanished(self) -> dict[int, str]:
        """Map the predictors of one fit that are at the end of their range to what that means."""
        limits = self._limits()
        return {j: meaning for j, whole, meaning in limits if whole[0] and self._flat_in(j)[0]}

    @property
    def is_log_series(self) -> Array:
        """Which truncated negative binomials have an infinite alpha, and so a mean of 0."""
        possible = self.joint.is_truncated and self.model.formula.intercept
        return np.asarray(self.separated & possible & (self.shape[:, 0] > 1 / _VANISHING))

    def only_vanished(self) -> Array:
        limits, series = list(self._limits()), self.is_log_series
        found = series | self.separated & np.any([whole for _, whole, _ in limits], axis=0)
        if len(some := np.flatnonzero(found)):
            fits, free = self[some], self[some].unpenalised
            harmless = series[some] + sum(whole[some] * fits._flat_in(j) for j, whole, _ in limits)
            # A direction that the training rows leave undetermined is flat too.
            width = free.problem.matrix.width if free.span is None else free.span.live.sum(axis=1)
            found[some] = (~fits._curved).sum(axis=1) <= harmless + width - free.fits.df
        return found

    def _limits(self) -> Iterator[tuple[int, Array, str]]:
        """Yield each part that can vanish, the fits where it does in all rows, and the meaning."""
        names, etas = [x.name for x in self.joint.parts], self.problem.predictors(self.fits.theta)
        for name, (rows, meaning) in self.joint.limits(etas).items():
            yield names.index(name), np.asarray(rows.all(axis=1)), meaning

    def _flat_in(self, part: int) -> Array:
        """Count each fit's flat directions that lie within one predictor."""
        at, unit = self.problem.matrix.slices[part], self.problem.unit(self.fits.theta, self.counts)
        shares = ((self._spectrum[1][:, at] / unit[:, at, None]) ** 2).sum(axis=1)
        return np.asarray(np.rint((shares * ~self._curved).sum(axis=1)))

    def flat_directions(self) -> Array:
        """Return the (1, r, d) directions in which one fit's likelihood is all but flat."""
        return self._spectrum[1][:, :, ~self._curved[0]]

    @property
    def _has_alpha(self) -> bool:
        return "negbin" in self.joint.name

    def _constant(self, role: str, otherwise: float) -> Array:
        """Return a parameter that all rows share, or NaN where it has terms."""
        matrix = self.problem.matrix
        for part, own, at in zip(self.joint.parts, matrix.parts, matrix.slices, strict=True):
            if part.role == role:
                return np.exp(self.fits.theta[:, at][:, :1]) * (np.nan if own.stored else 1)
        return np.full((len(self), 1), otherwise)
