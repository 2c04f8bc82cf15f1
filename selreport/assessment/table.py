"""The comparison table: its names and its columns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.assessment import criteria
from selreport.assessment.plan import Plan
from selreport.assessment.run import Assessment
from selreport.procedures.parts import split_parts
from selreport.procedures.regression import Regression

_RANKED = ("aic", "aicc", "bic")
_QUASI = ("qaic", "qaicc")
_LATER = (
    *("mdl_bits", "train_err", "cv", "cv_se", "cv_diff", "cv_diff_se", "cv_score"),
    *("boot_loo", "boot_632", "no_info_err", "overfit_rate", "boot_632plus"),
)


def candidate_names(named: Sequence[tuple[str | None, Sequence[Regression]]]) -> list[str]:
    """Name each member, given the user's name, if any, for each run of procedures.

    The family is added where it tells rows apart, and a number where nothing else does.
    """
    rows = []
    for name, procedures in named:
        alone = sum(procedure.size for procedure in procedures) == 1
        for procedure in procedures:
            family = procedure.model.family.label
            for label in (name is not None and procedure.details) or procedure.labels:
                text = label if name is None else name if alone else f"{name}: {label}"
                # Each family has its own default grid, so a path is known by its formula.
                stem = (name, procedure.model.formula.text) if procedure.penalised else text
                if name is None and procedure.model.family.is_joint:
                    stem = split_parts(text)[0]  # as the other families ignore some parts
                rows.append((text, stem, family))
    families = defaultdict(set)
    if len({family for *_, family in rows}) > 1:
        for _, stem, family in rows:
            families[stem].add(family)
    seen: Counter[str] = Counter()
    names = []
    for label, stem, family in rows:
        name = f"{label} [{family}]" if len(families.get(stem, ())) > 1 else label
        while seen[name]:
            seen[name] += 1
            name = f"{name} #{seen[name]}"
        seen[name] = 1
        names.append(name)
    return names


def build_table(plan: Plan, assessment: Assessment, n: int, comparable: bool) -> pd.DataFrame:
    """Return the table. Deltas and weights are empty unless the likelihoods are `comparable`."""
    names, procedures = plan.names, plan.procedures
    columns, empty = dict(assessment.columns), np.full(len(names), np.nan)
    quasi = _QUASI * any(p.likelihood.is_quasi for p in procedures)
    order = ["df", "k", "loglik", *_RANKED, *quasi, "df_tic", "tic", "cp"]
    for name in (*_RANKED, *quasi):
        criterion = columns[name] if comparable or name in quasi else empty
        columns[f"delta_{name}"] = criteria.delta(criterion)
        columns[f"weight_{name}"] = criteria.akaike_weights(criterion)
        order += [f"delta_{name}", f"weight_{name}"]
    columns["mdl_bits"] = criteria.description_length(columns["bic"])
    order += _LATER
    if any(procedure.penalised for procedure in procedures):
        alphas = [p.alphas if p.penalised else empty[: p.size] for p in procedures]
        columns["alpha"] = np.concatenate(alphas)
        order.insert(0, "alpha")
    labels: Mapping[str, Array | list[str]] = {
        "formula": assessment.formulas,
        "family": plan.each(lambda p: p.model.family.label).tolist(),
        "n": np.full(len(names), n),
    }
    numbers = {name: columns.get(name, empty) for name in order}
    return pd.DataFrame({**labels, **numbers}, index=pd.Index(names, name="candidate"))
