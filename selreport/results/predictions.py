"""A candidate's held-out predictions, made again on demand so that memory stays small."""

from selreport.arrays import Array
from selreport.assessment.held_out import held_out_means
from selreport.errors import ArgumentError
from selreport.results.estimate import estimate_of
from selreport.results.results import Results


def cv_means(results: Results, name: str) -> Array:
    """Return a candidate's held-out mean for each row used."""
    estimate, folds = estimate_of(results, name), results.plan.folds
    if folds is None:
        raise ArgumentError(
            "There are no held-out predictions with cv=None. Set cv, such as cv=10."
        )
    estimate.require_mean()
    n = results.common_scale.sample.size
    return results.derive(
        ("cv_means", name), lambda: held_out_means(estimate.procedure, folds, n)[0]
    )
