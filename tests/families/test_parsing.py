import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families as sm

from selreport.errors import ArgumentError
from selreport.families import parse_family


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        ("gaussian", "gaussian(identity)"),
        (" Gamma ", "gamma(log)"),
        ("poisson()", "poisson(log)"),
        ('binomial(link = "probit")', "binomial(probit)"),
        ("inverse.gaussian(1/mu^2)", "inverse_gaussian(inverse_squared)"),
        ("negative_binomial(sqrt, alpha=0.5)", "negbin(sqrt, alpha=0.5)"),
        ("tweedie(var.power=1.5)", "tweedie(log, power=1.5)"),
        ("log-normal", "lognormal(log)"),
        (sm.Poisson, "poisson(log)"),
        (sm.Gamma, "gamma(inverse)"),
        (sm.Binomial(sm.links.Probit()), "binomial(probit)"),
        (sm.Binomial(sm.links.Cauchy()), "binomial(cauchit)"),
        (sm.Poisson(sm.links.Power(0.5), check_link=False), "poisson(sqrt)"),
        (sm.NegativeBinomial(alpha=2), "negbin(log, alpha=2)"),
        (sm.Tweedie(var_power=1.3), "tweedie(log, power=1.3)"),
    ],
)
def test_spellings(spec, label):
    assert parse_family(spec).label == label


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("poison", "Did you mean 'poisson'"),
        ("binomial(probti)", "Did you mean 'probit'"),
        ("poisson(logit)", "logit link doesn't suit the poisson"),
        ("lognormal(identity)", "doesn't suit the lognormal"),
        ("poisson(log", "Can't read"),
        ("", "Can't read"),
        ("poisson(log, sqrt)", "link twice"),
        ("poisson(alpha=1)", "Unknown poisson argument 'alpha'"),
        ("negbin(theta=1)", "Use one of: link, alpha"),
        ("negbin(alpha=-1)", "positive and finite, not -1"),
        ("negbin(alpha=nan)", "positive and finite"),
        ("tweedie(power=high)", "must be a number, not 'high'"),
        ("tweedie(1.5)", "power=1.5"),
        ("tweedie(power=2)", "not 2.*'gamma'"),
        (sm.Tweedie(), "not 1.*'poisson'"),
        (sm.Binomial(sm.links.LogLog()), "LogLog"),
        (3, "Can't use 3"),
    ],
)
def test_bad_families(spec, message):
    with pytest.raises(ArgumentError, match=message):
        parse_family(spec)


@pytest.mark.parametrize(
    "text", ["binomial(cloglog)", "gamma(inverse)", "negbin(alpha=0.3)", "tweedie(power=1.2)"]
)
def test_statsmodels_round_trip(text):
    family = parse_family(text)
    shape = family.distribution.initial_shape
    theirs, y, mu = family.to_statsmodels(shape), np.array([1.0, 0.5]), np.array([0.3, 0.6])
    assert parse_family(theirs) == family
    assert_allclose(theirs.deviance(y, mu), family.deviance(y, theirs.link(mu), shape, None).sum())


def test_a_negative_binomial_at_its_boundary_is_a_statsmodels_poisson():
    assert type(parse_family("negbin").to_statsmodels(np.zeros((1, 1)))) is sm.Poisson


def test_variance_keys_and_free_parameters():
    def of(text):
        return parse_family(text).distribution

    assert of("poisson").variance_key == of("quasipoisson(sqrt)").variance_key
    assert of("negbin(alpha=1)").variance_key != of("negbin(alpha=2)").variance_key
    assert of("negbin").variance_key is None
    assert of("tweedie").free == ("dispersion", "shape")
    assert of("quasipoisson").free == of("negbin(alpha=1)").free == ()
    assert of("quasibinomial").pearson_scale and not of("negbin").pearson_scale


def test_text_needs_no_slow_import():
    code = (
        "import sys; from selreport.families import parse_family; parse_family('tweedie');"
        "sys.exit(bool({'statsmodels', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
