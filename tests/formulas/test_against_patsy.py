import numpy as np
import patsy
import pytest
from formulas.support import NEW, TRAIN, design_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

RIGHT_SIDES = """
x + g + flag + size
z:x + h + g:h + x
x * g * h
0 + g + h
g:h
0 + g:h:x + flag
(x + z + g + h) ** 3
g / x + h
np.log(x) + np.sqrt(w):g + np.log1p(k)
I(x**2) + I(-z) + I(x/w) + I((x+z)*2) + I(2*-x) + I(k//3) + I(w*k%4)
I(x>4) + I((z > 0)&(w < 3)) + I(~flag)
I(g == "a") + I(h!='u')
C(k) + C(flag) + C(g):x
C(np.floor(w)) + C(k+1)
C(g, Treatment('b')) + C(h,Treatment(reference="v"))
C(k, Treatment(8)) + C(g, Treatment(-1))
C(g, Sum) * C(h, Sum)
0 + C(g, Sum('a'))
C(g, Helmert) + C(k, Poly) + C(size, Diff)
C(k, Poly([1, 2, 4, 8])):x
C(g, levels=['c', 'a', 'b'])
C(g, [[1, 0], [2, 1], [0, 5]])
Q("a b") + Q('Sepal.Length'):g
center(x) + standardize(z) + standardize(w, ddof=1)
cr(x, df=4)
cr(x, df=3, constraints='center') * h
cr(tied, knots=[1, 2], lower_bound=-1, upper_bound=7)
cc(x, df=4) + cc(w, df=3, constraints="center")
bs(x, df=4, degree=2, lower_bound=0, upper_bound=15)
0 + bs(x, knots=(3, 5), include_intercept=True, lower_bound=0, upper_bound=15)
np.where(x > 4, z, 0) + np.clip(x, 2, 6) + np.maximum(z, 0) + np.power(w, 2) + np.abs(z)
np.round(z, 1) + np.minimum(x, 4)
np.where(flag, 'on', 'off') + np.isin(g, ['a', 'b'])
""".strip().splitlines()


def plain(data):
    return data.drop(columns="C").astype({"g": object, "h": object})


def check(right):
    expected = patsy.dmatrix(right, plain(TRAIN))
    design = design_of(f"y ~ {right}")
    assert list(design.names) == expected.design_info.column_names
    assert_allclose(design.dense(), expected, atol=1e-12)
    (later,) = patsy.build_design_matrices([expected.design_info], plain(NEW))
    assert_allclose(design.encoding.apply(NEW)[0].dense(), later, atol=1e-12)


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_names_and_values_are_patsys(right):
    check(right)


FACTORS = st.sampled_from(["x", "z", "g", "h", "flag", "C(k, Sum)", "cr(w, df=3)"])
TERMS = st.lists(FACTORS, min_size=1, max_size=3, unique=True).map(":".join)


@given(st.lists(TERMS, min_size=1, max_size=5), st.sampled_from(["0", "1"]))
def test_any_set_of_terms_is_coded_as_patsy_codes_it(terms, intercept):
    check(" + ".join([intercept, *terms]))


def test_columns_follow_the_written_order_of_numeric_terms():
    check("x:z + w + x")


def test_spline_without_bounds_matches_inside_its_range():
    expected = patsy.dmatrix("bs(x, df=4, degree=2)", TRAIN)
    assert_allclose(
        design_of("y ~ bs(x, df=4, degree=2)").dense(), np.asarray(expected), atol=1e-12
    )
