"""A whole HTML report, against drawing and saving its figures alone.

The nested validation and the diagnostics are computed beforehand, for both. The report should take
under twice the time of its figures.
"""

from collections.abc import Iterator
from functools import partial

from timing import Row, dataset, timed

import selreport as sr
from selreport.report import canvas
from selreport.report.plots import KINDS, charts

SUBSETS = "medv ~ crim + zn + indus + chas + nox + rm + age + ptratio + lstat"
JOBS = {
    "6 count models": (sr.nested("Days ~ Eth + Age"), ("MASS", "quine"), ["poisson", "negbin"]),
    "lasso path": (sr.lasso("Salary ~ ."), ("ISLR", "Hitters"), "gaussian"),
    "512 subsets": (sr.subsets(SUBSETS), ("MASS", "Boston"), "gaussian"),
    "53,940 prices": (
        ["price ~ log(carat)", "price ~ log(carat) + color + clarity"],
        ("ggplot2", "diamonds"),
        ["gamma", "lognormal"],
    ),
}


def figures_alone(comparison: sr.Comparison) -> None:
    for chart in charts(comparison.results, list(KINDS)).values():
        with canvas._styled():
            canvas._saved(canvas._drawn(chart), "svg")


def run() -> Iterator[Row]:
    for job, (candidates, data, family) in JOBS.items():
        comparison = sr.compare(candidates, dataset(*data), family=family, progress=False)
        comparison.to_html()
        ours, _ = timed(comparison.to_html)
        theirs, _ = timed(partial(figures_alone, comparison))
        yield f"HTML report, {job}", ours, "its figures alone", theirs, None
