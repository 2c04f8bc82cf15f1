"""Any text gives a finite design or a SelreportError, and never a warning."""

import warnings
from contextlib import suppress

import numpy as np
from formulas.support import NEW, TRAIN, prepare
from hypothesis import given, settings
from hypothesis import strategies as st

from selreport.errors import SelreportError
from selreport.formulas.functions import FUNCTIONS, LEARNERS, METHODS, SPELLINGS
from selreport.formulas.syntax import INFIX, PREFIX

CONSTANTS = "0 1 2 3 -1 0.5 1e308 1e999 TRUE FALSE NULL 'a' 'center' c() c(2,5) 1:3 [[1],2] Sum ."
ATOMS = st.sampled_from(["x", "z", "k", "g", "flag", "size", "tied", "`a b`", *CONSTANTS.split()])
KEYWORDS = st.sampled_from(["", "", "", "df=", "knots=", "degree=", "labels=", "levels=", "raw="])
NAMES = st.sampled_from(sorted(LEARNERS)) | st.sampled_from(sorted(FUNCTIONS))


def grow(parts):
    arguments = st.lists(st.tuples(KEYWORDS, parts).map("".join), max_size=3).map(", ".join)
    return st.one_of(
        st.builds("{}({}, {})".format, NAMES, parts, arguments),
        st.builds("{} {} {}".format, parts, st.sampled_from(sorted(INFIX)), parts),
        st.builds("({})[, {}]".format, parts, parts),
        st.builds("({}).{}({})".format, parts, st.sampled_from(sorted(METHODS)), arguments),
        st.builds("{}({})".format, st.sampled_from([*PREFIX, "", "I"]), parts),
    )


EXPRESSIONS = st.recursive(ATOMS, grow, max_leaves=6)
TOKENS = ATOMS | st.sampled_from([*INFIX, *"()[],=~!`'\"\\ "]) | st.sampled_from(sorted(SPELLINGS))


def attempt(text):
    with warnings.catch_warnings(), suppress(SelreportError):
        warnings.simplefilter("error")
        coder, formula = prepare(text)
        design, response = coder.design(formula), coder.response(formula)
        assert np.isfinite(design.dense()).all()
        assert np.isfinite(response.values).all()
        assert design.dense().shape == (len(response.values), len(design.names))
        if response.transform:
            assert response.transform.slope(np.array([-1, 0, np.nan, np.inf])).shape == (4,)
        assert np.isfinite(design.encoding.apply(NEW)[0].dense()).all()
        design.encoding.response(TRAIN)


@settings(max_examples=200)
@given(st.sampled_from(["", "y ~ "]), st.text() | st.lists(TOKENS).map("".join))
def test_any_text(start, rest):
    attempt(start + rest)


@settings(max_examples=300)
@given(EXPRESSIONS)
def test_any_well_formed_expression(expression):
    attempt(f"y ~ {expression}")
    attempt(f"{expression} ~ w")
