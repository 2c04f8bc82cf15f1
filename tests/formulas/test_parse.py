import pickle
import time

import numpy as np
import pandas as pd
import pytest
from formulas.support import TRAIN, design_of

from selreport.errors import FormulaError, LimitError
from selreport.formulas import parse

COLUMNS = list(TRAIN.columns)
WIDE = ["y", *(f"x{i}" for i in range(3000))]


def labels(text, columns=COLUMNS, **options):
    return [term.label for term in parse(text, columns, **options).terms]


def test_terms_are_ordered_by_degree_and_then_as_written():
    assert labels("y ~ z:x + g * h + w") == ["g", "h", "w", "z:x", "g:h"]


def test_dot_leaves_out_the_response_and_named_columns():
    assert labels("log(y) ~ .", ["a", "y", "w", "b c"], dot_excludes=["w"]) == ["a", "`b c`"]
    assert labels("y ~ .^2", ["y"]) == []


def test_variables_are_those_really_needed():
    formula = parse("cbind(k, w - k) ~ x + g + z - g + offset(log(tied))", COLUMNS)
    assert formula.variables == ("k", "w", "x", "z", "tied")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("log(x)", "np.log( x )"),
        ("I(x^2)", "I((x) ** 2.0)"),
        ("`a b`", "Q('a b')"),
        ("x:g", "g:`x`"),
        ("ns(x, 3)", "splines::ns(df = 3L, x)"),
        ("poly(x, 2, raw = T)", "poly(x, degree=2, raw=True)"),
        ("factor(k)", "as.factor(k)"),
        ("(g == 'a')", 'I(g=="a")'),
        ("I(g == 'a')", "I(g == \u201ca\u201d)"),
        ("I(x - 1)", "I(x \u2212 1) \u2013 z"),
        ("x # and then\n", "\\\n x\n"),
        ("np.clip(x, 1, 2)", "x.clip(1, 2)"),
    ],
)
def test_spellings_of_one_term_are_equal(one, other):
    assert len(parse(f"y ~ {one} + {other}", COLUMNS).terms) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x - (z - w)", "x - z - w"),
        ("(-x)^2", "-x^2"),
        ("(x^z)^w", "x^z^w"),
        ("w * k % 4", "w * k %% 4"),
        ("(!flag) + x", "!flag + x"),
    ],
)
def test_different_calculations_stay_apart(one, other):
    assert len(parse(f"y ~ I({one}) + I({other})", COLUMNS).terms) == 2


@pytest.mark.parametrize(
    ("left", "bare"),
    [("y", True), ("Q('y')", True), ("I(y)", True), ("factor(`y`)", True), ("log(y)", False)],
)
def test_is_column(left, bare):
    assert parse(f"{left} ~ x", COLUMNS).response.is_column is bare


def test_with_terms_forms_unions():
    first = parse("log(y) ~ 0 + x:g + z + offset(w)", COLUMNS)
    second = parse("log(y) ~ g:x + (k > 4)", COLUMNS)
    union = first.with_terms(first.terms + second.terms)
    assert union.text == "log(y) ~ 0 + z + (k > 4) + x:g + offset(w)"
    assert union.variables == ("y", "z", "k", "x", "g", "w")
    assert second.text_with([]) == "log(y) ~ 1"
    assert hash(pickle.loads(pickle.dumps(union))) == hash(union)


@pytest.mark.parametrize(
    "name", ["x.1", "class", "µg", "μg", "Intercept", "C", "I", "Q", "log", "T", "体重", "उम्र"]
)
def test_awkward_names_need_no_quotes(name):
    data = pd.DataFrame({"y": [1.0, 2, 4], name: [3.0, 1, 2]})
    design = design_of(f"y ~ {name} + I(log({name})) + C({name})", data)
    assert len(set(design.names)) == 5
    assert design.dense()[:, 3:].tolist() == [[x, np.log(x)] for x in (3, 1, 2)]


@pytest.mark.parametrize(
    "name", ["a b", "2x", "a`b", "a\\", "x~y", ".", "", "a\nb", "1", "\u2013x"]
)
def test_any_name_survives_dot_and_the_rebuilt_text(name):
    formula = parse("y ~ .", ["y", name])
    assert parse(formula.text_with(formula.terms), ["y", name]).variables == ("y", name)


def test_error_underlines_the_place_and_suggests_a_name():
    with pytest.raises(FormulaError) as caught:
        parse("y ~ x + log(Sepal.length)", COLUMNS)
    assert str(caught.value).splitlines() == [
        "The data has no column 'Sepal.length'. Did you mean 'Sepal.Length'?",
        "    y ~ x + log(Sepal.length)",
        "                ^^^^^^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a response"),
        ("~ x", "needs a response"),
        ("y ~", "formula ends"),
        ("y ~ x ~ z", "found '~'"),
        ("y ~ log(x", "formula ends"),
        ("y ~ I(g == 'a)", "never closed"),
        ("y ~ a b", "backticks, as `a b`"),
        ("y ~ x + y", "response is among the predictors"),
        ("log(y) ~ x:sqrt(y)", "response is among the predictors"),
        ("y ~ offset(y)", "response is among the predictors"),
        ("cbind(k, w - k) ~ log(k)", "response is among the predictors"),
        ("I(y - x) ~ x + y", "response is among the predictors"),
        ("y + x ~ z", r"I\(a \+ b\) or cbind"),
        ("y ~ z + x > 3", "inside I"),
        ("y ~ 2 * x", "constant"),
        ("y ~ 'x'", "Did you mean 'x'"),
        ("y ~ 1 / x", r"I\(1 / x\)"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ x * offset(w)", "offset can't be part"),
        ("y ~ x - offset(w)", "offset can't be subtracted"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ ns(x, dg = 3)", "can't take 'dg'"),
        ("y ~ cut(x)", "breaks"),
        ("y ~ ifelse(is.na(x), 0, x)", "dropped before"),
        ("y ~ I(1 < x < 3)", "chained"),
        ("y ~ __import__('os')", "Unknown function"),
        ("y ~ np.load('file')", "Unknown function"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ log(x).tofile('f')", "Unknown method"),
        ("y ~ data$x", "column alone"),
        ("y ~ x#2", "found '#'"),
        ("y ~ ifelse(x > 1, x, NA)", "missing in the data"),
        ("y ~ height", "Its columns are: 'y', 'x'.*reset_index"),
        ("y ~ I(x[0])", "found '\\['"),
        ("y ~ I(x * COLUMNS)", "no column"),
    ],
)
def test_unusable_formulas_say_why(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text, COLUMNS)


@pytest.mark.parametrize(
    "text", ["I(y / w) ~ log(w)", "cbind(k, w - k) ~ w", "cbind(k, w) ~ I(k + w)", "y ~ x + y - y"]
)
def test_legitimate_overlap_with_the_left_side(text):
    assert len(parse(text, COLUMNS).terms) == 1


def test_two_thousand_terms():
    names = WIDE[1:2001]
    data = pd.DataFrame(np.random.default_rng(0).random((5, 2001)), columns=["y", *names])
    total = " + ".join(names)
    design = pickle.loads(pickle.dumps(design_of(f"y ~ {total} + I({total})", data)))
    assert np.array_equal(design.dense()[:, 1:-1], data[names])
    np.testing.assert_allclose(design.dense()[:, -1], data[names].sum(axis=1))


def test_all_pairs_up_to_the_limit():
    assert len(parse("y ~ .^2", WIDE[:141]).terms) == 140 + 140 * 139 // 2


@pytest.mark.parametrize(
    "right",
    [
        "(.)^9",
        ".^1e300",
        ".:.",
        "({0})^4 * ({0})^4".format("+".join(WIDE[1:12])),
        " * ".join(WIDE[1:40]),
        "(" * 5000 + "x1" + ")" * 5000,
        "-" * 5000 + "x1",
        "I(" + "^".join(["x1"] * 5000) + ")",
        "x1 + " * 200_000,
    ],
    ids=lambda right: right[:12],
)
def test_blow_ups_are_refused_at_once(right):
    start = time.process_time()
    with pytest.raises(LimitError):
        parse(f"y ~ {right}", WIDE)
    assert time.process_time() - start < 1
