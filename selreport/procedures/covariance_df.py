"""Efron's degrees of freedom of a whole procedure, by simulation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array
from selreport.errors import FitError, LimitError, whole_number
from selreport.families.distribution import weigh
from selreport.families.likelihood import Distributions
from selreport.procedures.regression import Regression
from selreport.solver.bordered import Bordered
from selreport.solver.glm import Fits
from selreport.solver.inverse import invert

LEAST_SIMULATIONS = 10
MAX_SIMULATIONS = 100_000
MAX_COPIES = 2_000_000
_WIDEST_CONTROL = 500  # columns, beyond which a control variate costs more than it saves
_COLLINEAR = 1e-8  # the relative size of a direction in which controls, or columns, repeat
_NEAR_END = 1e-15  # of a probability, whose log odds are then finite


def covariance_df(
    procedure: Regression, truth: Distributions, simulations: int, seed: int
) -> float:
    """Return the sum over rows of Cov(fitted canonical parameter, y) / the row's dispersion.

    Parameters
    ----------
    procedure : Regression
        With one member.
    truth : Distributions
        Of one fit, from which responses are drawn.
    simulations, seed : int
    """
    simulations = whole_number("simulations", simulations, least=LEAST_SIMULATIONS)
    if simulations > MAX_SIMULATIONS:
        raise LimitError(
            f"simulations={simulations:,} is above the limit of {MAX_SIMULATIONS:,}. A few hundred "
            "are enough."
        )
    if procedure.model.counts.max() > 1:
        procedure, truth = _copy_by_copy(procedure, truth)
    simulation = _Simulation(procedure, truth, simulations, seed)

    # Only the coefficients are kept; the responses are drawn again once the means are known.
    fits: list[Fits | None] = []
    theta_sum, y_sum = np.zeros((2, procedure.model.design.n))
    for y in simulation.responses():
        fit = procedure.with_response(y).full.fits
        theta = simulation.canonical(fit, y)
        fits.append(fit if np.isfinite(theta).all() else None)
        if fits[-1] is not None:
            theta_sum, y_sum = theta_sum + theta, y_sum + y
    count = sum(fit is not None for fit in fits)
    if count < max(simulations / 2, LEAST_SIMULATIONS):
        raise FitError(
            f"Only {count} of {simulations} simulated responses could be fitted, too few for a "
            "covariance. Use a simpler model, or a link that keeps the mean in range."
        )

    # The same product for a linear smoother has a known mean, so it is a control variate.
    smoothers, expected = simulation.linear_smoothers()
    products = []
    for kept, y in zip(fits, simulation.responses(), strict=True):
        if kept is not None:
            residual = y - y_sum / count
            theta = simulation.canonical(kept, y) - theta_sum / count
            score = simulation.projected_score(residual)
            controls = [score @ inverse @ score for inverse in smoothers]
            products.append([theta @ weigh(residual, procedure.model.rows.weights), *controls])
    scaled = np.array(products) * count / (count - 1) / truth.dispersion()
    return _controlled_mean(scaled[:, 0], scaled[:, 1:] - expected)


def _controlled_mean(values: Array, controls: Array) -> float:
    """Return the mean, less the part explained by controls whose expectation is zero."""
    centre = controls.mean(axis=0)
    slopes = np.linalg.lstsq(controls - centre, values - values.mean(), _COLLINEAR)[0]
    return float(values.mean() - centre @ slopes)


@dataclass(frozen=True, eq=False)
class _Simulation:
    """Responses drawn from the fitted distribution, and the procedure's refits to them."""

    procedure: Regression
    truth: Distributions
    simulations: int
    seed: int

    def responses(self) -> Iterator[Array]:
        rng = np.random.RandomState(np.random.PCG64(self.seed))
        return (self.truth.sample(rng) for _ in range(self.simulations))

    def canonical(self, fits: Fits, y: Array) -> Array:
        """Return a refit's canonical parameters, bounded where it has no finite maximum."""
        if not fits.usable[0]:
            return np.full(len(y), np.nan)
        model = (procedure := self.procedure.with_response(y)).model
        mu = procedure.fitted(fits, model.counts[None]).predict().own_mean
        distribution = model.family.distribution
        if distribution.mean_range[1] == 1:
            mu = mu.clip(_NEAR_END, 1 - _NEAR_END)
        return distribution.canonical(mu, self.truth.shape, model.rows.weights)[0]

    def projected_score(self, residual: Array) -> Array:
        """Return Z' times the score of a response that is this far from its mean."""
        gain = self.truth.family.link.slope(self.truth.eta) / (self.truth.variance() + 1e-300)
        return self.procedure.problem.matrix.project(gain * residual)[0]

    def linear_smoothers(self) -> tuple[list[Array], Array]:
        """Return inverse informations A, and the expectations of score' A score / dispersion.

        Those are traces of hat matrices: the fit's own and, for a search, that of all columns.
        """
        matrix, information = self.procedure.problem.matrix, self.truth.information()
        if matrix.width > _WIDEST_CONTROL:
            return [], np.empty(0)
        gram, full = matrix.gram(information), self.procedure.full
        inverses = [full.inverse_information(information)[0]]
        if isinstance(matrix, Bordered):
            return inverses, full.leverage(information).sum(axis=1)
        if full.fits.masks is not None:
            inverses.append(invert(gram, ridge=_COLLINEAR)[0][0])
        inverses = [inverse for inverse in inverses if np.isfinite(inverse).all()]
        return inverses, np.array([np.sum(inverse * gram[0]) for inverse in inverses])


def _copy_by_copy(procedure: Regression, truth: Distributions) -> tuple[Regression, Distributions]:
    """Give each copy of a row a row of its own, as each draws its own response."""
    model = procedure.model
    if (n := int(model.counts.sum())) > MAX_COPIES:
        raise LimitError(
            f"freq_weights add up to {n:,}, but responses can be simulated for at most "
            f"{MAX_COPIES:,} observations. Use the fit's df, or a sample of the data."
        )
    row = np.repeat(np.arange(model.design.n), model.counts.astype(np.intp))
    return procedure.on(model.take(row, np.ones(n, dtype=np.uint8))), truth[row]
