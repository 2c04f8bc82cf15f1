"""With no intercept, a search may end with no column at all."""

import numpy as np
import pytest

import selreport as sr


def test_a_search_that_drops_every_column_predicts_its_offset(noise):
    data = noise(60, 3)
    data["y"] += data["x2"]
    comparison = sr.compare(sr.stepwise("y ~ 0 + x0 + x1 + offset(x2)", criterion="bic"), data)
    fit = comparison.best
    assert fit.params.empty
    np.testing.assert_allclose(fit.predict(data), data["x2"])
    np.testing.assert_allclose(comparison.average().predict(data), data["x2"])
    np.testing.assert_allclose(
        comparison.evaluate(data)["loss"], np.mean((data["y"] - data["x2"]) ** 2)
    )
    assert fit.name in comparison.summary()
    with pytest.raises(sr.ArgumentError, match="no coefficient"):
        fit.to_statsmodels()
