"""Penalised fits in batches, with the smoothing parameters chosen by Laplace's REML.

That may have several minima, so every fit starts from its own training rows alone: from the
ordinary fit of the unpenalised columns, which also says whether the maximum is finite, and where
that may mislead, from a second start too.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from selreport.arrays import Array, in_memory, part, pieces
from selreport.solver.costs import batch_size
from selreport.solver.glm import TIGHT, Fits
from selreport.solver.problem import Status
from selreport.solver.smoothing.minima import better, choose, on_highest
from selreport.solver.smoothing.passes import SETTLED_AVERAGED, settle
from selreport.solver.smoothing.penalised import PenalisedProblem
from selreport.solver.smoothing.starts import begin, with_copies
from selreport.solver.smoothing.walled import Walled

_SETTLED = 1e-11  # a decrement, or squared distance in standard errors
_MANY_ROWS = 2_000  # from which single precision pays


@dataclass(frozen=True)
class PenalisedFits(Fits):
    """Fits whose `df` is the trace of F = (H + S)^-1 H.

    Attributes
    ----------
    strength : (R, r) array
        The diagonal of S.
    edf : (R, r) array
        The diagonal of F.
    variances : (R, J) array
        Of each block's coefficients.
    estimation_df : (R,) array
        What having estimated those adds to `df`.
    scale : (R, 1) array
        The posterior covariance is this times (H + S)^-1.
    """

    strength: Array = field(kw_only=True)
    edf: Array = field(kw_only=True)
    variances: Array = field(kw_only=True)
    estimation_df: Array = field(kw_only=True)
    scale: Array = field(kw_only=True)


def solve_penalised(
    penalised: PenalisedProblem,
    counts: Array,
    start: Fits,
    second: Array,
    held: Array,
    distinct: Array | None = None,
    tolerance: float = TIGHT,
) -> PenalisedFits:
    """Fit each row of (B, n) counts.

    Parameters
    ----------
    penalised : PenalisedProblem
    counts : (B, n) array
    start : Fits
        The B fits of the unpenalised columns, with the masks of any that they leave out.
    second : (B, q) array
        Other values of those columns to start from as well, or NaN.
    held : (B, J) array
        Each block's smoothing parameter, on the scale of the deviance: NaN to estimate it, or
        infinity to leave the block out.
    distinct : (B, n) array, optional
        For resamples, the observations among the copies. REML would take a repeat for
        confirmation, so it sees only these, and the penalty then grows with the counts.
    tolerance : float
    """
    matrix, batches = penalised.matrix, []
    q = matrix.head.width
    size = min(batch_size(matrix.n, q), in_memory((q + len(penalised.blocks)) * matrix.width + 1))
    enough = _SETTLED if tolerance <= TIGHT else SETTLED_AVERAGED
    if tolerance > TIGHT and matrix.n >= _MANY_ROWS and penalised.problem.unitless:
        regular = start.complete.all() and not start.status.any()
        penalised = replace(penalised, float32=bool(regular))
    first, family = penalised, penalised.problem.family
    if isinstance(first, Walled) and distinct is not None and not family.distribution.free:
        first = replace(first, wanted=not family.is_concave)  # only its variances are used
    for i in pieces(len(counts), size):
        own = counts[i].astype(float)
        seen = own if distinct is None else distinct[i].astype(float)
        growth = own.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        starts, owner = _both_starts(start[i], second[i])
        s = begin(penalised, seen[owner], starts, (held[i] / growth)[owner])
        chosen = on_highest(first, s, choose(first, s, enough), enough, True)
        # Separation and failure carry over, but a start need not have converged.
        inherited = starts.status * (starts.status != Status.NOT_CONVERGED)
        if len(owner) > len(seen):
            best = better(penalised, s, chosen, owner)
            s, chosen, inherited = s[best], chosen[best], inherited[best]
        found, unit, origin = chosen, s.model.unit, s.origin
        if distinct is not None:
            s = replace(s, t=chosen.t, shape=chosen.shape)
            s = with_copies(penalised, s, chosen.theta, own, growth)
            lost = chosen.status >= Status.NOT_CONVERGED  # whose further passes would go unused
            found, origin = settle(penalised, s, enough, choosing=False, stuck=lost), s.origin
            found = on_highest(penalised, s, found, enough, choosing=False)
        shrunk = found.edf[:, penalised.layout.place].sum(axis=1)
        batches.append(
            PenalisedFits(
                origin + found.theta,
                chosen.dispersion[:, None],
                chosen.shape,
                np.max([found.status, chosen.status, inherited], axis=0),
                start.df[i] + shrunk,
                start.complete[i],
                part(start.masks, i),
                strength=found.strength,
                edf=found.edf,
                variances=chosen.scale[:, None] * unit * np.expm1(chosen.t),
                estimation_df=chosen.estimation_df,
                scale=chosen.scale[:, None] * growth,
            )
        )
    return PenalisedFits.join(batches)


def _both_starts(start: Fits, second: Array) -> tuple[Fits, Array]:
    """Return every fit's first start and then the second ones, and the fit that each is for."""
    twice = np.isfinite(second).any(axis=1)
    start = replace(start, status=start.status * ~twice)  # only their own ends can show separation
    other = replace(start[twice], theta=second[twice])
    return Fits.join([start, other]), np.r_[np.arange(len(start)), np.flatnonzero(twice)]
