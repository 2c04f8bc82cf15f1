import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import selreport as sr
from selreport.record import build_record, call_text, embedded


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_holds_the_results(comparison, record):
    table = pd.DataFrame(record["table"]["rows"], columns=record["table"]["columns"])
    numbers = comparison.table.select_dtypes("number")
    numbers = numbers.drop(columns=numbers.filter(regex="^(delta_|weight_|mdl_bits)").columns)
    np.testing.assert_allclose(table[numbers.columns].astype(float), numbers, rtol=5e-8)
    np.testing.assert_allclose(table["aic"], numbers["aic"], rtol=5e-10)
    assert table["candidate"].tolist() == list(comparison)
    assert record["picks"] == comparison.picks
    assert record["rows"] == {"used": 89, "n": 89, "dropped": {"missing values": 1}}
    assert record["validation"]["cv"] == pytest.approx(comparison.validate().cv, rel=1e-11)
    coefficients = {name: value for name, value, _ in record["chosen"]["coefficients"]}
    assert coefficients == pytest.approx(comparison.best.params.to_dict(), rel=1e-11)
    assert {f["code"] for f in record["findings"]} == {f.code for f in comparison.findings}


def test_holds_no_cells_or_paths(saved, claims):
    text = saved.read_text()
    for private in ("person", str(claims["x"][0])[:8], str(Path(sr.__file__).parent)):
        assert private not in text


def test_the_same_bytes_whatever_is_cached(claims):
    first, second = (sr.compare(sr.nested("y ~ x + g"), claims, bootstrap=9) for _ in range(2))
    second.validate(bootstrap=3)
    second.cv_predictions()
    assert first.to_json() == second.to_json() == pickle.loads(pickle.dumps(first)).to_json()


def test_later_edits_to_the_frame_do_not_reach_the_record(claims, save):
    frame = claims.copy()
    comparison = sr.compare("y ~ x", frame, offset="z", bootstrap=0)
    frame.loc[5, ["y", "z"]] = 99
    assert sr.reproduce(save(comparison), claims).ok


def test_empty_and_infinite_cells_stay_distinct(save):
    frame = pd.DataFrame({"y": [1, 3, 2, 7.0], "x": [1, 2, 3, 4]})
    comparison = sr.compare(["y ~ 1", "y ~ x"], frame, cv=None, bootstrap=0)
    record = strict(comparison.to_json())
    row = dict(zip(record["table"]["columns"], record["table"]["rows"][1], strict=True))
    assert (row["aicc"], row["cv"], record["validation"]) == ("inf", None, None)
    assert sr.reproduce(save(record), frame).ok
    record["table"]["rows"][1][record["table"]["columns"].index("aicc")] = None
    assert not sr.reproduce(save(record), frame).ok


def test_embedded_text_is_inert_and_reproduces_from_html(claims, save):
    name = '</script><!-- <script id="selreport-record"> & \u2028 µ'
    comparison = sr.compare({name: "y ~ x"}, claims, bootstrap=0)
    text = embedded(comparison.results)
    assert text.isascii()
    assert not set(text) & set("<>&\n")
    assert strict(text) == build_record(comparison.results) == strict(comparison.to_json())
    page = f'<!doctype html><script type="application/json" id="selreport-record">{text}</script>'
    assert list(sr.reproduce(save(page), claims).comparison) == [name]


def test_512_candidates_stay_small():
    frame = pd.DataFrame(np.random.RandomState(0).normal(size=(60, 10))).add_prefix("column_")
    comparison = sr.compare(sr.subsets("column_0 ~ ."), frame, cv=3, bootstrap=10)
    assert len(comparison) == 512
    assert len(comparison.to_json()) < 190_000


def test_the_call_text_runs_and_gives_the_same_table(claims):
    weights, half = claims["years"].to_numpy(), lambda x: x / 2
    candidates = [
        {"it's": sr.Candidate("y ~ half(x)", "negbin", exposure=weights)},
        sr.subsets("y ~ x + g", keep="g"),
    ]
    comparison = sr.compare(
        candidates, claims, family="poisson", cv=3, bootstrap=0, namespace={"half": half}
    )
    names = {"sr": sr, "data": claims, "exposure_1": weights, "half": half}
    again = eval(call_text(comparison.results), names)
    pd.testing.assert_frame_equal(again.table, comparison.table)


def test_the_call_text_of_many_candidates_is_short(claims):
    formulas = sr.grid("y ~ I(x > {at} / 100)", at=range(40))
    text = call_text(sr.compare(formulas, claims, cv=None, bootstrap=0).results)
    assert "and 28 more" in text
    assert len(text.splitlines()) < 25
