"""A model for each family and each kind of term, with rows to fit and rows to predict."""

import datetime

import numpy as np
import pandas as pd

import selreport as sr
from selreport.families.parse import DISTRIBUTIONS


def hinge(x, at):
    return np.maximum(x - at, 0)


NAMESPACE = {"hinge": hinge, "knee": 0.25, "cuts": [-np.inf, 0, 1, np.inf]}


def table(n, seed, spread=1.0):
    random = np.random.RandomState(seed)
    x, z = spread * random.normal(size=(2, n))
    site, g = random.randint(8, size=n), random.choice(["a", "b", "c"], n)
    eta = 0.6 * np.sin(1.5 * x) + 0.2 * z + 0.3 * (g == "b") + 0.3 * np.cos(site)
    mean, present = np.exp(1 + eta), random.rand(n) < 0.75
    counts = random.poisson(mean * random.gamma(2, 0.5, n))
    share = 1 / (1 + np.exp(-eta))
    wins = random.binomial(9, random.beta(3 * share, 3 - 3 * share))
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.randint(3, size=n), "D")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "year": random.randint(1990, 2025, n),
            "hour": random.uniform(0, 24, n),
            "g": g,
            "h": random.choice(["u", "v"], n),
            "rank": pd.Categorical.from_codes(random.randint(3, size=n), ["lo", "mid", "hi"], True),
            "flag": random.rand(n) < 0.5,
            "code": random.choice([2, 3, 2**60 + 1], n),
            "site": [f"site {j}" for j in site],
            "pair": np.arange(n) // 2,
            "day": day,
            "e": random.uniform(0.5, 2, n),
            "real": 2 * eta + 0.5 * random.standard_t(4, n),
            "amount": mean * random.gamma(8, 1 / 8, n),
            "claim": mean * random.gamma(4, 1 / 4, n) * present,
            "count": counts * present,
            "positive": counts + 1,
            "share": random.beta(8 * share, 8 - 8 * share),
            "event": np.where(random.rand(n) < share, "yes", "no"),
            "wins": wins,
            "grade": pd.Categorical.from_codes(np.digitize(wins, [4, 7]), ["C", "B", "A"], True),
        }
    )


def completed(frame):
    """Add columns of types that JSON lacks, and restore those that it loses."""
    day = pd.to_datetime(frame["day"])
    return frame.assign(
        day=day,
        date=day.dt.date,
        zoned=day.dt.tz_localize("UTC"),
        wait=day - pd.Timestamp("2023-12-30"),
        month=(day + 30 * (day - pd.Timestamp("2024-01-01"))).dt.to_period("M"),
        clock=[datetime.time(8 * int(hour // 8)) for hour in frame["hour"]],
        band=pd.cut(frame["hour"], [-np.inf, 9.5, 17, np.inf]),
        twice=frame.get("twice", 2 * frame["x"]),
    )


DATA, NEW = completed(table(200, 0)), completed(table(12, 1, spread=1.6))
NEW.loc[3, "x"], NEW.loc[4, "g"], NEW.loc[5, "site"], NEW.loc[6, "twice"] = np.nan, "d", "new", 9

# A family that is not listed is fitted to counts.
_RESPONSES = {
    "real": ["gaussian", "student_t"],
    "amount": ["gamma", "inverse_gaussian", "lognormal"],
    "claim": ["tweedie", "hurdle_gamma", "hurdle_lognormal"],
    "positive": ["truncated_poisson", "truncated_negbin"],
    "share": ["beta"],
    "I(wins / 9)": ["hurdle_beta"],
    "event": ["binomial"],
    "cbind(wins, 9 - wins)": ["quasibinomial", "beta_binomial"],
    "grade": ["ordinal", "multinomial"],
}
_TERMS = {
    "intercept": "1",
    "nothing": "0 + offset(z)",
    "interactions": "x * g + g:h + flag + x:z",
    "contrasts": "C(g, Sum) + C(rank, Poly) + C(h, [[-1], [2]]) + relevel(factor(code), 2)",
    "labels": "factor(g, c('c', 'b', 'a'), c('P', 'P', 'Q')) + interaction(h, flag, sep = '_')",
    "ordered": "as.numeric(rank) + I(rank >= 'mid') + as.integer(hour)",
    "arithmetic": "I(x^2 - mean(z) / 2) + log(e, 2) + I(-z) + ifelse(g %in% c('a'), 1, pmax(z, 0))",
    "scaled": "scale(x) + center(z) + standardize(hour)",
    "polynomials": "poly(x, 3) + poly(year, 2, raw = TRUE) + poly(z, e, degree = 2)[, 1:4]",
    "splines": "bs(x, df = 5) + ns(z, 3) + rcs(year, 4)",
    "patsy_splines": "cr(x, df = 4, constraints = 'center') + cc(hour, df = 4) + 0",
    "cut": "cut(x, cuts) + cut(z, c(-9, 0, 9), labels = FALSE)"
    " + cut(hour, quantile(hour), include.lowest = TRUE)",
    "times": "as.numeric(day) + as.integer(wait):x + as.numeric(clock)",
    "typed_levels": "factor(day) + factor(date):x + factor(zoned):z + factor(wait):e + band"
    " + factor(month):hour + factor(clock)",
    "own_function": "hinge(x, knee) + hinge(z, at = 0)",
    "aliased": "x + twice + g * I(g == 'a')",
    "thin_plate": "s(x, k = 5) + g",
    "smooths": "s(x, bs = 'cr', k = 5, by = h) + s(hour, bs = 'cc', k = 5)"
    " + s(z, by = e, bs = 'cr', k = 4)",
    "random_effects": "x + (1 | site/h) + (0 + z | site)",
}


def _case(formula, family, *others, **options):
    return [formula, *others], {"family": family, **options}


def _response(family):
    return next((left for left, names in _RESPONSES.items() if family in names), "count")


CASES = {
    **{name: _case(f"{_response(name)} ~ x + g", name) for name in [*DISTRIBUTIONS, "lognormal"]},
    **{name: _case(f"amount ~ {terms}", "gamma") for name, terms in _TERMS.items()},
    **{
        f"dispersion_{name.partition('(')[0]}": _case(f"{left} ~ x + g | z", name)
        for name, left in {
            "gaussian": "real",
            "gamma": "amount",
            "inverse_gaussian": "amount",
            "lognormal": "amount",
            "tweedie(power=1.5)": "claim",
            "negbin": "count",
        }.items()
    },
    "hurdle_at_zero": _case(
        "I(share * (claim > 0)) ~ x | z", "hurdle_beta(probit)", var_weights="e"
    ),
    "hurdle_at_one": _case("pmin(1.3 * share, 1) ~ x", "hurdle_beta"),
    "three_parts": _case("count ~ ns(x, 2) | g | z", "zi_negbin", exposure="e"),
    "parts_smooth": _case(
        "count ~ s(x, k = 4, bs = 'cr') + (1 | site) | s(z, k = 4, bs = 'cr')", "zi_poisson"
    ),
    "ordinal_random": _case("grade ~ x + (1 | site)", "ordinal"),
    "multinomial_smooth": _case("grade ~ s(x, k = 4, bs = 'cr')", "multinomial"),
    "fixed_shape": _case("count ~ x + offset(z / 9)", "negbin(sqrt, alpha=0.5)", offset="e"),
    "ordinal_probit": _case("wins ~ x", "ordinal(probit)"),
    "random_logit": _case("event ~ s(x, bs = 'cr', k = 4) + (1 | site)", "binomial"),
    "random_gamma": _case("amount ~ x + (1 | site/h)", "gamma"),
    "random_slope": _case("count ~ x + (z || site)", "poisson"),
    "random_lognormal": _case("amount ~ x + (1 | site)", "lognormal", var_weights="e"),
    "separated": _case("I(wins > 4) ~ x + I(grade == 'A')", "binomial(probit)"),
    "few_groups": _case("count ~ x + g", "poisson", groups="site"),
    "many_groups": _case("real ~ x + g", "gaussian", groups="pair"),
    "group_effects": _case("real ~ x + I(site == 'site 1')", "gaussian", groups="site"),
    "joint_groups": _case("count ~ x", "hurdle_poisson", groups="site"),
    **{
        f"left_{name}": _case(f"{left} ~ x + g", "gaussian", "amount ~ x")
        for name, left in {
            "linear": "I(amount / 10)",
            "log": "log(amount + 1)",
            "sqrt": "sqrt(amount)",
            "power": "I(amount^0.3)",
        }.items()
    },
    "lasso": _case(sr.lasso("count ~ x + z + g", alphas=[0.05]), "poisson"),
    "group_lasso": _case(sr.group_lasso("count ~ x + z + g", alphas=[0.05], keep=["z"]), "poisson"),
    "stepwise": _case(sr.stepwise("count ~ x + z + g + hour"), "poisson"),
}


def fitted(name, data=DATA):
    candidates, options = CASES[name]
    rule = "qaic" if name.startswith("quasi") else "bic"
    comparison = sr.compare(candidates, data, cv=None, rule=rule, namespace=NAMESPACE, **options)
    return comparison[candidates[0]] if len(candidates) > 1 else comparison.best


def answers(model, new):
    """Return all that a fit or a saved model says of new rows, or None where it refuses."""
    asked = {
        "nan": lambda: model.predict(new, unknown="nan"),
        "average": lambda: model.predict(new, unknown="average"),
        "interval": lambda: model.predict_interval(new, 0.1, unknown="nan"),
        **{
            part: lambda part=part: model.predict(new, part=part, unknown="nan")
            for part in ("zero", "count", "amount", "dispersion")
        },
    }
    found = {}
    for key, ask in asked.items():
        try:
            found[key] = ask()
        except sr.ArgumentError:
            found[key] = None
    return found
