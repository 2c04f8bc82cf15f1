import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from formulas.support import TRAIN, design_of, prepare
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import DataError, FormulaError, LimitError
from selreport.formulas import parse

MIXED = "y ~ g * h * poly(x, 2) + C(k, Sum):z + tied + flag:C(size, Helmert)"


@pytest.mark.parametrize("text", [MIXED, "y ~ 0 + g:h", "y ~ 1", "y ~ 0"])
def test_every_form_holds_the_same_matrix(text):
    design = pickle.loads(pickle.dumps(design_of(text)))
    dense = design.dense()
    assert dense.shape == design.shape
    assert dense.flags.f_contiguous
    assert_array_equal(design.sparse().toarray(), dense)
    assert_allclose(design.mixed_rows(np.array([5, 0]), {}), dense[[5, 0]])
    assert np.all(design.nonzeros >= np.count_nonzero(dense, axis=0))
    for columns in (np.arange(design.shape[1])[::-3], []):
        assert_array_equal(design.dense(columns), dense[:, columns])
        assert_array_equal(design.sparse(columns).toarray(), dense[:, columns])


def test_dense_is_fresh():
    design = design_of("y ~ 0 + x")
    design.dense()[:] = 0
    assert_array_equal(design.dense()[:, 0], TRAIN.x)


def test_term_of_points_into_the_formulas_terms():
    design = design_of("y ~ x:g + x + g")
    assert design.names == ("Intercept", "g[T.b]", "g[T.c]", "x", "x:g[T.b]", "x:g[T.c]")
    assert design.term_of.tolist() == [-1, 1, 1, 0, 2, 2]


@pytest.mark.parametrize("factor", ["g", "C(g, Sum)"])
def test_mixed_rows_average_the_rows_of_each_level(factor):
    design = design_of(f"y ~ {factor} * h + {factor}:x")
    rows, shares = np.array([3, 7]), np.array([[0.2, 0.3, 0.5], [1, 0, 0]])
    expected = sum(
        shares[:, [i]] * design.encoding.apply(TRAIN.iloc[rows].assign(g=level))[0].dense()
        for i, level in enumerate("abc")
    )
    assert_allclose(design.mixed_rows(rows, {design.factors[0].name: shares}), expected)


def test_thousands_of_levels_never_become_dense():
    n, levels = 20_000, 5_000
    data = pd.DataFrame({"y": 1.0, "x": np.arange(n) + 1.0, "k": np.arange(n) % levels})
    tracemalloc.start()
    design = design_of("y ~ factor(k) * x", data)
    matrix = design.sparse()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert matrix.shape == (n, 2 * levels)
    assert_array_equal(matrix.sum(axis=1), (1 + data.x) * (1 + (data.k > 0)))
    assert design.nonzeros.sum() == matrix.nnz


def test_oversized_designs_are_refused():
    data = pd.DataFrame({"y": 1.0, "a": np.arange(40_000), "b": np.arange(40_000) % 3000})
    with pytest.raises(LimitError, match="columns"):
        design_of("y ~ factor(a):factor(b)", data)
    with pytest.raises(LimitError, match="dense"):
        design_of("y ~ factor(a)", data).dense()
    with pytest.raises(LimitError, match="levels"):
        design_of("y ~ C(b, Sum)", data)


def test_candidates_share_factors_but_not_codings():
    coder, first = prepare("y ~ g + poly(x, 2)")
    second = parse("y ~ 0 + g + poly(x, degree = 2)", ["y", "g", "x"])
    one, other = coder.design(first), coder.design(second)
    assert one.data["poly(x, 2)"] is other.data["poly(x, 2)"]
    assert other.names[:3] == ("g[a]", "g[b]", "g[c]")


def test_integers_do_not_overflow():
    data = pd.DataFrame({"y": [1.0, 2], "k": np.array([50_000, 3], np.int32)})
    assert design_of("y ~ 0 + I(k^5)", data).dense()[0, 0] == 50_000.0**5


def test_empty_intervals_get_no_column():
    assert design_of("y ~ cut(k, c(0, 1, 5, 20))").names[1:] == (
        "cut(k, c(0, 1, 5, 20))[T.(5,20]]",
    )


def test_polynomials_in_calendar_year_are_orthonormal():
    data = pd.DataFrame({"y": 1.0, "year": np.arange(1990.0, 2025)})
    basis = design_of("y ~ 0 + poly(year, 10)", data).dense()
    assert_allclose(basis.T @ basis, np.eye(10), atol=1e-12)


@pytest.mark.parametrize(
    ("right", "kind", "message"),
    [
        ("log(tied)", DataError, "infinite in .* rows, as where tied = 0"),
        ("sqrt(z)", DataError, "NaN"),
        ("I(sqrt(z) > 1)", DataError, "NaN"),
        ("ifelse(sqrt(z) > 1, 1, 0)", DataError, "NaN"),
        ("offset(log(tied))", DataError, "infinite"),
        ("scale(log(tied))", FormulaError, "-inf in"),
        ("cut(k, c(4, 6, 10))", DataError, "k = 4.*include.lowest"),
        ("factor(g, levels = c('a', 'b'))", DataError, "g = 'c'"),
        ("log(g)", DataError, "'g' is text"),
        ("offset(g)", DataError, "'g' is text"),
        ("scale(x * 0)", FormulaError, "in every row"),
        ("poly(k, 4)", FormulaError, "5 distinct values"),
        ("cr(tied, knots = 1e-320)", FormulaError, "too close together"),
        ("poly(x, z, w, k, degree = 50)", FormulaError, "number of columns"),
        ("poly(x, 2)[, 3]", FormulaError, "from 1 to 2"),
        ("as.numeric(as.character(g))", FormulaError, "aren't all numbers"),
        ("I(size > 'xl')", FormulaError, "not a level"),
        ("I(g > 'a')", DataError, "'g' is text"),
        ("x.astype(complex)", FormulaError, "type must be"),
        ("bs(x, df = 2)", FormulaError, "from 3"),
        ("ns(x, knots = 99)", FormulaError, "must lie between"),
        ("relevel(g, 'B')", FormulaError, "Did you mean 'b'"),
        ("C(g, Treatment('d'))", FormulaError, "not a level"),
        ("I(x * c(1, 2))", FormulaError, "recycled"),
        ("I(g == c('a', 'b'))", FormulaError, "%in%"),
        ("I(x %in% 1:1e9)", FormulaError, "10,000"),
        ("mean(x)", FormulaError, "each row"),
        ("I(x * 1e200):I(w * 1e200)", DataError, "too large"),
    ],
)
def test_unusable_terms_say_why(right, kind, message):
    with pytest.raises(kind, match=message):
        design_of(f"y ~ {right}").dense()


@pytest.mark.parametrize("insist", ["factor(t)", "C(t)", "as.factor(t)", "relevel(t, '2.5')"])
def test_ambiguous_text_needs_a_function_that_insists(insist):
    data = pd.DataFrame({"y": 1.0, "t": ["1.5", "2.5", "3.5"] * 4})
    for bare in ("t", "I(t)", "ifelse(t != '', t, 0)"):
        with pytest.raises(DataError, match=r"factor\(t\)"):
            design_of(f"y ~ {bare}", data)
    assert design_of(f"y ~ {insist}", data).shape == (12, 3)
