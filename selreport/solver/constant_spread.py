"""The plain GLM inside a model whose dispersion has terms, as a start on its highest peak."""

import numpy as np

from selreport.arrays import Array, total
from selreport.solver.batch import Batch
from selreport.solver.cold import climb_cold
from selreport.solver.joint_problem import JointProblem
from selreport.solver.undetermined import pin_where_needed


def constant_spread(problem: JointProblem, counts: Array, axes: Array | None) -> list[Array]:
    """Return the mean's (B, n) predictor and the (B, 1) log dispersion of the plain fits.

    The list is empty for other families, and where the plain one has one peak and no edge.
    """
    if (plain := problem.plain) is None:
        return []
    if (family := plain.family).is_concave and family.unbounded:
        return []
    gram = plain.matrix.gram(counts)
    axes = None if axes is None else axes[:, problem.matrix.slices[0]]
    pinned, inverse, *_ = pin_where_needed(gram, axes)
    shape = np.full((len(counts), 1), problem.joint.initial_shape, float)
    batch = Batch.of(plain, counts, shape, axes, pinned, gram)
    eta = plain.eta(climb_cold(plain, batch, inverse)[0])
    deviance = total(family.deviance(problem.y, eta, shape, problem.weights), counts * 1.0)
    return [eta, np.log(deviance / batch.rows)[:, None]]
