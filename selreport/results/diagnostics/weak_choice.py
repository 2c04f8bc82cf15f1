"""A check that a one-standard-error rule has not settled for far too little.

One wild fold raises a difference in `cv` and its standard error together, and the rule then takes
almost any model to be as good as the best. BIC, the criterion kindest to small models, is the
second opinion.
"""

from collections.abc import Iterator

import numpy as np

from selreport.arrays import Array
from selreport.findings import Finding
from selreport.results.diagnostics.residuals import is_count
from selreport.results.results import Results

DECISIVE = 10.0  # a lead in BIC


def weak_choice(results: Results) -> Iterator[Finding]:
    """Name a candidate that beats the choice in cross-validation, and decisively in BIC."""
    folds, groups = results.plan.folds, results.common_scale.sample.groups
    if folds is None or results.rule not in ("cv_1se", "cv_1se_paired"):
        return
    if folds.own and groups is None:  # rows may depend on each other
        return
    table, chosen = results.table, results.position(results.choice)
    cv, family, lead = table["cv"].to_numpy(), table["family"].to_numpy(), _bic_lead(results)
    # A better likelihood from another family is no evidence of a better mean.
    comparable = (family == family[chosen]) | (results.plan.loss.name == "nll")
    rivals = np.flatnonzero(comparable & (cv < cv[chosen]) & (lead > DECISIVE))
    if rivals.size:
        rival = rivals[lead[rivals].argmax()]
        gap = table["bic"].iloc[chosen] - table["bic"].iloc[rival]
        message = (
            f"It may be far too simple: {table.index[rival]!r} has a lower cross-validated error, "
            f"and a BIC that is lower by {gap:,.0f}. The rule passed over it because the folds' "
            "errors vary so much, often through a few outlying rows. Look for such rows; if the "
            "data are sound, take that candidate, or compare again with rule='bic' or 'cv_min'."
        )
        yield Finding("weak_choice", "serious", results.choice, message)


def _bic_lead(results: Results) -> Array:
    """Return each candidate's lead over the choice, less whatever BIC could be overstating."""
    table, sample, procedures = results.table, results.common_scale.sample, results.plan.procedures
    loglik, k, df = (table[name].to_numpy() for name in ("loglik", "k", "df"))
    chosen, sizes = results.position(results.choice), [each.size for each in procedures]

    # Overdispersion inflates a likelihood ratio, and so do groups, whose rows may all be copies.
    assumes_variance = [
        is_count(each.model) and not each.model.family.distribution.pearson_scale
        for each in procedures
    ]
    inflation = np.where(np.repeat(assumes_variance, sizes), np.fmax(results.pearson, 1), 1)
    if sample.groups is not None:
        members = np.bincount(sample.groups, sample.counts)
        inflation = inflation * np.average(members, weights=members)

    # Picking a column from p costs 2 log p more, as in Chen and Chen's extended BIC.
    offered = [max(each.model.design.shape[1], 1) if each.adaptive else 1 for each in procedures]
    search = 2 * np.maximum(df - df[chosen], 0) * np.log(np.repeat(offered, sizes))
    return 2 * (loglik - loglik[chosen]) / inflation - (k - k[chosen]) * np.log(sample.n) - search
