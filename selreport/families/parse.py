"""Families from text and from statsmodels objects."""

import re
import warnings
from typing import Any

from selreport.errors import ArgumentError, unknown
from selreport.families.beta import Beta
from selreport.families.beta_binomial import BetaBinomial
from selreport.families.binomial import Binomial, QuasiBinomial
from selreport.families.counts import Negbin1, Negbin2
from selreport.families.dispersed import (
    DispersedGamma,
    DispersedGaussian,
    DispersedInverseGaussian,
    DispersedTweedie,
)
from selreport.families.distribution import Distribution
from selreport.families.family import Family
from selreport.families.gamma import Gamma
from selreport.families.gaussian import Gaussian
from selreport.families.hurdle import HurdleGamma, HurdleLogNormal, HurdleNegbin, HurdlePoisson
from selreport.families.hurdle_beta import HurdleBeta
from selreport.families.inverse_gaussian import InverseGaussian
from selreport.families.joint import Joint
from selreport.families.links import LINKS
from selreport.families.multinomial import Multinomial
from selreport.families.negbin import NegativeBinomial
from selreport.families.ordinal import Ordinal
from selreport.families.poisson import Poisson, QuasiPoisson
from selreport.families.student_t import StudentT
from selreport.families.truncated import TruncatedNegbin, TruncatedPoisson
from selreport.families.tweedie import Tweedie
from selreport.families.zero_inflated import ZeroInflatedNegbin, ZeroInflatedPoisson

DISTRIBUTIONS: dict[str, type[Distribution]] = {
    distribution.name: distribution
    for distribution in (
        Gaussian,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        InverseGaussian,
        Tweedie,
        QuasiPoisson,
        QuasiBinomial,
        Negbin1,
        ZeroInflatedPoisson,
        ZeroInflatedNegbin,
        HurdlePoisson,
        HurdleNegbin,
        HurdleGamma,
        HurdleLogNormal,
        TruncatedPoisson,
        TruncatedNegbin,
        Beta,
        HurdleBeta,
        BetaBinomial,
        StudentT,
        Ordinal,
        Multinomial,
    )
}
# The families that each becomes at the end of a parameter's range, and that parameter's part.
LIMITS = {
    "negbin": {"poisson": "dispersion"},
    "negbin1": {"poisson": "dispersion"},
    "zi_poisson": {"poisson": "zero"},
    "zi_negbin": {"negbin": "zero", "zi_poisson": "dispersion"},
    "hurdle_negbin": {"hurdle_poisson": "dispersion"},
    "truncated_negbin": {"truncated_poisson": "dispersion"},
    "beta_binomial": {"binomial": "dispersion"},
    "student_t": {"gaussian": "df"},
}
# What a plain family becomes when its dispersion has terms.
_DISPERSED: dict[str, type[Joint]] = {
    each.name: each
    for each in (
        Negbin2,
        DispersedGaussian,
        DispersedGamma,
        DispersedInverseGaussian,
        DispersedTweedie,
    )
}


def _fold(name: str) -> str:
    return re.sub(r"[\s._-]", "", name).casefold()


_NAMES = [*DISTRIBUTIONS, "lognormal"]
_FAMILY_SPELLINGS = {_fold(name): name for name in _NAMES} | {
    "normal": "gaussian",
    "negativebinomial": "negbin",
    "nb": "negbin",
    "tw": "tweedie",
    "nbinom1": "negbin1",
    "nbinom2": "negbin",
    "truncatednbinom2": "truncated_negbin",
    "betafamily": "beta",
    "t": "student_t",
    "tfamily": "student_t",
}
_LINK_SPELLINGS = {
    _fold(spelling): name
    for name, link in LINKS.items()
    for spelling in (name, link.statsmodels_name)
} | {"1/mu^2": "inverse_squared", "1/mu": "inverse"}
_KEY_SPELLINGS = {"varpower": "power", "p": "power"}
_POWER_LINKS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "inverse_squared"}


def parse_family(spec: object) -> Family:
    """Return the family that `spec` describes.

    Parameters
    ----------
    spec : str, Family, or a statsmodels family or its class
        Text is `name`, `name(link)`, `name(link, key=value)` or `name(key=value)`. A
        statsmodels family keeps its link, and its alpha or power is fixed.

    Raises
    ------
    ArgumentError
        If the name, the link or a parameter is unknown or doesn't suit.
    """
    if isinstance(spec, Family):
        return spec
    return _from_text(spec) if isinstance(spec, str) else _from_statsmodels(spec)


def with_dispersion(family: Family) -> Family | None:
    """Return the family with a predictor for its dispersion, or None if it has no dispersion."""
    distribution, link = family.distribution, family.link
    if isinstance(distribution, Joint):
        return family if distribution.has("dispersion") else None
    if (joint := _DISPERSED.get(distribution.name)) is None:
        return None
    shape = [] if distribution.fixed_shape is None else [distribution.fixed_shape]
    # No joint solver keeps to an edge. Under 1 / mu^2 the likelihood falls steeply into it.
    on_edge = family.reaches_edge and link.name != "inverse_squared"
    if on_edge or link.name not in joint.links or len(shape) != (joint.shape_name is not None):
        example = "tweedie(power=1.5)" if joint.shape_name else f"{joint.name}(log)"
        raise ArgumentError(
            f"The dispersion of {family.label} can't be given terms. Use family={example!r}."
        )
    return Family(joint(link, *shape), link, family.log_response)


def _from_text(text: str) -> Family:
    match = re.fullmatch(r"([^()]+)(?:\(([^()]*)\))?", text.strip())
    if not match:
        raise ArgumentError(
            f"Can't read the family {text!r}. Write a name, with any link and parameter in "
            "brackets: 'poisson', 'binomial(probit)' or 'tweedie(log, power=1.5)'."
        )
    name = _FAMILY_SPELLINGS.get(_fold(match[1]))
    if name is None:
        raise unknown("family", match[1].strip(), _NAMES)
    options: dict[str, Any] = {}
    for argument in filter(str.strip, (match[2] or "").split(",")):
        key, _, value = argument.rpartition("=")
        key = _KEY_SPELLINGS.get(_fold(key), _fold(key)) or "link"
        if key == "link" and re.fullmatch(r"[\d.]+", value.strip()):
            raise ArgumentError(
                f"The family {text!r} has a number with no name. Write it as in "
                "'tweedie(power=1.5)' or 'negbin(alpha=0.5)'."
            )
        if key in options:
            raise ArgumentError(
                f"The family {text!r} gives its {key} twice. Give it once, and write "
                "parameters as key=value."
            )
        options[key] = value.strip().strip("'\"")
    return _build(name, options.pop("link", None), options)


def _build(name: str, link: str | None, options: dict[str, Any]) -> Family:
    lognormal = name == "lognormal"
    distribution = Gaussian if lognormal else DISTRIBUTIONS[name]
    for key, value in options.items():
        if key != distribution.shape_name:
            raise unknown(f"{name} argument", key, filter(None, ["link", distribution.shape_name]))
        try:
            options[key] = float(value)
        except ValueError:
            raise ArgumentError(
                f"The {name} family's {key} must be a number, not {value!r}. "
                "Leave it out to estimate it."
            ) from None
    suitable = ("log",) if lognormal else distribution.links
    chosen = suitable[0] if link is None else _LINK_SPELLINGS.get(_fold(link))
    if chosen is None:
        raise unknown(f"{name} link", link, suitable)
    if chosen not in suitable:
        raise ArgumentError(
            f"The {chosen} link doesn't suit the {name} family. Use one of: {', '.join(suitable)}."
        )
    if issubclass(distribution, Joint):
        return Family(distribution(LINKS[chosen]), LINKS[chosen])
    return Family(distribution(**options), LINKS["identity" if lognormal else chosen], lognormal)


def _from_statsmodels(spec: Any) -> Family:
    from statsmodels.genmod import families

    # Exact types: a subclass may be another distribution, as Probit is a subclass of Logit.
    kind = spec if isinstance(spec, type) else type(spec)
    matches = [
        d
        for d in DISTRIBUTIONS.values()
        if d.statsmodels_name and kind is getattr(families, d.statsmodels_name)
    ]
    if not matches:
        raise ArgumentError(
            f"Can't use {spec!r} as a family. Give one of statsmodels' own families, or text "
            f"such as 'binomial(probit)' that names one of: {', '.join(_NAMES)}."
        )
    distribution = matches[0]
    if spec is kind:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # statsmodels warns of its own defaults
            spec = kind()
    options = {}
    if distribution.shape_name and distribution.statsmodels_shape:
        options[distribution.shape_name] = getattr(spec, distribution.statsmodels_shape)
    link = type(spec.link).__name__
    if link == "Power":
        link = _POWER_LINKS.get(spec.link.power, f"Power({spec.link.power})")
    return _build(distribution.name, link, options)
