"""A candidate's held-out predictions, made again on demand so that memory stays small."""

from selreport.arrays import Array
from selreport.assessment.resampling import held_out_means
from selreport.errors import ArgumentError
from selreport.inference.fit import fit_of
from selreport.results import Results


def cv_means(results: Results, name: str) -> Array:
    """Return a candidate's held-out mean for each row used."""
    fit, folds = fit_of(results, name), results.plan.folds
    if folds is None:
        raise ArgumentError(
            "There are no held-out predictions with cv=None. Set cv, such as cv=10."
        )
    fit.require_mean()
    return results.derive(("cv_means", name), lambda: held_out_means(fit.procedure, folds)[0])
