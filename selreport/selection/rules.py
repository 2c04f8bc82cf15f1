"""Rules that pick one candidate from the columns of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np

from selreport.arrays import Array
from selreport.assessment.procedure import Procedure

CV_RULES = ("cv_min", "cv_1se", "cv_1se_paired")
LIKELIHOOD_RULES = ("aic", "aicc", "bic", "tic")
FALLBACKS = ("aicc", "qaicc", "aic", "qaic")  # where the default rule finds no finite score
RULES = {
    "aic": "the least AIC",
    "aicc": "the least AICc",
    "bic": "the least BIC",
    "tic": "the least TIC",
    "cp": "the least Cp",
    "qaic": "the least QAIC",
    "qaicc": "the least QAICc",
    "cv_min": "the least cross-validated error",
    "cv_1se": "the one-standard-error rule",
    "cv_1se_paired": "the paired one-standard-error rule",
    "boot_632plus": "the least .632+ bootstrap error",
}
_TIE = 1e-9  # relative differences below this are rounding


def pick(rule: str, columns: Mapping[str, Array], paths: Array | None = None) -> int | None:
    """Return the position of a rule's pick, or None if no candidate has a finite score.

    Parameters
    ----------
    rule : str
        A key of `RULES`.
    columns : mapping
        The table's columns that the rule reads, and "k".
    paths : ndarray, optional
        From `path_labels`.
    """
    score = columns.get("cv" if rule in CV_RULES else rule)
    if score is None or not (finite := np.isfinite(score) & np.isfinite(columns["k"])).any():
        return None
    score = np.where(finite, score, np.inf)
    least = score.min()
    slack = _TIE * abs(least) + 1e-22 * np.abs(score[finite]).max()
    if rule == "cv_1se":
        near = score <= least + columns["cv_se"][score.argmin()] + slack
    elif rule == "cv_1se_paired":
        near = finite & (score - least <= columns["cv_diff_se"] + slack)
    else:
        near = score <= least + slack
    among = np.flatnonzero(near)
    if paths is not None:  # along a path, the simplest is the most penalised, which comes first
        among = among[np.unique(paths[among], return_index=True)[1]]
    k = columns["k"][among]
    simplest = among[k <= k.min() + 1e-6]
    return int(simplest[score[simplest] <= score[simplest].min() + slack][0])


def path_labels(procedures: Sequence[Procedure]) -> Array:
    """Give each candidate a rising label, which the members of one penalty path share."""
    starts = [
        (np.arange(procedure.size) == 0) | (procedure.alphas is None) for procedure in procedures
    ]
    return np.concatenate(starts).cumsum()
