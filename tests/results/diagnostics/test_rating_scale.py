import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support import codes, message

import selreport as sr


def compare(data, family, formula="y ~ x"):
    return sr.compare(formula, data, family=family, cv=None, bootstrap=0)


def ratings(lowest=1):
    rng = np.random.RandomState(0)
    x = rng.normal(size=600)
    steps = np.digitize(0.5 * x + rng.logistic(size=600), [-2.5, -1.5, -1.2, 0.3])
    return pd.DataFrame({"x": x, "y": lowest + steps})


@pytest.mark.parametrize(("family", "lowest"), [("auto", 1), ("poisson", 0), ("gaussian", -2)])
def test_a_rating_is_sent_to_the_ordinal_family_which_fits_it_better(family, lowest):
    first = compare(data := ratings(lowest), family)
    assert "family='ordinal'" in message(first, "rating_scale")
    second = compare(data, ["poisson", "ordinal"] if lowest >= 0 else "ordinal")
    assert "ordinal" in second.best.family and "rating_scale" not in codes(second)
    assert second.best.aic < first.best.aic - 20


def test_the_shares_are_those_of_the_rounded_fit():
    data = ratings()
    fitted = np.polyval(np.polyfit(data["x"], data["y"], 1), data["x"])
    top = np.diff(norm.cdf([[4.5], [5.5]], fitted, np.std(data["y"] - fitted)), axis=0).mean()
    expected = f"{np.mean(data['y'] == 5):.0%} of the rows are 5, against {top:.0%}"
    assert expected in message(compare(data, "gaussian"), "rating_scale")


@pytest.mark.parametrize("mean", [0.3, 1, 3])
def test_true_counts_are_left_alone(mean):
    for seed in range(10):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame({"x": rng.normal(size=150), "y": rng.poisson(mean, 150)})
        assert "rating_scale" not in codes(compare(data, "poisson"))


def test_the_size_of_the_steps_changes_no_share():
    ones, tens = (
        message(compare(ratings(), "gaussian", f"I({unit} * y) ~ x"), "rating_scale")
        for unit in (1, 10)
    )
    assert ones and tens == ones.replace("are 5,", "are 50,")


@pytest.mark.parametrize(("lowest", "step"), [(10, 10), (5, 10), (3, 2)])
def test_the_size_of_a_ratings_step_changes_no_comparison_with_the_ordinal(lowest, step):
    data, families = ratings(), ["gaussian", "student_t", "ordinal"]
    wide = data.assign(y=lowest + step * (data["y"] - 1))
    ones, steps = (sr.compare("y ~ x", x, family=families, bootstrap=0) for x in (data, wide))
    np.testing.assert_allclose(steps.table[["aic", "cv"]], ones.table[["aic", "cv"]], 1e-5)
    assert f"rounding to each step of {step}." in steps.to_markdown()
    expected = [x.diagnostics(x.table.index[0]).rootogram["expected"] for x in (ones, steps)]
    assert expected[1][expected[1].index > lowest].sum() == pytest.approx(expected[0][2:].sum())
