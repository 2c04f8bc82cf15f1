"""A check for a response whose few whole numbers are the steps of a scale, and not a count."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from selreport.families.support import step_of
from selreport.findings import Finding
from selreport.results.diagnostics.residuals import some_rows
from selreport.results.diagnostics.table_checks import Tried, advice, independent_share
from selreport.results.estimate import Estimate

MOST_STEPS = 11  # as from 0 to 10
TOP_SHARE = 0.03  # of the rows; a count's greatest value is rare
LEAST_GAIN = 20  # in AIC
LEAST_SHARE = 0.02  # of that gain, for each row
_STEP_ROWS = 10  # on average, from which the values can be said to repeat
_MOST_ROWS = 5000


def rating_scale(fit: Estimate, tried: Tried) -> Iterator[Finding]:
    """Compare each value's frequency with the fit's, which an ordinal model would all but match."""
    model, rows = fit.model, fit.model.rows
    kind, y = model.family.distribution.kind, rows.observed
    if kind not in ("discrete", "continuous") or not model.likelihood.has_mean:
        return
    if "ordinal" in tried.names or rows.offset is not None or rows.weights is not None:
        return
    some = some_rows(model.counts, _MOST_ROWS)
    (values, place), counts = np.unique(y[some], return_inverse=True), model.counts[some] * 1.0
    observed, n = np.bincount(place, counts), counts.sum()
    few = 2 < len(values) <= min(MOST_STEPS, n / _STEP_ROWS)
    if not (few and observed[-1] >= TOP_SHARE * n and (values == np.rint(values)).all()):
        return
    step = step_of(values) if kind == "continuous" else 1.0
    rounded = replace(model.likelihood, by_interval=kind == "continuous", step=step)
    cdf = replace(fit.predictive[some], likelihood=rounded).cdf
    # As in the table, a zero at the bottom of the scale takes the whole lower tail.
    chances = (cdf(x) - (0 if x == values[0] == 0 else cdf(x - step)) for x in values)
    expected = np.array([counts @ x[0] for x in chances]).clip(1e-300)
    gain = 2 * observed @ np.log(observed / expected)
    gain *= independent_share(fit.common_scale.sample.groups, n)
    if gain - 2 * len(values) > max(LEAST_GAIN, LEAST_SHARE * n):
        worst = np.abs(observed - expected).argmax()
        message = (
            f"The response takes only {len(values)} values, like a rating, and not as often as "
            f"{model.family.label} expects: {observed[worst] / n:.0%} of the rows are "
            f"{values[worst]:,.0f}, against {expected[worst] / n:.0%}."
        )
        yield Finding("rating_scale", "warning", fit.name, message + advice(["ordinal"], tried, ""))
