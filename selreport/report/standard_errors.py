"""Which standard errors a report shows, and the words that say so."""

import numpy as np

from selreport.findings import counted
from selreport.procedures.posterior import KIND
from selreport.results.diagnostics import all_findings
from selreport.results.estimate import Estimate, estimate_of
from selreport.results.results import Results

_ENOUGH_GROUPS = 10  # the fewest for which docs/families.md gives the tests' level
# The findings that say that a model's own standard errors are wrong.
_WRONG_VARIANCE = ("misspecified", "overdispersion", "changing_spread")


def variance_is_wrong(results: Results, name: str) -> bool:
    """Say whether a finding casts doubt on a candidate's model-based standard errors."""
    return any(x.candidate == name and x.code in _WRONG_VARIANCE for x in all_findings(results))


def kind_called_for(results: Results, name: str) -> str | None:
    """Return the sandwich that a candidate's findings call for, or None for its own covariance."""
    fit = estimate_of(results, name)
    if fit.penalised or fit.cov_type != "nonrobust" or not variance_is_wrong(results, name):
        return None
    return fit.fitted.sandwich


def covariance_note(fit: Estimate, kind: str | None = None) -> str:
    """Say where a fit's standard errors come from."""
    if kind is not None:
        return (
            f"Standard errors are robust ({kind}), as the findings say that the variance is not "
            "the one that the model assumes."
        )
    if fit.cov_type == KIND:
        return (
            "Standard errors are Bayesian, and take rows as independent given any random effects."
        )
    if (groups := fit.common_scale.sample.groups) is None:
        return "Standard errors are model-based, for independent rows."
    count = groups.max() + 1
    note = (
        f"Standard errors are clustered by the {counted(count, 'group')} (CR2, with "
        "Satterthwaite's degrees of freedom)."
    )
    if count < _ENOUGH_GROUPS:
        note += " With so few groups they are rough."
    expected = np.flatnonzero(~fit.aliased & ~fit.diverging)
    if not fit.penalised and fit.covariance().unknowable[expected].any():
        note += " There is none where the groups show no variation, as for one group's own effect."
    return note
