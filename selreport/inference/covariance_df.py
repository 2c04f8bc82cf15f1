"""Efron's degrees of freedom of a whole procedure, by simulation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure
from selreport.errors import FitError, LimitError, whole_number
from selreport.families import Nuisance
from selreport.families.distribution import weigh
from selreport.inference.optimism import predict_all
from selreport.model import Model
from selreport.solver.glm import Fits
from selreport.solver.inverse import invert
from selreport.solver.problem import part

LEAST_SIMULATIONS = 10
MAX_SIMULATIONS = 100_000
MAX_COPIES = 2_000_000
_WIDEST_CONTROL = 500  # columns


def covariance_df(
    procedure: Procedure, eta: Array, nuisance: Nuisance, simulations: int, seed: int
) -> float:
    """Return the sum over rows of Cov(fitted canonical parameter, y) / the row's dispersion.

    Parameters
    ----------
    procedure : Procedure
        With one member.
    eta : (n,) array
        The linear predictor from which responses are drawn.
    nuisance : Nuisance
    simulations, seed : int
    """
    simulations = whole_number("simulations", simulations, least=LEAST_SIMULATIONS)
    if simulations > MAX_SIMULATIONS:
        raise LimitError(
            f"simulations={simulations:,} is above the limit of {MAX_SIMULATIONS:,}. A few hundred "
            "are enough."
        )
    if procedure.model.counts.max() > 1:
        procedure, eta = _copy_by_copy(procedure, eta)
    truth = _Truth(procedure, eta, nuisance, simulations, seed)

    # Only the coefficients are kept; the responses are drawn again once the means are known.
    fits: list[Fits | None] = []
    theta_sum, y_sum = np.zeros((2, len(eta)))
    for y in truth.responses():
        fit = procedure.on(_with_response(procedure.model, y)).full
        theta = truth.canonical(fit, y)
        fits.append(fit if np.isfinite(theta).all() else None)
        if fits[-1] is not None:
            theta_sum, y_sum = theta_sum + theta, y_sum + y
    count = sum(fit is not None for fit in fits)
    if count < max(simulations / 2, LEAST_SIMULATIONS):
        raise FitError(
            f"Only {count} of {simulations} simulated responses could be fitted, too few for a "
            "covariance. Use a simpler model, or a link that keeps the mean in range."
        )

    smoothers, expected = truth.linear_smoothers()
    products = []
    for kept, y in zip(fits, truth.responses(), strict=True):
        if kept is not None:
            residual = y - y_sum / count
            theta = truth.canonical(kept, y) - theta_sum / count
            score = truth.projected_score(residual)
            controls = [score @ inverse @ score for inverse in smoothers]
            products.append([theta @ weigh(residual, procedure.model.rows.weights), *controls])
    scaled = np.array(products) * count / (count - 1) / nuisance.dispersion
    return _controlled_mean(scaled[:, 0], scaled[:, 1:] - expected)


def _controlled_mean(values: Array, controls: Array) -> float:
    """Return the mean, less the part explained by controls whose expectation is zero."""
    slopes = np.linalg.lstsq(controls - controls.mean(axis=0), values - values.mean(), 1e-8)[0]
    return float(values.mean() - controls.mean(axis=0) @ slopes)


@dataclass(frozen=True, eq=False)
class _Truth:
    """The fitted distribution, taken as the true one."""

    procedure: Procedure
    eta: Array
    nuisance: Nuisance
    simulations: int
    seed: int

    def responses(self) -> Iterator[Array]:
        model, rng = self.procedure.model, np.random.RandomState(np.random.PCG64(self.seed))
        mu = model.family.link.inverse(self.eta)
        for _ in range(self.simulations):
            y = model.family.distribution.sample(rng, mu, self.nuisance, model.rows.weights)
            yield np.asarray(y, dtype=float)

    def canonical(self, fit: Fits, y: Array) -> Array:
        """Return a refit's canonical parameters, bounded where it has no finite maximum."""
        model = _with_response(self.procedure.model, y)
        eta = predict_all(self.procedure.on(model), fit, model.counts[None])[0]
        mu, distribution = model.family.link.inverse(eta), model.family.distribution
        if distribution.mean_range[1] == 1:
            mu = mu.clip(1e-15, 1 - 1e-15)
        return distribution.canonical(mu, self.nuisance.shape, model.rows.weights)

    def projected_score(self, residual: Array) -> Array:
        """Return Z' times the score of a response that is this far from its mean."""
        family, problem = self.procedure.model.family, self.procedure.problem
        mu = family.link.inverse(self.eta)
        variance = family.distribution.variance(mu, self.nuisance.shape, problem.weights)
        gain = family.link.slope(self.eta) / (variance + 1e-300)
        return problem.matrix.project((gain * weigh(residual, problem.weights))[None])[0]

    def linear_smoothers(self) -> tuple[list[Array], Array]:
        """Return inverse informations A, and the expectations of score' A score / dispersion.

        Those are traces of hat matrices: the fit's own and, for a search, that of all columns.
        """
        procedure, problem = self.procedure, self.procedure.problem
        if problem.matrix.width > _WIDEST_CONTROL:
            return [], np.empty(0)
        information = problem.family.information(
            self.eta[None], self.nuisance.shape, problem.weights
        )
        gram = problem.matrix.gram(information)
        counts = procedure.model.counts[None]
        inverses = [procedure.inverse_information(procedure.full, counts, information)[0]]
        if procedure.full.masks is not None:
            inverses.append(invert(gram, ridge=1e-8)[0][0])
        inverses = [inverse for inverse in inverses if np.isfinite(inverse).all()]
        return inverses, np.array([np.sum(inverse * gram[0]) for inverse in inverses])


def _with_response(model: Model, y: Array) -> Model:
    """Return the model with a response drawn on its own scale, sharing its design and basis."""
    other = replace(
        model,
        rows=replace(model.rows, y=y, observed=y),
        scale=None,
        by_interval=False,
        tail_at_zero=False,
    )
    vars(other)["design"] = model.design
    if "problem" in vars(model):
        vars(other)["problem"] = replace(model.problem, y=y)
    return other


def _copy_by_copy(procedure: Procedure, eta: Array) -> tuple[Procedure, Array]:
    """Give each copy of a row a row of its own, as each draws its own response."""
    model, design = procedure.model, procedure.model.design
    if (n := int(model.counts.sum())) > MAX_COPIES:
        raise LimitError(
            f"freq_weights add up to {n:,}, but responses can be simulated for at most "
            f"{MAX_COPIES:,} observations. Use the fit's df, or a sample of the data."
        )
    row = np.repeat(np.arange(design.n), model.counts.astype(np.intp))
    other = replace(model, rows=model.rows[row], counts=np.ones(n, dtype=np.uint8))
    data = {name: values[..., row] for name, values in design.data.items()}
    vars(other)["design"] = replace(design, n=n, data=data, offset=part(design.offset, row))
    return procedure.on(other), eta[row]
