"""Designs against R's model.matrix; model_matrices.R made the stored answers."""

import pickle
import re

import numpy as np
import pytest
from formulas.support import NEW, TRAIN, R, design_of, prepare
from numpy.testing import assert_allclose
from scipy.linalg import orth

from selreport import FormulaError


def r_matrix(case):
    return np.array([R["pool"][i] for i in case["columns"]]).T


def stacked(design):
    later, complete = pickle.loads(pickle.dumps(design.encoding)).apply(NEW.drop(columns="y"))
    assert complete.all()
    return np.vstack([design.dense(), later.dense()]), later


def projection(matrix):
    norms = np.linalg.norm(matrix, axis=0)
    basis = orth(matrix / np.where(norms > 0, norms, 1), rcond=1e-9)
    return basis @ basis.T


@pytest.mark.parametrize("text", R["spans"])
def test_column_space_is_rs_on_training_and_new_rows(text):
    coder, formula = prepare(text)
    design, case = coder.design(formula), R["spans"][text]
    ours, later = stacked(design)
    theirs, n = r_matrix(case), len(TRAIN)
    assert_allclose(projection(ours[:n]), projection(theirs[:n]), atol=1e-8)
    assert_allclose(projection(ours), projection(theirs), atol=1e-8)
    assert [len(term.factors) for term in formula.terms] == case["degrees"]
    if case["offset"] is None:
        assert design.offset is None
    else:
        assert_allclose(np.r_[design.offset, later.offset], R["pool"][case["offset"]])


@pytest.mark.parametrize("text", R["exact"])
def test_columns_are_rs_also_beyond_the_training_range(text):
    ours, _ = stacked(design_of(text))
    assert_allclose(ours, r_matrix(R["exact"][text]), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("text", R["cuts"])
def test_cut_labels_rows_as_r_does(text):
    (factor,) = design_of(f"y ~ {text}").factors
    assert [factor.levels[code] for code in factor.codes] == R["cuts"][text]


@pytest.mark.parametrize("text", [*R["spans"], *R["exact"]])
def test_rebuilt_text_is_the_same_formula(text):
    coder, formula = prepare(text)
    rebuilt = formula.with_terms(formula.terms)
    _, again = prepare(rebuilt.text)
    assert again == rebuilt == pickle.loads(pickle.dumps(rebuilt))
    assert sorted(coder.design(again).names) == sorted(coder.design(formula).names)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("C(g, contr.treatment('b'))", "Treatment('b')"),
        ("C(g, contr.sum(c('c', 'b', 'a')))", "number of levels"),
        ("C(g, contr.helmert(4))", "is for 4 levels"),
        ("C(g, poly, 1)", "how.many"),
        ("C(g, c(1, 1, 1))", "different scores"),
        ("as.numeric(interaction(k, tied))", "as.numeric(factor(interaction(k, tied)))"),
        ("as.numeric(x, units = 'days')", "Leave them out"),
        ("interaction(g, h, sep = k)", "sep must be text"),
        ("droplevels(g, c('a', 'b', 'c'))", "can't exclude"),
        ("ifelse(flag, size, 0)", "as.character()"),
        ("pmin(x, z, na.rm = TRUE)", "fill any gaps"),
        ("poly(x, 3)[, TRUE]", "by their numbers"),
        ("cr(x, df = 7, knots = c(3, 6))", "df = 4"),
        ("bs(x, Boundary.knots = c(0, 10), lower_bound = -1)", "not both"),
    ],
)
def test_what_would_be_ignored_or_read_otherwise_is_refused(term, remedy):
    with pytest.raises(FormulaError, match=re.escape(remedy)):
        design_of(f"y ~ {term}")


def test_a_contrast_in_brackets_stays_one_column_as_in_patsy():
    scores = design_of("y ~ C(g, [1, 2, 5])").dense()[:, 1:]
    assert scores.tolist() == [[{"a": 1, "b": 2, "c": 5}[level]] for level in TRAIN["g"]]
