"""The whole of a saved model's file: its fields, from a fit and back to a predictor."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from selreport.families.categorical import Categorical
from selreport.families.distribution import Distribution
from selreport.families.hurdle_beta import ENDS, HurdleBeta
from selreport.families.inverses import Affine, Curve, Exponential, Quadratic, Tabulated
from selreport.families.likelihood import Likelihood
from selreport.families.parse import parse_family, with_dispersion
from selreport.families.scale import Scale, log_scale
from selreport.formulas.design import Encoding
from selreport.formulas.penalties import Penalty
from selreport.formulas.response import Transform
from selreport.procedures.aliases import Aliases
from selreport.procedures.common_scale import OWN_ARGUMENTS
from selreport.procedures.equation import Columns, Equation, RandomEffect
from selreport.procedures.posterior import KIND
from selreport.procedures.unknown_rows import Averages
from selreport.record.build import versions
from selreport.record.checks import require
from selreport.record.saved.covariance import COVARIANCE, covariance_of, mask, shaped
from selreport.record.saved.fields import (
    FINITE,
    FLAG,
    LABELS,
    NUMBER,
    POSITIONS,
    TEXT,
    VECTOR,
    group,
    named,
    optional,
    several,
    variants,
    whole,
)
from selreport.record.saved.terms import (
    PART,
    VARIABLE,
    RecipeReader,
    block_from,
    part_of,
    variable_of,
)
from selreport.results.fit import Fit
from selreport.results.predictor import Predictor

FORMAT = 1


@dataclass(frozen=True)
class _Range:
    """Stands for an inverse that is found numerically, from a table that covers these responses."""

    least: float
    greatest: float


_INVERSE = variants(
    {
        "linear": (Affine, dict.fromkeys(["factor", "shift"], FINITE)),
        "exponential": (Exponential, dict.fromkeys(["origin", "factor", "rate", "shift"], FINITE)),
        "quadratic": (Quadratic, dict.fromkeys(["origin", "factor", "vertex", "side"], FINITE)),
        "numerical": (_Range, dict.fromkeys(["least", "greatest"], FINITE)),
    }
)
_LEFT_SIDE = group(variable=VARIABLE, increasing=FLAG, low=NUMBER, high=NUMBER, inverse=_INVERSE)
MODEL = group(
    {"shift": None, "aliased_in_parts": []},
    model=TEXT,
    format=whole(1, FORMAT),
    versions=named(TEXT),
    name=TEXT,
    formula=TEXT,
    n=whole(1),
    penalty_path=FLAG,
    response=group(name=TEXT, event=optional(TEXT), transform=optional(_LEFT_SIDE)),
    family=group(name=TEXT, shape=NUMBER, dispersion=NUMBER, levels=LABELS, values=VECTOR),
    arguments=named(optional(TEXT)),
    variables=several(VARIABLE),
    shares=several(optional(VECTOR)),
    offsets=several(VARIABLE),
    terms=several(group(parts=several(PART), names=optional(several(TEXT)), coefficients=VECTOR)),
    predictors=several(group(name=TEXT, columns=POSITIONS, constant=FLAG)),
    random_effects=several(
        group(
            {"mean": 0.0, "seen": None},
            groups=whole(0),
            slope=optional(whole(0)),
            mean=FINITE,
            variance=FINITE,
            seen=optional(VECTOR),
        )
    ),
    shift=optional(VECTOR),
    aliased=several(group(column=whole(0), relation=VECTOR, slack=FINITE, reach=POSITIONS)),
    aliased_in_parts=several(group(column=whole(0), relation=VECTOR, slack=FINITE)),
    means=optional(VECTOR),
    covariance=optional(COVARIANCE),
)


def fields_of(fit: Fit, kind: str | None) -> dict[str, Any]:
    """Return the fields of a fit's file, with a `kind` of covariance."""
    estimate, predictor = fit._estimate, fit._estimate.predictor
    encoding, equation = predictor.encoding, predictor.equation
    aliases, averages = predictor.aliases(), predictor.averages()
    distribution = equation.likelihood.family.distribution
    position = {key: j for j, key in enumerate(encoding.factors)}
    terms = [
        {
            "parts": [part_of(x, position, encoding.factors[x.factor]) for x in block.parts],
            "names": block.names if at.stop <= len(estimate.names) else None,
            "coefficients": predictor.beta[at],
        }
        for block, at in encoding.placed_blocks()
    ]
    columns = np.arange(len(predictor.beta))
    return {
        "model": "selreport",
        "format": FORMAT,
        "versions": versions(),
        "name": fit.name,
        "formula": fit.formula,
        "n": fit.nobs,
        "penalty_path": predictor.penalised,
        "response": {
            "name": predictor.response,
            "event": fit.event,
            "transform": _left_side_of(equation.likelihood),
        },
        "family": {
            "name": equation.likelihood.family.label,
            "shape": equation.shape.item(),
            "dispersion": equation.dispersion().item(),
            "levels": equation.likelihood.levels,
            "values": _values_of(distribution),
        },
        "arguments": predictor.sources,
        "variables": [variable_of(recipe) for recipe in encoding.factors.values()],
        "shares": [averages.shares.get(key) for key in encoding.factors],
        "offsets": [variable_of(recipe) for recipe in encoding.offsets],
        "terms": terms,
        "predictors": [
            {"name": part.name, "columns": columns[at], "constant": constant}
            for part, (at, constant) in zip(distribution.parts, equation.predictors, strict=True)
        ],
        "random_effects": [
            {
                "groups": position[key],
                "slope": slope and position[slope],
                "mean": mean,
                "variance": variance.item(),
                "seen": seen()[0],
            }
            for key, slope, variance, seen, mean in equation.random
        ],
        "shift": None if (shift := equation.shift()) is None else shift[0],
        "aliased": [
            each | {"reach": np.flatnonzero(reach)}
            for each, reach in zip(_relations(aliases, encoding), averages.reach, strict=True)
        ],
        "aliased_in_parts": _relations(aliases.of_parts, encoding) if aliases.of_parts else [],
        "means": averages.means if aliases.names else None,
        "covariance": None
        if predictor.penalised
        else covariance_of(estimate.covariance(kind), _kind(fit, kind)),
    }


def _kind(fit: Fit, kind: str | None) -> str:
    if kind == "nonrobust" and fit._estimate.model.formula.penalised:
        return KIND
    return kind or fit.cov_type


def _left_side_of(likelihood: Likelihood) -> dict[str, Any] | None:
    if (scale := likelihood.scale) is None or likelihood.family.log_response:
        return None
    curve, back = scale.curve, scale.back
    assert isinstance(curve.g, Transform)
    return {
        "variable": variable_of(curve.g.recipe),
        "increasing": curve.increasing,
        "low": curve.low,
        "high": curve.high,
        "inverse": _Range(back.least, back.greatest) if isinstance(back, Tabulated) else back,
    }


def predictor_from(saved: Mapping[str, Any], reader: RecipeReader) -> Predictor:
    """Return the predictor that some fields describe, or raise `Malformed` if they disagree."""
    encoding = _encoding(saved, reader)
    beta = np.concatenate([[], *(term["coefficients"] for term in saved["terms"])])
    aliases, averages = _unknown_rows(saved, encoding)
    require(saved["arguments"].keys() <= {*OWN_ARGUMENTS}, "it has an unknown per-row argument")
    return Predictor(
        name=saved["name"],
        formula=saved["formula"],
        response=saved["response"]["name"],
        penalised=saved["penalty_path"],
        encoding=encoding,
        sources=saved["arguments"],
        equation=_equation(saved, _likelihood(saved, reader), encoding),
        beta=beta,
        aliases=lambda: aliases,
        averages=lambda: averages,
    )


def _encoding(saved: Mapping[str, Any], reader: RecipeReader) -> Encoding:
    recipes, terms = [*map(reader.recipe, saved["variables"])], saved["terms"]
    shrunk = [term["names"] is None for term in terms]
    require(shrunk == sorted(shrunk), "the terms without names must come last")
    blocks = []
    for term in terms:
        size = len(term["coefficients"])
        own = ("",) * size if term["names"] is None else term["names"]
        require(len(own) == size, "a term has not as many names as coefficients")
        blocks.append(block_from(term["parts"], own, recipes))
    names = tuple(name for block in blocks for name in block.names)
    columns = np.arange(sum(len(term["names"] or ()) for term in terms), len(names))
    return Encoding(
        names=names,
        term_of=np.full(len(names), -1),
        blocks=tuple(blocks),
        factors={str(j): recipe for j, recipe in enumerate(recipes)},
        offsets=tuple(map(reader.recipe, saved["offsets"])),
        left=cast(Any, None),  # a prediction reads no response
        no_rows=cast(Any, None),
        penalties=(Penalty("", columns, "", None, None, False),) if len(columns) else (),
    )


def _values_of(distribution: Distribution) -> tuple[float, ...]:
    """Return the responses that a family's predictors depend on: its levels', or its hurdles'."""
    if isinstance(distribution, HurdleBeta):
        return distribution.ends
    return distribution.values if isinstance(distribution, Categorical) else ()


def _likelihood(saved: Mapping[str, Any], reader: RecipeReader) -> Likelihood:
    given, left = saved["family"], saved["response"]["transform"]
    family = parse_family(given["name"])
    if saved["predictors"]:
        family = with_dispersion(family) or family
    levels, values = given["levels"], tuple(given["values"].tolist())
    if isinstance(family.distribution, Categorical):
        require(len(levels) == len(values) > 1, "the response needs a value for each of its levels")
        family = replace(
            family, distribution=replace(family.distribution, levels=levels, values=values)
        )
    if isinstance(family.distribution, HurdleBeta):
        require(values in ENDS, "the hurdles of a proportion must be at 0, at 1 or at both")
        family = replace(family, distribution=replace(family.distribution, ends=values))
    if family.log_response:
        return Likelihood(family, log_scale(saved["response"]["name"]))
    if left is None:
        return Likelihood(family)
    transform, back = Transform(reader.recipe(left["variable"])), left["inverse"]
    curve = Curve(transform, transform.slope, left["increasing"], left["low"], left["high"])
    back = Tabulated(curve, back.least, back.greatest) if isinstance(back, _Range) else back
    return Likelihood(family, Scale(left["variable"]["label"], curve, back))


def _equation(saved: Mapping[str, Any], likelihood: Likelihood, encoding: Encoding) -> Equation:
    parts, predictors = likelihood.family.distribution.parts, saved["predictors"]
    require(len(parts) == len(predictors), f"{likelihood.family.label} has other predictors")
    tiled = sorted(j for x in predictors for j in x["columns"]) == [*range(len(encoding.names))]
    require(tiled or not parts, "the predictors must share out the columns")
    random = []
    for each in saved["random_effects"]:
        key, slope = str(each["groups"]), None if each["slope"] is None else str(each["slope"])
        known = key in encoding.factors and encoding.factors[key].grouping
        require(known and slope in (None, *encoding.factors), "a random effect has no variable")
        require(each["variance"] >= 0, "a random effect's variance is negative")
        levels = encoding.factors[key].levels
        assert levels is not None
        seen = np.zeros(len(levels.levels)) if each["seen"] is None else each["seen"]
        seen = shaped(seen, (len(levels.levels),), "a random effect's variances")[None]
        variance = np.full((1, 1), each["variance"])
        random.append(RandomEffect(key, slope, variance, seen.view, each["mean"]))
    if (shift := saved["shift"]) is not None:
        shift = shaped(shift, (len(encoding.names),), "the shift")[None]
    return Equation(
        likelihood,
        np.full((1, 1), saved["family"]["shape"]),
        partial(np.full, (1, 1), saved["family"]["dispersion"]),
        tuple(Columns(np.array(x["columns"], np.intp), x["constant"]) for x in predictors),
        tuple(random),
        shift=lambda: shift,
    )


def _unknown_rows(saved: Mapping[str, Any], encoding: Encoding) -> tuple[Aliases, Averages]:
    aliased, p, shares = saved["aliased"], len(encoding.names), {}
    require(len(saved["shares"]) == len(encoding.factors), "each variable needs its shares")
    for (key, recipe), own in zip(encoding.factors.items(), saved["shares"], strict=True):
        if recipe.levels is not None and not recipe.grouping:
            own = np.empty(0) if own is None else own
            shares[key] = shaped(own, (len(recipe.levels.levels),), "a factor's shares")
    aliases = _aliases(saved, "aliased", encoding)
    if saved["aliased_in_parts"]:
        aliases = replace(aliases, of_parts=_aliases(saved, "aliased_in_parts", encoding))
    means = np.zeros(p) if saved["means"] is None else shaped(saved["means"], (p,), "the means")
    reach = np.array([mask(x["reach"], p) for x in aliased], bool).reshape(len(aliased), p)
    return aliases, Averages(shares, means, reach)


def _relations(aliases: Aliases, encoding: Encoding) -> list[dict[str, Any]]:
    return [
        {"column": encoding.names.index(name), "relation": relation, "slack": slack}
        for name, relation, slack in zip(
            aliases.names, aliases.relations.T, aliases.slack, strict=True
        )
    ]


def _aliases(saved: Mapping[str, Any], key: str, encoding: Encoding) -> Aliases:
    aliased, free = saved[key], encoding.unpenalised_width
    mask(tuple(x["column"] for x in aliased), free)  # refuses a column that is not there
    relations = [shaped(x["relation"], (free,), "a relation") for x in aliased]
    return Aliases(
        saved["formula"],
        [encoding.names[x["column"]] for x in aliased],
        np.ascontiguousarray(np.reshape(relations, (len(aliased), free)).T),
        np.array([x["slack"] for x in aliased]),
    )
