"""The remedies that findings offer. Each is empty for a model that can't follow it."""

from collections.abc import Iterable

from selreport.errors import SelreportError
from selreport.families.categorical import Categorical
from selreport.families.family import Family
from selreport.families.joint import Joint
from selreport.families.parse import parse_family, with_dispersion
from selreport.procedures.glm import can_slice
from selreport.procedures.model import Model
from selreport.procedures.regression import Regression


def either(*remedies: str) -> str:
    """Join the remedies that are not empty into a sentence, with a space before it."""
    *first, last = list(filter(None, remedies)) or [""]
    text = ", or ".join(filter(None, [", ".join(first), last]))
    return text and f" {text[0].upper()}{text[1:]}."


def fewer_terms(model: Model) -> str:
    """Offer to drop terms, if some part has any."""
    return "use fewer terms" * bool(model.design.encoding.factors)


def merged_levels(model: Model) -> str:
    """Offer to merge levels, if there is a factor or the response has levels."""
    return "merge sparse levels" * bool(model.design.factors or model.likelihood.levels)


def default_link(model: Model) -> str:
    """Offer the default link, if this is another. An exposure needs the log."""
    default = model.family.distribution.links[0]
    is_open = model.family.link.name != default and model.exposure is None
    return f"try the default link, {default}" * is_open


def ridge(model: Model) -> str:
    """Offer a path, which takes one linear predictor and no smooth or random effect."""
    formula = model.formula
    is_open = formula.terms and not (model.family.is_joint or formula.penalised)
    return "use sr.ridge" * bool(is_open)


def other_families(model: Model, names: Iterable[str]) -> str:
    """Offer those of some families that can take the model's data and parts."""
    usable = " or ".join(repr(name) for name in names if name == "auto" or _takes(model, name))
    return usable and f"try family={usable}"


def takes_joint(procedure: Regression) -> bool:
    """Say whether this kind of candidate can have a family with several linear predictors."""
    formula = procedure.model.formula
    if procedure.searches:
        return can_slice(formula) and not formula.penalised
    return not procedure.penalised


def takes_dispersion(family: Family) -> bool:
    """Say whether a family's dispersion can be given terms."""
    try:
        return with_dispersion(family) is not None
    except SelreportError:
        return False


def _takes(model: Model, name: str) -> bool:
    family, rows = parse_family(name), model.rows
    distribution = family.distribution
    try:
        if not isinstance(distribution, Categorical):  # which takes its levels from the response
            distribution.check(rows.y if model.scale is None else rows.observed, rows.weights, "")
    except SelreportError:
        return False
    has_zero = isinstance(distribution, Joint) and distribution.has("zero")
    are_trials = "var_weights" not in model.sources
    return all(
        [
            rows.weights is None
            or (distribution.has_trials if are_trials else distribution.takes_weights),
            model.exposure is None or family.link.name == "log" or family.log_response,
            getattr(model.formula, "zero", None) is None or has_zero,
            getattr(model.formula, "dispersion", None) is None or takes_dispersion(family),
        ]
    )
