"""Data from each family that has several predictors, drawn with NumPy alone."""

import numpy as np
import pandas as pd
from scipy.special import expit

JOINT = [
    *("zi_poisson", "zi_negbin", "hurdle_poisson", "hurdle_negbin", "hurdle_gamma"),
    *("hurdle_lognormal", "truncated_poisson", "truncated_negbin", "negbin1", "beta"),
    *("hurdle_beta", "beta_binomial", "student_t", "ordinal", "multinomial"),
]
LEVELS = ["low", "fair", "good", "top"]


def left_side(family):
    return "cbind(y, 12 - y)" if family == "beta_binomial" else "y"


def joint_data(family, n=300, seed=0):
    """Return y, which depends on x and z, and a useless factor g."""
    rng = np.random.RandomState(seed)
    x, z = rng.normal(size=(2, n))
    data = pd.DataFrame({"x": x, "z": z, "g": rng.choice(list("abc"), n)})
    return data.assign(y=_response(family, rng, 0.5 * x - 0.3 * z, rng.rand(n) < expit(z - 0.7)))


def _response(family, rng, eta, zero):
    n, mu, p = len(eta), np.exp(1.2 + eta), expit(eta)
    kind, _, base = family.partition("_")
    if family == "hurdle_beta":
        return np.where(rng.rand(n) < expit(eta - 1), 1, rng.beta(4 * p, 4 * (1 - p))) * ~zero
    if kind in ("zi", "hurdle", "truncated"):
        draw = {
            "poisson": lambda: rng.poisson(mu),
            "negbin": lambda: rng.poisson(rng.gamma(2, mu / 2)),
            "gamma": lambda: rng.gamma(2, mu / 2),
            "lognormal": lambda: mu * rng.lognormal(0, 0.7, n),
        }[base]
        y = draw()
        while kind != "zi" and not y.all():
            y = np.where(y == 0, draw(), y)
        return y if kind == "truncated" else y * ~zero
    if family == "ordinal":
        codes = np.searchsorted([-1, 0.2, 1.5], 2 * eta + rng.logistic(size=n))
        return pd.Categorical.from_codes(codes, LEVELS, ordered=True)
    if family == "multinomial":
        utility = np.outer([0, 2, -1], eta) + rng.gumbel(size=(3, n))
        return np.array(["bus", "car", "train"])[utility.argmax(axis=0)]
    return {
        "negbin1": lambda: rng.poisson(rng.gamma(mu / 2, 2)),
        "beta": lambda: rng.beta(8 * p, 8 * (1 - p)),
        "beta_binomial": lambda: rng.binomial(12, rng.beta(4 * p, 4 * (1 - p))),
        "student_t": lambda: 3 * eta + rng.standard_t(3, n),
    }[family]()
