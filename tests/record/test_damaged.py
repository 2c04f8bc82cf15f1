import json
import pickle

import pytest
from damage import mutate
from hypothesis import given, settings
from hypothesis import strategies as st

import selreport as sr


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "no selreport record"),
        (lambda text: "<html><p>Hello</p></html>", "no selreport record"),
        (lambda text: f'<script id="selreport-record">{text}</script>' * 2, "more than one"),
        (lambda text: f'<script id="selreport-record">{text[:-9]}', "cut short"),
        (lambda text: '{"a": 1}', "no selreport record"),
        (lambda text: '{"a":' * 200_000, "nested too deeply"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (lambda text: text.replace('"format": 1', '"format": true'), "format must be 1"),
        (lambda text: text.replace('"seed": 0', '"seed": NaN'), "not strict JSON"),
        (lambda text: text.replace('"seed": 0', '"seed": 0, "seed": 1'), "given twice"),
        (lambda text: text.replace('"seed": 0', '"seed": "0"'), "seed must be a whole number"),
        (lambda text: text.replace('"seed": 0', '"seed": 0, "n_jobs": 9'), "field 'n_jobs'"),
        (lambda text: text.replace('"nested"', '"system"'), "unknown kind 'system'"),
        (lambda text: text.replace('"picks"', '"pecks"'), "lacks the field 'picks'"),
        (lambda text: text.replace('"bootstrap": 12', '"bootstrap": 1000000000'), "can't be run"),
    ],
)
def test_damage_gets_a_clear_error(saved, save, claims, damage, words):
    with pytest.raises(sr.RecordError, match=words):
        sr.reproduce(save(damage(saved.read_text())), claims)


def test_files_that_are_no_record(tmp_path, claims):
    (tmp_path / "pickled").write_bytes(pickle.dumps({"format": 1}))
    with pytest.raises(sr.RecordError, match="not UTF-8"):
        sr.reproduce(tmp_path / "pickled", claims)
    with pytest.raises(sr.RecordError, match="no file"):
        sr.reproduce(tmp_path / "absent", claims)
    with pytest.raises(sr.ArgumentError, match="path is a DataFrame"):
        sr.reproduce(claims, tmp_path)


@pytest.mark.parametrize(
    "term", ["I(open({0!r}, 'w'))", "I(__import__('os').mkdir({0!r}))", "np.save({0!r}, x)"]
)
def test_a_formula_runs_no_code(record, save, claims, tmp_path, term):
    record["call"]["candidates"][0]["formula"] = "y ~ " + term.format(str(tmp_path / "made"))
    with pytest.raises(sr.RecordError, match="can't be run"):
        sr.reproduce(save(record), claims)
    assert not list(tmp_path.glob("made*"))


VALUES = st.recursive(
    st.sampled_from(
        [None, True, -1, 0, 3, 10**400, 0.5, 1e308, "", "x", "inf", "auto", "unread", "text"]
    )
    | st.just({"supplied": True}),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("kind"), inner),
    max_leaves=3,
)


@settings(max_examples=200)
@given(st.data())
def test_a_mutated_record_gives_an_outcome_or_a_clear_error(saved, claims, data):
    record = json.loads(saved.read_text())
    mutate(record, data, VALUES)
    (path := saved.with_name("mutated.json")).write_text(json.dumps(record))
    try:
        outcome = sr.reproduce(path, claims)
    except (sr.RecordError, sr.ArgumentError) as error:
        assert isinstance(error, sr.RecordError) or "Give them again" in str(error)
    else:
        original = json.loads(saved.read_text())
        checked = ("table", "picks", "chosen", "validation", "rows", "rule", "loss", "folds")
        assert not outcome.ok or all(record[field] == original[field] for field in checked)
