import math

import pytest

from selreport.report.document.numbers import (
    fixed,
    percent,
    significant,
    to_within,
    trimmed,
    with_error,
)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.23456, 0.0561, "1.235 (SE 0.056)"),
        (123541.2, 25954.0, "124,000 (SE 26,000)"),
        (-0.00004, 0.12, "0.00 (SE 0.12)"),
        (2.971e23, 7.61e22, "2.97e+23 (SE 7.6e+22)"),
        (2.971e-19, 7.61e-20, "2.97e-19 (SE 7.6e-20)"),
        (1.23456, 0.0, "1.235 (SE 0)"),
        (math.inf, math.nan, "inf"),
    ],
)
def test_digits_suit_the_standard_error(value, error, text):
    assert with_error(value, error) == text


def test_large_criteria_that_differ_look_different():
    assert (fixed(12345678.9, 1), fixed(12345679.4, 1)) == ("12,345,678.9", "12,345,679.4")
    assert fixed(1e11 + 0.5, 1) != fixed(1e11 + 1.5, 1)


def test_significant_digits():
    assert [significant(x) for x in (0.012345, 9.996, 12345.6)] == ["0.0123", "10.0", "12,346"]
    assert [trimmed(x) for x in (1.5, 100.0, 1e-12)] == ["1.5", "100", "1.000e-12"]


def test_one_wild_value_does_not_widen_its_column():
    assert to_within([0.1, 0.2, 1e40])(3.14159e40) == "3.14e+40"


def test_a_share_is_none_or_all_only_when_it_is():
    shares = (0, 0.001, 0.5, 0.999, 1)
    assert [percent(x) for x in shares] == ["0%", "<1%", "50%", ">99%", "100%"]
