import json

import numpy as np
import pandas as pd
import pytest

import selreport as sr


@pytest.fixture(scope="session")
def claims():
    random, n = np.random.RandomState(3), 90
    x, z = random.normal(size=(2, n))
    frame = pd.DataFrame(
        {
            "y": random.poisson(np.exp(0.8 + 0.5 * x)),
            "x": x,
            "z": z * 1e-3,
            "g": pd.Categorical(random.choice(["lo", "mid", "hi"], n), ["lo", "mid", "hi"]),
            "flag": random.rand(n) < 0.5,
            "years": random.uniform(0.5, 2, n),
            "owner": [f"person {i // 3}" for i in range(n)],
        }
    )
    frame.loc[5, "x"] = np.nan
    return frame


@pytest.fixture(scope="session")
def comparison(claims):
    return sr.compare(
        sr.nested("y ~ x + z + g + flag"),
        claims,
        family="poisson",
        exposure="years",
        groups="owner",
        cv=4,
        bootstrap=12,
    )


@pytest.fixture(scope="session")
def saved(comparison, tmp_path_factory):
    path = tmp_path_factory.mktemp("record") / "record.json"
    comparison.to_json(path)
    return path


@pytest.fixture
def record(saved):
    return json.loads(saved.read_text())


@pytest.fixture
def save(tmp_path):
    """Write a comparison, a record or text to a file, and return its path."""

    def write(content):
        if isinstance(content, sr.Comparison):
            content = content.to_json()
        path = tmp_path / "saved"
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write
