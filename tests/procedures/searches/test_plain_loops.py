"""Each search against a slow loop that fits every formula on its own."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import selreport as sr
from selreport.procedures.searches.screen import log_p_value

FAMILIES = [
    ("y", {"family": "gaussian", "var_weights": "w", "offset": "h"}),
    ("event", {"family": "binomial(probit)"}),
    ("count", {"family": "poisson", "exposure": "t"}),
    ("count", {"family": "negbin"}),
    ("amount", {"family": "gamma", "var_weights": "w"}),
    ("amount", {"family": "lognormal"}),
]
each_family = pytest.mark.parametrize(
    ("response", "options"), FAMILIES, ids=[options["family"] for _, options in FAMILIES]
)
SCOPES = [("1", "a b c f g a:f"), ("0", "a f g c"), ("1", "b f:g a:f a:g")]


def table(candidates, data, **options):
    return sr.compare(candidates, data, cv=None, bootstrap=0, **options).table


def terms_of(formula):
    return frozenset(formula.split(" ~ ")[1].split(" + ")) - {"0", "1"}


def fit_each(response, start, subsets, data, **options):
    formulas = [f"{response} ~ {' + '.join([start, *subset])}" for subset in subsets]
    rows = table(formulas, data, **options).itertuples()
    return dict(zip(map(frozenset, subsets), rows, strict=True))


def every_subset(terms):
    return [
        subset
        for size in range(len(terms) + 1)
        for subset in combinations(terms, size)
        if all(m in subset for term in subset for m in term.split(":") if m in terms)
    ]


def walk(scores, current, direction):
    while True:
        near = [
            other
            for other in scores
            if len(other ^ current) == 1
            and direction != ("forward" if other < current else "backward")
        ]
        best = min([current, *near], key=scores.get)
        if best == current:
            return current
        current = best


@each_family
@pytest.mark.parametrize(("start", "terms"), SCOPES)
def test_stepwise_and_best_subset(mixed, response, options, start, terms):
    terms = terms.split()
    fits = fit_each(response, start, every_subset(terms), mixed, **options)
    formula = f"{response} ~ {' + '.join([start, *terms])}"
    for direction, criterion in ("backward", "aic"), ("forward", "aicc"), ("both", "bic"):
        scores = {subset: getattr(row, criterion) for subset, row in fits.items()}
        expected = walk(scores, frozenset(() if direction == "forward" else terms), direction)
        row = table(sr.stepwise(formula, direction, criterion), mixed, **options).iloc[0]
        assert terms_of(row["formula"]) == expected
        assert row[criterion] == pytest.approx(scores[expected])
    best = table(sr.best_subset(formula), mixed, **options)
    assert best["loglik"].tolist() == pytest.approx(
        [max(r.loglik for s, r in fits.items() if len(s) == k + 1) for k in range(len(terms))]
    )


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_quasi_stepwise_uses_the_largest_models_dispersion(mixed, direction):
    terms, data = list("abcdeh"), mixed.assign(count=10 * mixed["count"])
    fits = fit_each("count", "1", every_subset(terms), data, family="quasipoisson")
    start = frozenset(terms if direction == "backward" else ())
    expected = walk({subset: row.qaic for subset, row in fits.items()}, start, direction)
    search = sr.stepwise("count ~ a + b + c + d + e + h", direction)
    quasi, poisson = table(search, data, family=["quasipoisson", "poisson"])["formula"]
    assert terms_of(quasi) == expected < terms_of(poisson)


@pytest.mark.parametrize("seed", [0, 2])
@pytest.mark.parametrize(
    ("right", "keep"),
    [
        ("a * f + b * c + g + poly(d, 2) + e + h", ()),
        ("a * f + b * c + g + poly(d, 2) + e + h", ("g", "e")),
        ("a + b + I(a + b) + c + I(2 * c) + d + f + I(f == 'q')", ()),
        ("year + I(year^2) + I(year^3) + a + b + c + d", ()),
        ("0 + a + b + c + d + e + h + t", ()),
    ],
)
def test_branch_and_bound_equals_enumeration(mixed, right, keep, seed):
    rng = np.random.RandomState(seed)
    data = mixed.assign(year=rng.randint(1990, 2020, len(mixed)))
    data["y"] = rng.normal(size=len(data)) + seed * np.sin(data["year"] / 4)
    every = table(sr.subsets(f"y ~ {right}", keep), data, var_weights="w")
    size = [len(terms_of(formula.replace("a + b)", "ab)"))) for formula in every["formula"]]
    expected = every["loglik"].groupby(size).max().drop(0, errors="ignore")
    best = table(sr.best_subset(f"y ~ {right}", keep=keep), data, var_weights="w")
    np.testing.assert_allclose(best["loglik"], expected, rtol=1e-8)


@pytest.mark.parametrize(("common", "effect"), [(0, 0), (1, 0.5), (3, 1), (-0.07, 0.3)])
def test_joint_bounds_lose_no_subset(noise, common, effect):
    # Correlated columns with equal effects leave many subsets nearly the best.
    for seed in range(3):
        data = noise(40, 12, seed).drop(columns="event")
        x = data.filter(like="x").to_numpy()
        x = x + common * x.sum(axis=1, keepdims=True)
        data.iloc[:, :12], data["y"] = x, data["y"] + effect * x.sum(axis=1)
        gram, expected = np.cov(data.T) * 39, []
        for size in range(1, 13):
            subsets = np.array(list(combinations(range(12), size)))
            moments = gram[subsets, -1, None]
            beta = np.linalg.solve(gram[subsets[:, :, None], subsets[:, None]], moments)
            expected.append(gram[-1, -1] - (beta * moments).sum(axis=(1, 2)).max())
        found = table(sr.best_subset("y ~ ."), data)["train_err"] * 40
        np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize(("response", "options"), FAMILIES[:2] + FAMILIES[3:5])
def test_screen_and_forward_selection_among_many_columns(mixed, noise, response, options):
    data = mixed.join(noise(len(mixed), 34).filter(like="x"))
    terms = ["a", "b", "c", "d", "f", "g", *data.filter(like="x")]
    formula = f"{response} ~ {' + '.join(terms)}"
    fits = fit_each(response, "1", [(), *zip(terms)], data, **options)
    null = fits.pop(frozenset())

    def log_p(term):
        row = fits[frozenset([term])]
        return stats.chi2.logsf(2 * (row.loglik - null.loglik), row.df - 1)

    found = table(sr.screen(formula, 7), data, **options)["formula"].iloc[0]
    assert terms_of(found) == set(sorted(terms, key=log_p)[:7])

    chosen, least = (), null.bic
    while True:
        larger = [(*chosen, term) for term in terms if term not in chosen]
        fits = fit_each(response, "1", larger, data, **options)
        best = min(fits, key=lambda subset: fits[subset].bic)
        if fits[best].bic >= least:
            break
        chosen, least = best, fits[best].bic
    row = table(sr.stepwise(formula, "forward", "bic"), data, **options).iloc[0]
    assert (terms_of(row["formula"]), row["bic"]) == (set(chosen), pytest.approx(least))


def test_backward_least_squares_among_many_columns(noise):
    data = noise(120, 30).drop(columns="event")

    def aic(columns):
        x = np.c_[np.ones(120), data[columns]]
        return 120 * np.log(np.linalg.lstsq(x, data["y"], rcond=None)[1][0]) + 2 * len(columns)

    kept = list(data.filter(like="x"))
    while aic(best := min(map(list, combinations(kept, len(kept) - 1)), key=aic)) < aic(kept):
        kept = best
    assert terms_of(table(sr.stepwise("y ~ ."), data)["formula"].iloc[0]) == set(kept)


@pytest.mark.parametrize("direction", ["forward", "both"])
def test_least_squares_with_more_columns_than_rows(noise, direction):
    data = noise(30, 50).drop(columns="event")
    data["x49"] = data["x0"] + data["x1"] + data["x49"] / 2  # enters first, and later is idle
    data["y"] += 4 * data["x0"] + 4 * data["x1"]
    x, y = data.filter(like="x").to_numpy(), data["y"].to_numpy()

    def aicc(columns):
        squares = np.linalg.lstsq(np.c_[np.ones(30), x[:, sorted(columns)]], y, rcond=None)[1][0]
        k = len(columns) + 2
        return 30 * np.log(squares) + 2 * k * 30 / (30 - k - 1)

    kept = set()
    while True:
        near = [kept ^ {j} for j in range(50) if direction == "both" or j not in kept]
        if aicc(best := min(near, key=aicc)) >= aicc(kept):
            break
        kept = best
    found = table(sr.stepwise("y ~ .", direction, "aicc"), data)["formula"].iloc[0]
    assert terms_of(found) == {f"x{j}" for j in kept}


def test_screen_judges_an_interaction_beside_its_margins(mixed):
    data = mixed.assign(y=mixed["y"] + 3 * mixed["e"] * mixed["h"])
    found = table(sr.screen("y ~ a + c + e * h + d", top=1, keep="d"), data)
    assert terms_of(found["formula"].iloc[0]) == {"d", "e", "h", "e:h"}


def test_p_values_too_small_for_floating_point_keep_their_order():
    # pchisq(c(3, 1400, 5000, 5000), c(1, 4, 1, 30), lower.tail = FALSE, log.p = TRUE)
    expected = [-2.485732790986, -693.447492112965, -2504.484587848451, -2415.648963555432]
    found = log_p_value(np.array([3.0, 1400, 5000, 5000]), np.array([1, 4, 1, 30]))
    np.testing.assert_allclose(found, expected, rtol=1e-10)
