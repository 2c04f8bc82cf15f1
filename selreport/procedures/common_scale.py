"""The common scale: all candidates have the same rows, and one scale for the response."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selreport.arrays import Array, same
from selreport.data.columns import Column
from selreport.data.sample import Sample, build_sample
from selreport.errors import ArgumentError, DataError
from selreport.families import Family, auto_families
from selreport.families.auto import families_of_labels
from selreport.families.categorical import Categorical
from selreport.families.hurdle import Hurdle
from selreport.families.hurdle_beta import HurdleBeta
from selreport.families.likelihood import Likelihood
from selreport.families.ordinal import Ordinal
from selreport.families.predictive import Observations
from selreport.families.scale import Scale, log_scale
from selreport.families.support import (
    LARGEST_RESPONSE,
    LARGEST_WEIGHT,
    check_scale,
    fractional,
    step_of,
)
from selreport.findings import counted, listed
from selreport.formulas import Coder, Formula, Response
from selreport.formulas.values import alphabetical
from selreport.procedures.model import Model, design_for
from selreport.procedures.parts import with_parts

OWN_ARGUMENTS = ("offset", "exposure", "var_weights")  # which a candidate may have for itself


@dataclass(frozen=True, eq=False)
class Request:
    """A candidate, parsed but not yet on any rows.

    Attributes
    ----------
    formula : Formula
    families : tuple of Family or None
        None stands for "auto".
    own : mapping
        Those of `OWN_ARGUMENTS` that it has for itself.
    parts : mapping
        The formulas of its zero part and its dispersion.
    one_predictor : bool
        Whether "auto" must keep to families with one linear predictor.
    """

    formula: Formula
    families: tuple[Family, ...] | None
    own: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, Formula] = field(default_factory=dict)
    one_predictor: bool = False


class ResponseScale(NamedTuple):
    """What a description of the response needs; see `CommonScale`."""

    name: str
    event: str | None
    transformed: bool
    is_column: bool


@dataclass(frozen=True, eq=False)
class CommonScale:
    """What all candidates have in common.

    Attributes
    ----------
    sample : Sample
    response : str
        The column or expression on whose scale everything is scored.
    observed : ndarray
        Its values.
    event : str or None
        For a binary response, the level that counts as 1.
    transformed : bool
        Whether left sides differ, so that `response` is the column that they transform.
    by_interval : bool
        Whether continuous families are scored by the probability of rounding to the count.
    step : float
        The distance between the values to which they round.
    tail_at_zero, tail_at_one : bool
        Whether they score that response by a whole tail, as some family gives it a probability.
    mismatch : str or None
        Why the candidates' likelihoods can't be compared, if they can't.
    auto_note : str or None
        Which families `family="auto"` tried, and why.
    screened : tuple of str
        The names of the distributions that it weighed, whether or not it kept them.
    """

    sample: Sample
    response: str
    observed: Array
    event: str | None
    transformed: bool
    by_interval: bool = False
    step: float = 1.0
    tail_at_zero: bool = False
    tail_at_one: bool = False
    mismatch: str | None = None
    auto_note: str | None = None
    screened: tuple[str, ...] = ()

    @property
    def described(self) -> ResponseScale:
        """The response's scale, without any data."""
        is_column = self.response in self.sample.columns
        return ResponseScale(self.response, self.event, self.transformed, is_column)


def on_common_scale(
    requests: Sequence[Request],
    frame: pd.DataFrame,
    per_row: Mapping[str, Any],
    implausible: Callable[[list[list[Model]]], list[dict[str, str]]] = lambda x: [{} for _ in x],
) -> tuple[CommonScale, list[list[Model]]]:
    """Return the common scale, and each request's models on it, one for each family.

    `implausible` says which families that "auto" offers each request to leave out, and why.
    """
    formulas = [x for request in requests for x in (request.formula, *request.parts.values())]
    left_sides = list({formula.response.text: formula for formula in formulas}.values())
    _check_left_sides(left_sides)
    has_trials = left_sides[0].response.calls("cbind")
    sample = build_sample(
        frame,
        list(dict.fromkeys(name for formula in formulas for name in formula.variables)),
        extra={
            _own_key(key, i): value
            for i, request in enumerate(requests)
            for key, value in request.own.items()
        },
        responses=left_sides[0].response.variables[:1],
        drop=partial(_without_trials, left_sides[0]) if has_trials else None,
        **per_row,
    )
    coder = Coder(sample.columns, sample.counts)
    common = _common_scale(sample, coder, left_sides)

    built = [_models(common, coder, request, i) for i, request in enumerate(requests)]
    models = [group for group, _ in built]
    notes = []
    # Left sides may differ, and a path is offered fewer families than a formula.
    offers = [
        (reason, request.one_predictor)
        for (_, reason), request in zip(built, requests, strict=True)
    ]
    for reason, plain in sorted({offer for offer in offers if offer[0]}):
        own = [i for i, offer in enumerate(offers) if offer == (reason, plain)]
        dropped: dict[str, str] = {}
        for i, why in zip(own, implausible([models[i] for i in own]), strict=True):
            if kept := [x for x in models[i] if x.family.label not in why]:
                models[i], dropped = kept, dropped | why
        tried = dict.fromkeys(model.family.label for i in own for model in models[i])
        notes.append(_auto_note(reason, list(tried), dropped))
    screened = {x.family.distribution.name for group, reason in built if reason for x in group}
    common = replace(common, auto_note=" ".join(notes) or None, screened=tuple(sorted(screened)))

    flat = [model for group in models for model in group]
    common, importance = _common_likelihood(flat, common), _importance(flat, sample)
    if common.by_interval or common.tail_at_zero or common.tail_at_one or importance is not None:
        models = [[_scored_alike(model, common, importance) for model in group] for group in models]
    return common, models


def _models(
    common: CommonScale, coder: Coder, request: Request, position: int
) -> tuple[list[Model], str]:
    """Return a request's model for each family and, under "auto", what the response is."""
    response, families, reason = coder.response(request.formula), request.families, ""
    values, sources = _arguments(common.sample, request, position)
    if families is None and len(response.levels) > 2:
        families, reason = families_of_labels(response.ordered)
    elif families is None:
        families, reason = auto_families(
            response.values,
            values.get("var_weights") if response.trials is None else response.trials,
            response.labelled or response.trials is not None,
            "exposure" in values,
            common.transformed and response.transform is not None,
            request.one_predictor,
        )
    pairs = with_parts(request.formula, request.parts, families)
    return [_model(common, coder, x, values, sources, family) for x, family in pairs], reason


def _auto_note(reason: str, tried: Sequence[str], dropped: Mapping[str, str]) -> str:
    *others, last = tried
    names = f"{', '.join(others)} and {last} were" if others else f"{last} was"
    left_out = "".join(
        f" {family} was left out{' of some formulas' * (family in tried)}, as it {why}."
        for family, why in dropped.items()
        if why
    )
    return f"The response {reason}, so {names} tried.{left_out}"


def same_values(first: Array | float, second: Array | float) -> bool:
    """Say whether two per-row arguments differ by no more than a log and its inverse would do."""
    return np.allclose(first, second, rtol=1e-12, atol=0)


def total_offset(*offsets: Array | None, exposure: Array | None) -> Array | None:
    """Return the offsets plus the log of the exposure, or None if there are none."""
    parts = [offset for offset in offsets if offset is not None]
    if exposure is not None:
        parts.append(np.log(exposure))
    return np.sum(parts, axis=0) if parts else None


def _own_key(argument: str, position: int) -> str:
    return f"{argument} of candidate {position + 1}"


def _arguments(
    sample: Sample, request: Request, position: int
) -> tuple[dict[str, Array], dict[str, str | None]]:
    """Return the offset, exposure and weights that apply to a request, and their columns."""
    values, sources = {}, {}
    for argument in OWN_ARGUMENTS:
        shared, key = getattr(sample, argument), _own_key(argument, position)
        own = sample.extra.get(key)
        if own is not None and shared is not None and not same_values(own, shared):
            raise ArgumentError(
                f"{request.formula.text!r} has its own {argument}, which differs from the one "
                "given to compare(). Give it in one place."
            )
        if shared is not None:
            values[argument], sources[argument] = shared, sample.sources[argument]
        elif own is not None:
            if argument != "offset" and own.min() <= 0:
                raise DataError(
                    f"The {argument} of {request.formula.text!r} must be positive, but holds "
                    f"{own.min():g}. Drop such rows, or give {argument}= to compare(), which drops "
                    "zeros for all candidates."
                )
            values[argument], sources[argument] = own, sample.sources[key]
    return values, sources


def _without_trials(formula: Formula, columns: Mapping[str, Column]) -> dict[str, Array]:
    return {"no trials": np.asarray(Coder(columns).response(formula).trials) == 0}


def _check_left_sides(formulas: Sequence[Formula]) -> None:
    first = formulas[0].response
    for other in (formula.response for formula in formulas[1:]):
        if other.variables != first.variables or len(first.variables) > 1:
            raise ArgumentError(
                f"The candidates explain different responses, {first.label} and {other.label}, so "
                "their errors and likelihoods can't be compared. Give them one left side, or "
                "monotone transforms of one column."
            )


def _common_scale(sample: Sample, coder: Coder, left_sides: Sequence[Formula]) -> CommonScale:
    responses = [coder.response(formula) for formula in left_sides]
    first, left = responses[0], left_sides[0].response
    if all(np.array_equal(first.values, other.values) for other in responses[1:]):
        values = first.values
        binary = first.trials is None and ((values == 0) | (values == 1)).all()
        return CommonScale(
            sample, left.label, values, first.event or ("1" if binary else None), False
        )
    name = left.variables[0]
    for formula, response in zip(left_sides, responses, strict=True):
        if response.transform is None and (response.event or not formula.response.is_column):
            raise ArgumentError(
                f"{formula.response.label} is not a monotone transform of {name!r}, so it can't be "
                "compared with the other left sides. Give all candidates the same left side."
            )
    return CommonScale(sample, name, sample.columns[name].as_numbers(), None, True)


def _model(
    common: CommonScale,
    coder: Coder,
    formula: Formula,
    values: Mapping[str, Array],
    sources: dict[str, str | None],
    family: Family,
) -> Model:
    response, label = coder.response(formula), formula.response.label
    y, weights = response.values, _weights(response, values.get("var_weights"), family, label)
    scale = None
    if common.transformed and (transform := response.transform) is not None:
        scale = Scale.of(transform.text, transform, transform.slope, common.observed)
    if family.log_response:
        if scale is not None:
            raise ArgumentError(
                f"The log-normal takes the log of its response, so {formula.text!r} would be "
                f"transformed twice. Give it the left side {common.response}, or another family."
            )
        if y.min() <= 0:
            raise DataError(
                f"The log-normal needs a positive response, but {label!r} holds {y.min():g}. Use "
                "family='hurdle_lognormal' or 'tweedie' for amounts with zeros, or 'gaussian'."
            )
        y, scale = np.log(y), log_scale(label)
    if isinstance(family.distribution, Ordinal) and formula.response.kind == "column":
        _check_order(response, label)
    family = _with_levels(family, response, label, scale is not None)
    if isinstance(family.distribution, HurdleBeta):
        family = replace(family, distribution=family.distribution.of(y, label))
    check_scale(y, f"the response {label!r}", LARGEST_RESPONSE)
    check_scale(weights, "the weights", LARGEST_WEIGHT)
    check_scale(values.get("exposure"), "the exposure", LARGEST_WEIGHT)
    family.distribution.check(y, weights, label)
    if ("offset" in values or formula.offsets) and not family.distribution.takes_offset:
        raise ArgumentError(
            f"The {family.distribution.name} has a predictor for each level, and so no one place "
            "for an offset. Give its variable as an ordinary term."
        )
    if "exposure" in values and family.link.name != "log" and not family.log_response:
        raise ArgumentError(
            f"An exposure multiplies the mean, which needs a log link, but {formula.text!r} has "
            f"the family {family.label}. Use a log link, or give an offset on the link's scale."
        )
    design = design_for(coder, formula, family)
    offset = total_offset(design.offset, values.get("offset"), exposure=values.get("exposure"))
    rows = Observations(y, common.observed, weights, offset, None)
    likelihood, counts = Likelihood(family, scale), common.sample.counts
    return Model(formula, likelihood, design, rows, counts, coder, sources, values.get("exposure"))


def _with_levels(family: Family, response: Response, label: str, transformed: bool) -> Family:
    """Give a categorical family the response's levels, and refuse several labels to any other."""
    if isinstance(family.distribution, Categorical):
        if transformed:
            raise ArgumentError(f"Under {family.label}, give all candidates the same left side.")
        return replace(
            family, distribution=family.distribution.of(response.values, response.levels, label)
        )
    if len(levels := response.levels) > 2:
        raise DataError(
            f"The response {label} has {counted(len(levels), 'level')} in the rows used "
            f"({listed(map(repr, levels), 5):.200}), but {family.label} needs numbers or exactly "
            "two labels. Use family='ordinal' if the levels are in order and 'multinomial' if not, "
            f"or name the event, as in I({label:.80} == {levels[-1]!r:.40})."
        )
    return family


def _check_order(response: Response, label: str) -> None:
    """Refuse an order that is only the alphabet's, as for text read from a file."""
    levels = response.levels
    text = len(levels) > 2 and all(isinstance(level, str) for level in levels)
    if text and not response.ordered and levels == alphabetical(levels):
        raise DataError(
            f"The ordinal family needs the order of {label!r}, whose labels are only in "
            f"alphabetical order ({listed(map(repr, levels), 5):.200}). Give them from the lowest "
            f"up, as pd.Categorical(values, levels, ordered=True), or write ordered({label:.80}) "
            "if that order is right."
        )


def _weights(response: Response, given: Array | None, family: Family, label: str) -> Array | None:
    if given is not None and not family.distribution.takes_weights:
        varying = " where its dispersion has terms" * (family.distribution.name == "negbin")
        raise ArgumentError(
            f"var_weights can't be used with {family.label}{varying}. "
            "For rates, model the count and give exposure=; for rows that stand for several, use "
            "freq_weights; for precisions, give their log as a term of dispersion=."
        )
    if response.trials is None:
        return given
    if not family.distribution.has_trials:
        raise ArgumentError(
            f"{label} gives successes and failures, but the family is {family.label}. Use "
            "family='binomial', 'beta_binomial' or 'quasibinomial'."
        )
    if given is not None:
        raise ArgumentError(
            f"{label} already gives the trials, and so would var_weights. Leave var_weights out, "
            "or use freq_weights for rows that stand for several."
        )
    return response.trials


def _common_likelihood(models: Sequence[Model], common: CommonScale) -> CommonScale:
    """Say where densities must become probabilities, or else why nothing would do."""
    models = [model for model in models if not model.likelihood.is_quasi]
    kinds = {_gives(model): model for model in reversed(models)}
    discrete = [model for model in models if model.family.distribution.kind == "discrete"]
    weights = [1.0 if x.rows.weights is None else x.rows.weights for x in discrete]
    if not all(same_values(each, weights[0]) for each in weights):
        return replace(common, mismatch="their weights turn the response into different counts")
    if len(kinds) < 2:
        return common
    unweighted = not weights or np.all(weights[0] == 1)
    # A hurdle's amounts are rounded only beside counts. A Tweedie's tails are too dear to sum.
    mixed, observed = [model for model in models if _atoms(model)], common.observed
    roundable = all(isinstance(x.family.distribution, Hurdle) and discrete for x in mixed)
    # Rounding gives 0 the whole lower tail, so it can't serve a rating from -2 to 2.
    if roundable and unweighted and observed.min() >= 0 and not fractional(observed).any():
        # Categories waste no probability between a rating's values, so neither must their rivals.
        rated = any(model.likelihood.levels for model in discrete)
        return replace(common, by_interval=True, step=step_of(observed) if rated else 1.0)
    # A continuous family can match a point mass by a tail, if it is at an end of the responses.
    at_ends = all(
        atom == (observed.max() if atom else observed.min())
        and np.array_equal(x.rows.y == atom, observed == atom)
        for x in mixed
        for atom in _atoms(x)
    )
    if at_ends and not discrete:
        atoms = {atom for model in mixed for atom in _atoms(model)}
        return replace(common, tail_at_zero=0 in atoms, tail_at_one=1 in atoms)
    first, second, *_ = dict.fromkeys(map(_gives, models))
    mismatch = f"{kinds[first].family} gives {first} but {kinds[second].family} gives {second}"
    return replace(common, mismatch=mismatch)


def _atoms(model: Model) -> list[float]:
    """Return the responses among these rows that have a probability, where others have none."""
    return [atom for atom in model.family.distribution.atoms if atom in model.rows.y]


def _gives(model: Model) -> str:
    """Say what a model's likelihood gives on these rows."""
    if at := " and ".join("one" if atom else "zero" for atom in _atoms(model)):
        return f"a probability at {at} and densities elsewhere"
    return "probabilities" if model.family.distribution.kind == "discrete" else "densities"


def _importance(models: Sequence[Model], sample: Sample) -> Array | None:
    """Return the weights of losses on the mean: those that all candidates share, averaging 1."""
    weights = models[0].rows.weights
    if weights is None or not all(same(weights, model.rows.weights) for model in models):
        return None
    return weights / np.average(weights, weights=sample.counts)


def _scored_alike(model: Model, common: CommonScale, importance: Array | None) -> Model:
    """Give a model the rounding and the weights of losses that all the candidates settled on."""
    has_density = model.family.distribution.kind in ("continuous", "mixed")
    likelihood = replace(
        model.likelihood,
        by_interval=common.by_interval and has_density,
        step=common.step,
        tail_at_zero=common.tail_at_zero and has_density and 0 not in _atoms(model),
        tail_at_one=common.tail_at_one and has_density and 1 not in _atoms(model),
    )
    rows = replace(model.rows, importance=importance)
    return model.with_same_fit(likelihood=likelihood, rows=rows)
