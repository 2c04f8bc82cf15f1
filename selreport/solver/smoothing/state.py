"""What a batch of penalised fits carries from one pass over the rows to the next."""

from dataclasses import dataclass

from selreport.arrays import Array, dot
from selreport.solver.batch import PerFit
from selreport.solver.smoothing import reml


@dataclass
class Move(PerFit):
    """The last change in t: as REML asked for it, as it was made, and the most allowed next."""

    asked: Array
    made: Array
    reach: Array


@dataclass
class State(PerFit):
    """The fits that are still moving."""

    counts: Array
    origin: Array  # the unpenalised fit, from which `model.theta` is measured
    rank: Array  # of the unpenalised columns
    shape: Array
    model: reml.Working
    misfit: Array
    weights: Array  # of the rows in `model.gram`
    tilt: Array  # what has been taken from `model.gradient`
    t: Array
    highest: Array
    last: Move

    def penalty(self, at: reml.Solution) -> Array:
        """Return theta'S theta, with the S of `at`."""
        return dot(at.strength * self.model.theta, self.model.theta)
