import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from selreport.data.sample import build_sample
from selreport.errors import DataError, LimitError

NAN = np.nan


def test_each_dropped_row_is_counted_once():
    frame = pd.DataFrame(
        {
            "y": [1, NAN, NAN, 2, 0, 9, 3, 4, NAN],
            "g": ["a", "b", None, "c", "d", "e", "f", "a", " "],
            "w": [1, 1, 1, 0, 1, 1, NAN, 2, NAN],
            "e": [1, 1, 1, 1, 0, 1, 1, 3, NAN],
            "unused": NAN,
        },
        index=list("pqrstuvwx"),
    )
    before = frame.copy()
    sample = build_sample(
        frame,
        ["y", "g"],
        var_weights="w",
        exposure="e",
        responses=["y"],
        drop=lambda columns: {"no trials": columns["y"].values == 9},
    )
    sample = pickle.loads(pickle.dumps(sample))
    assert sample.dropped == {
        "wholly blank": 1,
        "missing values": 3,
        "zero weight": 1,
        "zero exposure and a zero response": 1,
        "no trials": 1,
    }
    assert sample.missing_by_column == {"y": 2, "g": 1, "w": 1}
    assert (sample.n_given, sample.size, sample.n) == (9, 2, 2)
    assert (sample.rows.tolist(), sample.index.tolist()) == ([0, 7], ["p", "w"])
    assert (sample.var_weights.tolist(), sample.exposure.tolist()) == ([1, 2], [1, 3])
    assert sample.columns["g"].levels == ("a",)
    (finding,) = sample.findings
    assert (finding.code, finding.severity) == ("rows_dropped", "serious")
    assert "'y' 2, 'g' 1, 'w' 1" in finding.message
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("missing", "blank", "severities"),
    [
        (0, 0, []),
        (0, 50, ["note"]),
        (2, 50, ["warning"]),
        (3, 0, ["serious"]),
        (3, 50, ["serious"]),
    ],
)
def test_severity_follows_the_share_lost(missing, blank, severities):
    frame = pd.DataFrame({"y": [NAN] * missing + [1] * (10 - missing), "other": "text"})
    sample = build_sample(frame.reindex(range(10 + blank)), ["y"])
    assert [finding.severity for finding in sample.findings] == severities


def test_frequency_weights_are_counts():
    frame = pd.DataFrame({"y": [1, 2, 3, 4], "f": [0, 0.07 * 100, 300, 0]})
    sample = build_sample(frame, ["y"], freq_weights="f")
    assert (sample.size, sample.n, sample.counts.dtype) == (2, 307, np.uint16)
    assert_array_equal(sample.freq_weights, [7, 300])
    assert sample.findings[0].severity == "note"


def test_values_in_dropped_rows_are_not_judged():
    frame = pd.DataFrame({"y": [1, np.inf, NAN], "w": [1, 0, -1]})
    assert build_sample(frame, ["y"], var_weights="w").rows.tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offset": [0, -np.inf, 0]}, r"offset is infinite.*-inf \(row 'q'\)"),
        ({"var_weights": [1, 1, -2]}, r"var_weights is negative.*-2 \(row 'r'\)"),
        ({"exposure": "minus"}, r"exposure \(column 'minus'\) is negative.*-1 \(row 'p'\)"),
        ({"freq_weights": [1, 1.5, 1]}, r"not a whole number.*1.5 \(row 'q'\).*var_weights"),
        ({"exposure": [0, 0, 1]}, "exposure is 0 in row 'q', where 'y' is 2"),
        ({"offset": "empty"}, "No rows are left.*'empty' 3"),
        ({"var_weights": "zero"}, "No rows are left.*'zero'"),
        ({"offset": ["1", "2", "x"]}, r"'offset' is text.*'x' \(row 'r'\)"),
        ({"groups": ["a", "a ", "b"]}, "'a' and 'a '"),
    ],
)
def test_bad_values_are_named(arguments, message):
    frame = pd.DataFrame({"y": [0, 2, 3], "minus": -1, "empty": None, "zero": 0}, index=list("pqr"))
    with pytest.raises(DataError, match=message):
        build_sample(frame, ["y"], responses=["y"], **arguments)


def test_unusable_data_is_refused():
    with pytest.raises(DataError, match=r"'y' is infinite.*row 1"):
        build_sample(pd.DataFrame({"y": [1, np.inf]}), ["y"])
    with pytest.raises(DataError, match="no rows"):
        build_sample(pd.DataFrame({"y": []}), ["y"])
    with pytest.raises(LimitError, match="freq_weights"):
        build_sample(pd.DataFrame({"y": [1, 2]}), ["y"], freq_weights=[1e308, 1e308])
