"""The table of a model's factors: every level, with its rows, against its factor's base."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selreport.families.hurdle import HurdleLogNormal
from selreport.families.joint import Joint
from selreport.families.multinomial import Multinomial
from selreport.formulas.design import Factor
from selreport.record.privacy import is_personal, lone_rows, withheld
from selreport.report.document import Cell, Column, Table, code
from selreport.report.document.numbers import fixed, number_column, significant, to_within
from selreport.results.effects import Effects
from selreport.results.estimate import Estimate
from selreport.results.results import Results

MOST_LEVELS = 100


def levels_table(results: Results, effects: Effects, kind: str | None) -> Iterator[Table]:
    """Tabulate the levels of a fit's factors, with intervals from one kind of covariance."""
    fit, model, factors = effects.fit, effects.fit.model, _factors(effects.fit)
    if (
        isinstance(model.family.distribution, Multinomial)
        or not factors
        or not effects.has_typical_row
    ):
        return
    parts, room = [], MOST_LEVELS
    for factor in factors:
        if room > 0:
            parts.append(_levels(results, effects, factor, room, kind))
            room -= len(factor.levels)
    table, ratio = pd.concat(parts), fit.ratio_of_levels
    with np.errstate(over="ignore"):
        found = table[["gap", "low", "high"]].to_numpy().T
        found = np.exp(found) if ratio else found

    names = zip(table["name"], table["base"], strict=True)
    columns = [
        Column("Level", [Cell(code(name), tags=["base"] * base) for name, base in names], "name"),
        number_column("Rows", table["rows"], "{:,.0f}".format),
    ]
    if "exposure" in table:
        decimals = int(np.clip(3 - np.log10(np.nanmax([*table["exposure"], 1e-9])), -1, 9)) + 1
        columns.append(number_column("Exposure", table["exposure"], lambda x: fixed(x, decimals)))
    show = _ratio if ratio else to_within((found[2] - found[1]) / 4)
    titles = [(ratio or "difference").capitalize(), *(() if fit.penalised else ("Lower", "Upper"))]
    shows = [show, *[_bound if ratio else show] * 2]
    columns += [number_column(*each) for each in zip(titles, found, shows, strict=False)]

    on_mean = ratio or (model.family.link.name == "identity" and model.scale is None)
    where = "" if on_mean else ", on the scale of the linear predictor"
    notes = [f"Each level is set against its factor's base{where}."]
    if not fit.penalised:
        notes.append("The interval is at 95%.")
    has_parts = model.family.is_joint and not model.likelihood.levels
    if has_parts or any(len(term.factors) > 1 for term in model.formula.terms):
        notes.append("The other variables are at their median or commonest level.")
    if np.isnan(found[0]).any():
        notes.append("A level without a value is undetermined, diverges, or rests on a single row.")
    if not fit.penalised and (np.isfinite(found[0]) & np.isnan(found[1]) & ~table["base"]).any():
        notes.append("Where there is no interval, the data give no standard error.")
    if len(table) < (count := sum(len(factor.levels) for factor in factors)):
        notes.append(f"The first {len(table)} of {count:,} are shown.")
    yield Table(columns, "Levels of the factors", " ".join(notes), sortable=False)


def _levels(
    results: Results, effects: Effects, factor: Factor, most: int, kind: str | None
) -> pd.DataFrame:
    """Return a factor's first levels, without what would give a person or a row away."""
    fit, codes = effects.fit, np.arange(len(factor.levels))[:most]
    recipe = fit.model.design.encoding.factors[factor.name]
    personal = is_personal(factor.codes, results.common_scale.sample)[codes]
    personal |= not withheld(results).groupings.isdisjoint(recipe.kinds)
    lone = lone_rows(results, fit.fitted.procedure).coefficients
    curve = effects.against_base(factor.name, codes, kind, lone)

    table = pd.DataFrame(effects.support(factor.codes, len(factor.levels))).iloc[codes].copy()
    table[["gap", "low", "high"]] = np.where(curve.uses, np.nan, curve.values[:, 0]).T
    table["base"] = codes == effects.base_of(factor.name)
    table.loc[table["base"], ["gap", "low", "high"]] = 0, np.nan, np.nan
    if "exposure" in table:
        table.loc[personal, "exposure"] = np.nan
    levels = (f"<level {j + 1}>" if personal[j] else factor.levels[j] for j in codes)
    return table.assign(name=[f"{recipe.expression.label}: {level}" for level in levels])


def _factors(fit: Estimate) -> list[Factor]:
    """Return the factors that move the mean, with any that would fill the table last."""
    kept = set()
    for block, at in fit.model.design.encoding.placed_blocks():
        if not fit.penalised or fit.beta[at].any():
            kept |= {part.factor for part in block.parts}
    family, distribution = fit.model.family, fit.model.family.distribution
    is_truncated = isinstance(distribution, Joint) and distribution.is_truncated
    if not (is_truncated or family.log_response or isinstance(distribution, HurdleLogNormal)):
        kept -= fit.factors_of("dispersion") - fit.factors_of("mean") - fit.factors_of("zero")
    factors = (factor for factor in fit.model.design.factors if factor.name in kept)
    return sorted(factors, key=lambda factor: len(factor.levels) > MOST_LEVELS // 2)


def _bound(value: float) -> str:
    return fixed(value, 3) if 0.01 <= value < 10 else significant(value, 3)


def _ratio(value: float) -> str:
    """Show a ratio to a thousandth of itself."""
    return significant(value, 4) if value < 0.5 or value >= 10 else fixed(value, 3)
