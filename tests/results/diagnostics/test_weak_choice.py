import numpy as np
import pandas as pd
import pytest
from support import codes, dataset, message

import selreport as sr

NESTED = sr.nested("y ~ x0 + x1 + x2")


def noise(rng, n=100, p=3):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x").assign(y=rng.normal(size=n))


def runs(count, draw, candidates=NESTED, **options):
    samples = (draw(np.random.RandomState(seed)) for seed in range(count))
    return [sr.compare(candidates, data, bootstrap=0, **options) for data in samples]


def flagged(comparison):
    return "weak_choice" in codes(comparison)


def cars(**options):
    data = dataset("datasets", "mtcars")
    return sr.compare(["am ~ 1", "am ~ wt + hp"], data, family="binomial", bootstrap=0, **options)


def test_it_is_serious_and_names_the_better_candidate():
    comparison = cars()
    (finding,) = (f for f in comparison.findings if f.code == "weak_choice")
    assert (finding.severity, finding.candidate) == ("serious", "am ~ 1")
    assert "'am ~ wt + hp'" in finding.message
    assert "lower by 26." in message(comparison, "weak_choice")  # R's BICs are 46.70 and 20.46
    assert not flagged(cars(rule="bic"))


def test_own_folds_may_hold_dependent_rows():
    comparison = cars(cv=np.arange(32) % 10)
    assert comparison.picks["cv_1se_paired"] != comparison.picks["cv_min"]
    assert not flagged(comparison)


def test_it_catches_empty_picks_after_outliers_and_is_rare_without():
    def clean(rng):
        return noise(rng).assign(y=lambda d: d.y + d.x0 + 0.7 * d.x1 + 0.5 * d.x2)

    def mistyped(rng):
        return clean(rng).assign(x0=lambda d: d.x0 * np.where(d.index < 3, 10, 1))

    failures = [c for c in runs(40, mistyped) if c.best.name == "y ~ 1" != c.picks["cv_min"]]
    assert len(failures) >= 5
    assert np.mean(list(map(flagged, failures))) > 0.8
    assert sum(map(flagged, runs(40, clean))) <= 2


def copies(rng):
    return noise(rng, 30).assign(id=range(30)).iloc[np.arange(600) // 20].reset_index(drop=True)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (copies, {"groups": "id"}),
        (lambda rng: noise(rng).assign(y=rng.geometric(0.02, 100)), {"family": "poisson"}),
        (lambda rng: noise(rng, 60, 100), {"candidates": ["y ~ 1", sr.screen("y ~ .", top=3)]}),
    ],
    ids=["groups", "overdispersion", "search"],
)
def test_it_is_not_misled_where_bic_is(draw, options):
    comparisons = runs(15, draw, **options)
    assert any(c.picks["bic"] != "y ~ 1" == c.best.name != c.picks["cv_min"] for c in comparisons)
    assert not any(map(flagged, comparisons))
