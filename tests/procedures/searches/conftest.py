import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed():
    """Numbers, factors, an exposure, weights, and a response for each family."""
    rng = np.random.RandomState(3)
    n = 90
    data = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdeh"))
    data["b"] += 0.7 * data["a"]
    data["f"], data["g"] = rng.choice(list("pqr"), n), rng.choice(list("uv"), n)
    data["t"], data["w"] = rng.uniform(1, 3, n), rng.uniform(0.5, 2, n)
    eta = 0.4 * data["a"] - 0.25 * data["c"] + 0.5 * (data["f"] == "q") + 0.15 * data["d"]
    return data.assign(
        y=eta + rng.normal(size=n),
        event=(rng.logistic(size=n) < 2 * eta).astype(int),
        count=rng.negative_binomial(3, 3 / (3 + data["t"] * np.exp(1 + eta))),
        amount=rng.gamma(3, np.exp(eta)),
    )


@pytest.fixture(scope="session")
def noise():
    """Makes n rows of p predictors that say nothing of a balanced 0/1 `event` or a normal `y`."""

    def make(n, p, seed=0):
        rng = np.random.RandomState(seed)
        data = pd.DataFrame(rng.normal(size=(n, p)), columns=[f"x{j}" for j in range(p)])
        return data.assign(event=np.arange(n) % 2, y=rng.normal(size=n))

    return make
