"""The default rule among the candidates of one family, where other families are compared too.

Alone, they would be scored by their deviance, and beside another family by their likelihood. The
two can differ on a close call, so the likelihood ranks the families and the deviance ranks each
one's candidates. A family's best is then the same whichever others are tried.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from selreport.arrays import Array
from selreport.assessment.cv_score import CvScore
from selreport.assessment.extrapolation import Forms
from selreport.assessment.losses import DEVIANCE

DEVIANCE_COLUMNS = "deviance_cv", "deviance_capped", "deviance_train"  # as `mean_losses` has them


@dataclass(frozen=True, eq=False)
class WithinFamily:
    """Two or more candidates that one deviance can score.

    Attributes
    ----------
    members : ndarray
        Marks them among all the candidates.
    cv_score : CvScore
        Their score under that deviance.
    rounding : float
        The mean deviance of an exact fit.
    """

    members: Array
    cv_score: CvScore
    rounding: float

    def reordered(self, score: Array, columns: Mapping[str, Array], forms: Forms) -> Array:
        """Return the scores, with these candidates' counted up by deviance from their least."""
        ranked = self.members & ~np.isnan(score)
        cv, capped, train = (np.where(ranked, columns[x], np.nan) for x in DEVIANCE_COLUMNS)
        columns = {**columns, "cv": cv, "train_err": train}
        own = self.cv_score(capped, columns, replace(forms, loss=DEVIANCE))
        if not np.isfinite(own).any():
            return score
        least = np.nanmin(own)
        gaps = np.maximum(own - least - self.rounding, 0)
        unit = self.cv_score.unit(np.array(least), columns["pearson"][np.nanargmin(own)])
        behind = np.where(gaps > 0, gaps / (2 * unit), 0)  # a point of chi-square is half in nll
        return np.where(ranked, score[ranked].min() + behind, score)
