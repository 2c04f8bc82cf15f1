import numpy as np
import pandas as pd
import pytest

import selreport as sr


@pytest.fixture(scope="module")
def data():
    random = np.random.RandomState(0)
    x = random.normal(size=60)
    return pd.DataFrame(
        {"x": x, "y": 1 + random.gamma(5, np.exp(x / 3)), "k": random.poisson(2, 60)}
    )


def test_auto_gives_a_logged_response_the_likelihood_of_the_lognormal(data):
    table = sr.compare(["y ~ x", "log(y) ~ x"], data, family="auto", cv=None, bootstrap=0).table
    (lognormal,) = table.loc[table["family"].str.startswith("lognormal"), "loglik"]
    assert table.loc["log(y) ~ x", "loglik"] == pytest.approx(lognormal)


def test_auto_ranks_a_root_of_counts_beside_the_counts(data):
    table = sr.compare(["k ~ x", "sqrt(k) ~ x"], data, family="auto", cv=3, bootstrap=0).table
    assert table.loc["sqrt(k) ~ x", "family"] == "gaussian(identity)"
    assert np.isfinite(table["delta_aic"]).all()
