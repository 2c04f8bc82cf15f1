"""The helpers that other tests rely on can fail."""

from types import SimpleNamespace

import numpy as np
import pytest
from report.pages import is_rounding
from support import assert_same_numbers, small

import selreport as sr


@pytest.mark.parametrize("column", ["loglik", "aicc", "cv", "cv_se", "boot_632plus", "train_err"])
def test_two_missing_numbers_are_not_the_same_number(column):
    comparison = sr.compare("y ~ x", small(), cv=2, bootstrap=5)
    assert_same_numbers(comparison, comparison)
    table = comparison.table.assign(**{column: np.nan})
    broken = SimpleNamespace(results=comparison.results, table=table, findings=())
    with pytest.raises(AssertionError, match=column):
        assert_same_numbers(broken, broken)


def test_zero_is_no_rounding_of_four():
    assert is_rounding("0", 0.4)
    assert not is_rounding("0", 4)
