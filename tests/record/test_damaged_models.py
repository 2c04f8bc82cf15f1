import json
import pickle
import re

import pytest
from damage import mutate
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_cases import NEW, answers, fitted

import selreport as sr
from selreport.record.saved.model import digest

NAMES = "arithmetic aliased smooths random_effects three_parts ordinal few_groups left_power cut"


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    path, found = tmp_path_factory.mktemp("models") / "model.json", {}
    for name in NAMES.split():
        fitted(name).save(path)
        found[name] = path.read_text()
    return path, found


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: '{"record": "selreport"}', "no selreport model"),
        (lambda text: '{"a":' * 200_000, "nested too deeply"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (lambda text: text.replace('"n": 200', '"n": NaN'), "not strict JSON"),
        (lambda text: text.replace('"n": 200', '"n": 200, "n": 2'), "given twice"),
        (lambda text: text.replace('"n": 200', '"n": "200"'), "model.n must be a whole number"),
        (lambda text: text.replace('"n": 200', '"n": 200, "cap": 3'), "unknown field 'cap'"),
        (lambda text: text.replace('"terms"', '"turns"'), "lacks the field 'terms'"),
        (lambda text: text.replace('"coefficients":[', '"coefficients":[1,'), "as many names"),
        (lambda text: re.sub(r'("coefficients":\[-?\d\.)', r"\g<1>7", text), "has changed"),
        (lambda text: text.replace('"function":"log"', '"function":"eval"'), "must be one of"),
        (lambda text: text.replace('"gamma(log)"', '"gammon"'), "Unknown family"),
    ],
)
def test_damage_gets_a_clear_error(texts, damage, words):
    path, text = texts[0], texts[1]["arithmetic"]
    path.write_text(damage(text))
    with pytest.raises(sr.RecordError, match=words):
        sr.load(path)


def test_files_that_are_no_model(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps({"format": 1}))
    with pytest.raises(sr.RecordError, match="not UTF-8"):
        sr.load(tmp_path / "pickled")
    with pytest.raises(sr.RecordError, match="no file"):
        sr.load(tmp_path / "absent")
    with pytest.raises(sr.ArgumentError, match="path is a DataFrame"):
        sr.load(NEW)


VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 3, 10**400, 0.5, 1e308, "", "x", "inf", "smooth", "text"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["kind", "column", "date", "constant"]), inner, max_size=1
        )
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.data())
def test_a_mutated_model_is_refused_and_with_a_new_checksum_fails_only_clearly(texts, data):
    path, text = texts[0], texts[1][data.draw(st.sampled_from(NAMES.split()))]
    content = json.loads(text)
    mutate(content, data, VALUES)
    if content != json.loads(text):
        path.write_text(json.dumps(content))
        with pytest.raises(sr.RecordError):
            sr.load(path)
    path.write_text(json.dumps(content | {"sha256": digest(content)}))
    try:
        found = answers(sr.load(path), NEW)
    except sr.SelreportError:
        return
    assert all(values is None or values.index.equals(NEW.index) for values in found.values())
