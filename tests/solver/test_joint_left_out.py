"""Leave-one-out under several linear predictors, where it is solved for each row's predictors."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.solver import dense_cubes, joint_series, storage
from selreport.solver.joint_tensors import Tensors
from selreport.solver.sparse import SparseMatrix


def uneven_levels(family, n, levels):
    rng, shares = np.random.RandomState(0), 1 / np.arange(1, levels + 1)
    site = rng.choice(levels, n, p=shares / shares.sum())
    data = pd.DataFrame(rng.randn(n, 2), columns=["x", "z"]).assign(site=pd.Categorical(site))
    eta = 0.4 * data["x"] + 0.2 * rng.randn(levels)[site]
    if family in ("ordinal", "multinomial"):
        return data.assign(y=np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7]))
    if family == "student_t":  # in units whose cubes are beyond single precision
        return data.assign(y=1e15 * (eta + rng.standard_t(4, n)))
    return data.assign(y=rng.poisson(rng.gamma(3, np.exp(eta))) * (rng.rand(n) < 0.7))


def procedure_of(formula, data, family, **options):
    comparison = sr.compare(formula, data, family=family, cv=None, bootstrap=0, **options)
    return comparison.results.plan.procedures[0]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("family", "bar"), [("ordinal", ""), ("multinomial", ""), ("hurdle_negbin", "| z")]
)
def test_tensors_equal_sums_over_the_rows(family, bar, sparse, monkeypatch):
    monkeypatch.setattr(storage, "_SPARSE_FROM", 0 if sparse else np.inf)
    monkeypatch.setattr(storage, "_SAFE_GAIN", 0.01)
    monkeypatch.setattr(dense_cubes, "_BAND", 3)
    data = uneven_levels(family, 200, 6)
    matrix = procedure_of(f"y ~ x + site {bar}", data, family).problem.matrix
    assert isinstance(matrix.parts[0].stored, SparseMatrix) == sparse
    rows, r, count = slice(50, 200), matrix.width, len(matrix.parts)
    z = np.array([each + np.zeros((r, 150)) for each in matrix.predictors(np.eye(r), rows)])
    v = np.random.RandomState(0).randn(4, count, 150)
    weights = np.einsum("man,mbn,mcn->abcn", v, v, v)
    u = np.einsum("man,ain->imn", v, z).reshape(r, -1)
    expected, found = np.einsum("in,jn,kn->ijk", u, u, u), np.zeros((r, r, r))

    tensors = Tensors(matrix, rows, np.float64)
    tensors.summed(
        {x: weights[x] for x in np.ndindex(count, count, count) if x == tuple(sorted(x))}, found
    )
    np.testing.assert_allclose(found, expected, atol=1e-8)
    zu = np.einsum("ain,im->amn", z, u)
    for tensor, path in (u @ u.T, "amn,bmn->abn"), (expected, "amn,bmn,cmn->abcn"):
        each = np.einsum(path, *[zu] * tensor.ndim)
        np.testing.assert_allclose(tensors.at_rows(tensor), each, atol=1e-7)


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "hurdle_negbin", "student_t"])
def test_rows_of_rare_levels_equal_refits_and_need_few(family, monkeypatch):
    monkeypatch.setattr(joint_series, "_TILE_ROWS", 2500)
    data = uneven_levels(family, 4000, 30).assign(f=np.resize([1, 1, 2], 4000))
    procedure = procedure_of("y ~ x + z + site", data, family, freq_weights="f")
    rows = np.r_[np.flatnonzero(data["site"] == 29)[:12], np.argsort(data["z"])[-4:]]
    with np.errstate(all="ignore"):
        (quick,) = procedure.leave_one_out()
        refitted = procedure.fit(data["f"].to_numpy() - 1.0 * (np.arange(4000) == rows[:, None]))
        ours, exact = quick.predictive.log_density(), refitted.predict(rows).log_density()
    assert quick.holds[0, rows].all()
    assert (~quick.holds).sum() < 4
    np.testing.assert_allclose(ours[0, rows], exact.diagonal(), 0, 1e-4)


def test_subsets_equal_refits(monkeypatch):
    monkeypatch.setattr(joint_series, "_REPAYS_FROM", 0)
    monkeypatch.setattr(joint_series, "_PER_ENTRY", 0)
    data, options = uneven_levels("hurdle_poisson", 300, 3), {"family": "hurdle_poisson"}
    quick, exact = (
        sr.compare(sr.subsets("y ~ x + site"), data, cv=cv, bootstrap=0, **options).table["cv"]
        for cv in ("loo", np.arange(300))
    )
    np.testing.assert_allclose(quick, exact[quick.index], 0, 1e-5)
