"""Every kind of plot, by name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, unknown
from selreport.report import choice_plots, coefficient_plots, fit_plots
from selreport.report.canvas import Chart, NotApplicableError, notebook_figure
from selreport.results import Results

KINDS: dict[str, Callable[[Results], Chart]] = {
    "error": choice_plots.error,
    "differences": choice_plots.differences,
    "criteria": choice_plots.criteria,
    "weights": choice_plots.weights,
    "frequencies": choice_plots.frequencies,
    "path": coefficient_plots.path,
    "residuals": fit_plots.residuals,
    "rootogram": fit_plots.rootogram,
    "calibration": fit_plots.calibration,
    "lift": fit_plots.lift,
    "coefficients": coefficient_plots.coefficients,
}


def charts(results: Results, kinds: Sequence[str]) -> dict[str, Chart]:
    """Return the charts, among some kinds, that apply and have something to tell."""
    found = {}
    for kind in kinds:
        with suppress(NotApplicableError):
            found[kind] = KINDS[kind](results)
    return {kind: chart for kind, chart in found.items() if chart.telling}


def plot(results: Results, kind: str, ax: Any = None) -> Any:
    """Draw one kind of plot, on `ax` or on a new figure, and return the figure."""
    from matplotlib.axes import Axes

    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    if not (ax is None or isinstance(ax, Axes)):
        raise ArgumentError(
            f"ax is a {type(ax).__name__}. Give one matplotlib Axes, or none for a new figure."
        )
    with numerics():
        try:
            chart = KINDS[kind](results)
        except NotApplicableError as error:
            raise ArgumentError(f"There is no {kind!r} plot for this comparison. {error}") from None
        if ax is None:
            return notebook_figure(chart)
        chart.draw(ax)
    return ax.figure.figure  # the whole figure, where the axes are in a subfigure
