"""Response distributions, links and response scales: arrays in, arrays out."""

from selreport.families.auto import auto_families
from selreport.families.distribution import Distribution, Nuisance
from selreport.families.family import Family
from selreport.families.links import LINKS, Link
from selreport.families.parse import parse_family
from selreport.families.scale import Scale, log_scale

__all__ = [
    "LINKS",
    "Distribution",
    "Family",
    "Link",
    "Nuisance",
    "Scale",
    "auto_families",
    "log_scale",
    "parse_family",
]
