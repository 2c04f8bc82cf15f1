"""From results to a report, a plot or a compact view."""

from selreport.report.comparison_view import comparison_view
from selreport.report.plots import plot
from selreport.report.writing import write_html, write_markdown

__all__ = ["comparison_view", "plot", "write_html", "write_markdown"]
