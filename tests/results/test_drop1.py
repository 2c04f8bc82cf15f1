import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.procedures.term_tests import fit_without
from selreport.solver.problem import Status


@pytest.mark.parametrize(("family", "parts"), [("negbin", 1), ("zi_negbin", 2)])
def test_a_term_keeps_its_df_if_the_smaller_model_fails(family, parts, monkeypatch):
    def unconverged(model, columns):
        fitted = fit_without(model, columns)
        fitted.fits.status[:] = Status.NOT_CONVERGED
        return fitted

    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(300), "g": rng.choice(list("abc"), 300)})
    data["y"] = rng.poisson(rng.gamma(2, np.exp(1 + data["x"] / 2))) * (rng.rand(300) < 0.7)
    fit = sr.compare("y ~ x + g", data, family=family, cv=None, bootstrap=0).best
    monkeypatch.setattr("selreport.results.drop1.fit_without", unconverged)
    table = fit.drop1()
    assert table["df"].to_dict() == {"x": parts, "g": 2 * parts}  # the zero part has the same terms
    assert table["pvalue"].isna().all()
