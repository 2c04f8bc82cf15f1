import numpy as np
import pandas as pd
import pytest

import selreport as sr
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


def sites(stray):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"y": rng.randn(60), "x": rng.randn(60), "plot": np.arange(60) % 2})
    return data.assign(site=[stray, *np.resize(["West End", "Z\xfcrich", "Lake"], 59)])


@pytest.mark.parametrize("stray", ["West\xa0End", "lake", "Lake ", "Zu\u0308rich", "nan"])
@pytest.mark.parametrize(
    "term",
    ["(1 | site)", "(1 | site/plot)", "(0 + x | site)", "s(site, bs = 're')", "s(x, by = site)"],
)
def test_a_misspelt_label_does_not_become_a_level(term, stray):
    with pytest.raises(sr.DataError, match=r"Column 'site'.*\(row 0\).*factor\(site\)"):
        sr.compare(f"y ~ {term}", sites(stray), cv=None, bootstrap=0)


def test_factor_keeps_a_random_effects_labels_as_they_are(tmp_path):
    fit = sr.compare("y ~ (1 | factor(site))", sites("lake"), cv=None, bootstrap=0).best
    assert len(fit.random_effects) == 4
    fit.save(tmp_path / "model.json")
    for model in fit, sr.load(tmp_path / "model.json"):
        assert model.predict(sites("LAKE")).notna().all()


@pytest.mark.parametrize("stray", ["West\xa0End", "Zu\u0308rich"])
def test_a_group_is_not_split_by_its_unicode_form(stray):
    with pytest.raises(sr.DataError, match="Unicode form"):
        sr.compare("y ~ x", sites(stray), groups="site")


@pytest.mark.parametrize("term", ["(1 | site)", "(1 | site:plot)"])
def test_a_misspelt_label_in_new_rows_is_no_new_level(term, tmp_path):
    data = sites("Lake")
    comparison = sr.compare(f"y ~ {term}", data, cv=None, bootstrap=0)
    comparison.best.save(tmp_path / "model.json")
    new = data[:3].assign(site=["Hill", "lake ", "Lake"])
    for model in comparison.best, sr.load(tmp_path / "model.json"):
        with pytest.raises(sr.DataError, match="in 1 row, as where site = 'lake '"):
            model.predict(new)
        assert model.predict(new.drop(1)).notna().all()
        assert model.predict(new, unknown="average").notna().all()
    assert comparison.evaluate(new)[["n", "undetermined"]].to_numpy().tolist() == [[2, 1]]
