import numpy as np
import pandas as pd
import pytest

from selreport.data.columns import read_columns
from selreport.errors import FormulaError
from selreport.formulas import Coder, parse

RNG = np.random.RandomState(0)
DATA = pd.DataFrame(RNG.rand(60, 3), columns=["y", "x", "z"]).assign(
    g=np.resize(list("abc"), 60), h=np.arange(60) // 15, one=1
)


def design_of(text, data=DATA):
    return Coder(read_columns(data, list(data))).design(parse(text, list(data)))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(1 | g/h)", "(1 | g) + (1 | g:h)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(x - 1 | g)", "(0 + x | g)"),
        ("s(g, bs = 're') + s(g, bs = 're', by = x)", "(1 | g) + (0 + x | g)"),
        ("s(x, bs = 'tp', k = 5)", "s(k = 5, x)"),
        ("x + (1 | g) - (1|g)", "x"),
    ],
)
def test_spellings_of_one_model_have_the_same_terms(written, meant):
    assert parse(f"y ~ {written}", list(DATA)).terms == parse(f"y ~ {meant}", list(DATA)).terms


def test_penalised_columns_come_last_with_a_block_for_each_level_of_by():
    design = design_of("y ~ (1 | g:h) + s(x, k = 4, by = g) + z + s(z, k = 3, by = x)")
    assert [len(each.columns) for each in design.penalties] == [2, 2, 2, 1, 12]
    assert np.concatenate([x.columns for x in design.penalties]).tolist() == list(range(7, 26))
    assert design.unpenalised().dense() == pytest.approx(design.dense()[:, :7])
    new, complete = design.encoding.apply(DATA.iloc[::-1])
    assert complete.all() and new.dense() == pytest.approx(design.dense()[::-1])
    unseen = design.encoding.apply(DATA.assign(h=9))[0].dense()
    assert not unseen[:, design.fixed :].any()


def test_a_thin_plate_basis_on_many_values_spans_what_a_few_of_them_give():
    x = np.linspace(0, 1, 30_001)
    many, few = (design_of("y ~ s(x)", pd.DataFrame({"y": v, "x": v})) for v in (x, x[::30]))
    new = few.encoding.apply(pd.DataFrame({"x": x}))[0].dense()
    assert np.abs(new - many.dense() @ np.linalg.lstsq(many.dense(), new, None)[0]).max() < 1e-5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(x | g)", r"Correlated.*\(1 \| g\) \+ \(0 \+ x \| g\)"),
        ("(0 + g | h)", "one column of numbers"),
        ("(0 | g)", "empty"),
        ("(1 | g + h)", "crossed effects"),
        ("(1 | one)", "one level"),
        ("te(x, z)", r"Tensor.*s\(x\) \+ s\(z\)"),
        ("s(x, z)", "several variables"),
        ("s(x):g", r"s\(x, by = g\)"),
        ("log(s(x))", "term of its own"),
        ("s(x, bs = 'ps')", "'tp', 'cr', 'cc' or 're'"),
        ("s(x, fx = TRUE)", r"ns\(x, df = 4\)"),
        ("s(x, by = 2)", "needs columns"),
        ("s(x, k = 2)", "from 3"),
        ("s(h, k = 5)", "there are 4"),
        ("s(I(x > 0.5))", "3 distinct"),
        ("s(x, knots = c(0, 0.5, 1))", "go with bs"),
        ("s(y)", "response is among"),
        ("rcs(h, 4)", "three distinct"),
        ("pspline(z)", r"write s\(z\)"),
    ],
)
def test_refusals_give_the_remedy(text, message):
    with pytest.raises(FormulaError, match=message):
        design_of(f"y ~ {text}")
