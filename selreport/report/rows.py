"""The columns from which the tables of candidates are made."""

from collections.abc import Container
from functools import partial
from statistics import median_low

import numpy as np

from selreport.arrays import Array
from selreport.assessment.cv_score import PER_PARAMETER
from selreport.report.document import Cell, Column, code
from selreport.report.document.numbers import Format, fixed, number_column, percent, to_within
from selreport.report.ranking import SHORT, column, leaders, short_name
from selreport.results.results import Results

ALL_UP_TO = 40  # candidates
LEADERS = 16
CRITERIA = ("aic", "aicc", "bic", "tic", "qaic", "qaicc", "cp")


class Rows:
    """Some rows of a comparison, from which to make a table's columns."""

    def __init__(self, results: Results, rows: Array) -> None:
        self.results, self.rows = results, rows
        self.names = results.table.index[rows]
        self.chosen = self._place(results.choice)

    def picked_by(self, rule: str) -> int | None:
        """Return the place among these rows of a rule's pick."""
        return self._place(self.results.picks.get(rule))

    def _place(self, name: str | None) -> int | None:
        return self.names.tolist().index(name) if name in self.names else None

    def values(self, name: str) -> Array:
        """Return a column of the comparison's table, on these rows."""
        return column(self.results, name)[self.rows]

    def heads(self, tagged: tuple[str, ...] = ()) -> list[Column]:
        """Return the candidates' numbers and names, tagged where one of these rules picks them."""
        picks = self.results.picks
        cells = [
            Cell(
                code(short_name(self.results, row)),
                tags=[SHORT[rule] for rule in tagged if picks.get(rule) == name],
            )
            for row, name in zip(self.rows.tolist(), self.names, strict=True)
        ]
        numbers = number_column("#", self.rows + 1, "{:.0f}".format)
        return [numbers, Column("Candidate", cells, "name")]

    def numbers(self, title: str, name: str, show: Format, rule: str | None = None) -> list[Column]:
        """Return a column with its pick marked, or nothing where it would be empty."""
        values = self.values(name)
        if np.isnan(values).all():
            return []
        return [number_column(title, values, show, self.picked_by(rule or name))]

    def criteria(self, names: Container[str]) -> list[Column]:
        """Return those of the `CRITERIA` that are named, in the usual order."""
        columns = []
        for name in (name for name in CRITERIA if name in names):
            on_loss_scale = to_within(self.values(name), digits=4)
            show = on_loss_scale if name == "cp" else partial(fixed, decimals=1)
            columns += self.numbers(SHORT[name], name, show)
        return columns

    def cross_validation(self, paired: bool) -> list[Column]:
        """Return the CV error and its standard error, and perhaps the same for its excess."""
        show = self.error_format
        columns = self.numbers("CV", "cv", show, "cv_min") + self.numbers("SE", "cv_se", show)
        if paired:
            show = to_within([self._paired_error])
            columns += self.numbers("Excess", "cv_diff", show)
            columns += self.numbers("Paired SE", "cv_diff_se", show)
        if self.results.rule == "cv_score" and len(self.results.table) > 1:
            columns += self.numbers("Score", "cv_score", to_within([self._score_step], digits=1))
        return columns

    def deltas(self, criterion: str) -> list[Column]:
        """Return a criterion's distances from its least, if it has any."""
        show = partial(fixed, decimals=2)
        return self.numbers("Delta", f"delta_{criterion}", show, criterion)

    def weights(self, criterion: str) -> list[Column]:
        """Return a criterion's weights, if it has any."""
        return self.numbers(f"{SHORT[criterion]} weight", f"weight_{criterion}", _weight)

    def size(self, name: str) -> list[Column]:
        """Return df or k, with a decimal only where some need it."""
        values = np.nan_to_num(self.values(name))
        whole = np.allclose(values, values.round(), rtol=0, atol=1e-6)
        return self.numbers(name, name, partial(fixed, decimals=0 if whole else 1))

    @property
    def error_format(self) -> Format:
        """The format of a loss."""
        if self.results.plan.folds is None:
            return to_within(self.values("train_err"), digits=4)
        # The digits suit the standard error, with one more where paired differences need it.
        chosen = self.results.position(self.results.choice)
        errors = column(self.results, "cv_se")
        least = self.results.picks.get("cv_min", self.results.choice)
        error = np.fmin(errors[chosen], 10 * errors[self.results.position(least)] or np.nan)
        return to_within([np.fmin(error, np.maximum(10 * self._paired_error, error / 10))])

    @property
    def _score_step(self) -> float:
        """A tenth of the charge for a parameter, so that any lead worth having shows."""
        unit = self.results.units[self.results.position(self.results.choice)]
        return float(PER_PARAMETER * unit / self.results.common_scale.sample.n / 10)

    @property
    def _paired_error(self) -> float:
        """A typical paired standard error among the contenders."""
        errors = self.values("cv_diff_se")[np.argsort(self.values("cv"), kind="stable")]
        errors = errors[np.isfinite(errors) & (errors > 0)]
        return float(median_low(errors[:3])) if len(errors) else np.nan


def shown_rows(results: Results) -> Rows:
    """Return the rows that a report's tables show."""
    return Rows(
        results, leaders(results, ALL_UP_TO if len(results.table) <= ALL_UP_TO else LEADERS)
    )


def _weight(value: float) -> str:
    """Show a weight, which is never quite zero or one, though it may round to either."""
    return percent(np.clip(value, 1e-9, 1 - 1e-9))
