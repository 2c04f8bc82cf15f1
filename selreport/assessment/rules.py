"""Rules that pick one candidate from the columns of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.assessment.losses import SQUARED_ERROR
from selreport.assessment.plan import Plan
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression

CV_RULES = ("cv_score", "cv_min", "cv_1se", "cv_1se_paired")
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
    "cv_score": "the least cross-validation score",
    "cv_min": "the least cross-validated error",
    "cv_1se": "the one-standard-error rule",
    "cv_1se_paired": "the paired one-standard-error rule",
    "boot_632plus": "the least .632+ bootstrap error",
}
_TIE = 1e-9  # relative differences below this are rounding
_REFIT_ERROR = 1e-6  # relative, in a loss from leave-one-out or from resamples
_NOTHING = 0.01  # points of chi-square, of which that error may hide no more


@dataclass(frozen=True, eq=False)
class Contest:
    """What the rules know of the candidates besides their scores.

    None of it depends on the order of the candidates, or on how badly any of them does.

    Attributes
    ----------
    paths : ndarray
        A rising label for each candidate, which the members of one penalty path share.
    precedence : ndarray
        Each candidate's place in an exact tie.
    rounding : dict
        For a column of losses, the score that rounding alone leaves to an exact fit.
    comparable : bool
        Whether the candidates' likelihoods can be compared.
    one_family : bool
        Whether they share a distribution. Cp sees only the mean, so it can't rank families.
    accuracy : float
        The relative difference in a loss that the refits' error can put between two equal models.
    shrinks : bool
        Whether any is penalised. Those have no TIC, so its least would not be the best's.
    """

    paths: Array
    precedence: Array
    rounding: Mapping[str, float]
    comparable: bool
    one_family: bool = True
    accuracy: float = 0.0
    shrinks: bool = False

    @classmethod
    def of(cls, plan: Plan, comparable: bool) -> "Contest":
        """Describe a plan's candidates."""
        procedures, positions = plan.procedures, np.arange(len(plan.names))
        ranked = sorted(plan, key=lambda each: _tie_key(each[0], plan.names[each[1].start]))
        members = np.concatenate([positions[own] for _, own in ranked])
        starts = [(np.arange(each.size) == 0) | (not each.penalised) for each in procedures]
        model = procedures[0].model
        loss, squares = plan.loss.rounding(model), SQUARED_ERROR.rounding(model)
        rounding = {"cv": loss, "cv_score": loss, "boot_632plus": loss, "cp": squares}
        paths = np.concatenate(starts).cumsum()
        return cls(
            paths,
            members.argsort(),
            rounding,
            comparable,
            one_family([x.model for x in procedures]),
            min(_REFIT_ERROR, _NOTHING / model.counts.sum(dtype=float)),
            any(x.shrinks for x in procedures),
        )

    def pick(self, rule: str, columns: Mapping[str, Array]) -> int | None:
        """Return the position of a rule's pick, or None if no candidate has a finite score.

        Parameters
        ----------
        rule : str
            A key of `RULES`.
        columns : mapping
            The table's columns that the rule reads, "k" and "fitted".
        """
        column = score_column(rule)
        if column not in columns or (rule in LIKELIHOOD_RULES and not self.comparable):
            return None
        if (rule == "cp" and not self.one_family) or (rule == "tic" and self.shrinks):
            return None
        if not (finite := np.isfinite(columns[column]) & columns["fitted"]).any():
            return None
        score = np.where(finite, columns[column], np.inf)
        least = score.min()
        slack = _TIE * abs(least) + self.rounding.get(column, 0)
        if rule == "cv_1se":
            near = score <= least + columns["cv_se"][score.argmin()] + slack
        elif rule == "cv_1se_paired":
            near = finite & (score - least <= columns["cv_diff_se"] + slack)
        else:
            near = score <= least + slack
        if column in self.rounding:
            slack += self.accuracy * abs(least)
            near |= (score <= least + slack) & (columns["k"] == columns["k"][score.argmin()])
        if len(among := np.flatnonzero(near)) == 1:
            return int(among[0])
        # Along a path, the simplest is the most penalised, which comes first.
        among = among[np.unique(self.paths[among], return_index=True)[1]]
        k = columns["k"][among]
        simplest = among[k <= k.min() + 1e-6]
        tied = simplest[score[simplest] <= score[simplest].min() + slack]
        return int(tied[self.precedence[tied].argmin()])


def one_family(models: Sequence[Model]) -> bool:
    """Say whether some models have one distribution, whatever their links."""
    return len({(x.family.distribution, x.family.log_response) for x in models}) == 1


def score_column(rule: str) -> str:
    """Return the column of the table that a rule reads."""
    return "cv" if rule in CV_RULES and rule != "cv_score" else rule


def _tie_key(procedure: Regression, name: str) -> tuple[Any, ...]:
    """Prefer a plain model, the family's default link, and then the shorter formula."""
    family, text = procedure.model.family, procedure.model.formula.text
    default_link = family.link.name == family.distribution.links[0]
    alone = name if procedure.size == 1 else ""
    return procedure.adaptive, not default_link, len(text), text, family.label, alone
