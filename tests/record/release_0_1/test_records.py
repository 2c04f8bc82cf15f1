"""Records that release 0.1.0 wrote: what has changed since is a note, and nothing else is."""

import copy
import json
from functools import cache, reduce
from operator import getitem

import pytest

import selreport as sr
from selreport.record.differences import result_differences

from .calls import PATH, calls, data_for, table

RECORDS = json.loads(PATH.read_text())
UNCHANGED = ["plain", "no_folds", "auto", "peaks", "dot", "order_kept"]
CHANGED = {
    "groups": ("chosen.coefficients", "clustered"),
    "splitter": ("folds", "own labels"),
    "hopeless": ("chosen", "hopeless"),
    "tie": ("validation.frequencies", "exact ties"),
    "offsets": ("table.cp", "reference model"),
    "variances": ("table.qaic", "least dispersion"),
    "zeros": ("table.aic", "lower tail"),
    "edge": ("table.loglik", "edge"),
    "ones": ("table.loglik", "constant column"),
    "vector": ("table.df", "vector of contrasts"),
    "long": ("folds", "2**53"),
    "event": ("response.event", "capitals first"),
    "event_cloglog": ("table.loglik", "capitals first"),
    "order": ("chosen.coefficients", "capitals first"),
    "scores": ("table.loglik", "capitals first"),
    "copies": ("table.loglik", "frequency weight"),
    "copies_path": ("table.alpha", "frequency weight"),
    "negative": ("table.aic", "negative"),
    "dummy": ("table.boot_loo", "without events"),
    "failed": ("table.boot_loo", "converge"),
}


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    path = tmp_path_factory.mktemp("release") / "record.json"

    def rerun(name, record=None, data=None):
        path.write_text(json.dumps(record or RECORDS[name]))
        data = data_for(name) if data is None else data
        return sr.reproduce(path, data, **calls(table())[name][2])

    rerun.as_written = cache(rerun)
    return rerun


@pytest.mark.parametrize("name", [*UNCHANGED, "saturated"])
def test_a_call_that_no_change_reaches_has_the_same_numbers(rerun, name):
    outcome = rerun.as_written(name)
    assert outcome.differences == ()
    changed = [note.subject for note in outcome.notes if "Since" in note.message]
    assert changed == ["picks.cp"] * (name == "peaks")  # it has two families


@pytest.mark.parametrize("name", CHANGED)
def test_a_change_is_a_note_with_its_reason(rerun, name):
    outcome, (subject, words) = rerun.as_written(name), CHANGED[name]
    assert outcome.differences == ()
    assert any(note.subject == subject and words in note.message for note in outcome.notes)


@pytest.mark.parametrize("name", CHANGED)
def test_a_change_excuses_nothing_in_a_later_record(rerun, name):
    record = RECORDS[name] | {"versions": {"selreport": "0.2.0"}}
    found = result_differences(record, rerun.as_written(name).comparison.results)
    assert CHANGED[name][0] in [each.subject for each in found if each.kind == "result"]


def edits(record, noted):
    """Yield the place of each number whose subject no note names."""
    for row, cells in enumerate(record["table"]["rows"]):
        for at, column in enumerate(record["table"]["columns"]):
            if isinstance(cells[at], float) and f"table.{column}" not in noted:
                yield "table", "rows", row, at
    yield "chosen", "coefficients", 0, 1
    yield "chosen", "coefficients", 0, 2
    if record["validation"] and not {"validation.cv", "validation.frequencies"} & noted:
        yield "validation", "cv"


@pytest.mark.parametrize("name", [*UNCHANGED, "groups", "tie", "offsets", "variances", "zeros"])
def test_an_edited_number_is_still_a_difference(rerun, name):
    outcome = rerun.as_written(name)
    places = list(edits(RECORDS[name], {note.subject for note in outcome.notes}))
    assert len(places) > 10
    for *parents, last in places:
        record = copy.deepcopy(RECORDS[name])
        cells = reduce(getitem, parents, record)
        cells[last] = 1.01 * cells[last] + 0.01
        found = result_differences(record, outcome.comparison.results)
        assert any(each.kind == "result" for each in found), (parents, last)


@pytest.mark.parametrize("name", ["edge", "ones", "vector", "scores", "negative"])
@pytest.mark.parametrize("column", ["aic", "cv", "boot_loo"])
def test_a_change_excuses_only_the_rows_that_it_reaches(rerun, name, column):
    record = copy.deepcopy(RECORDS[name])
    record["table"]["rows"][0][record["table"]["columns"].index(column)] *= 1.01
    assert [each.subject for each in rerun(name, record).differences] == [f"table.{column}"]


def test_a_pick_may_move_between_scores_that_differ_in_their_last_digits(rerun):
    record = copy.deepcopy(RECORDS["near_tie"])
    for name in rerun.as_written("near_tie").comparison.table.index:
        record["picks"]["boot_632plus"] = name
        assert rerun("near_tie", record).ok


def test_changed_data_is_a_difference_whatever_else_changed(rerun):
    data = table()
    data.loc[3, "x"] += 1e-6
    outcome = rerun("vector", data=data)
    assert outcome.data_changed
    assert not outcome.ok


def test_a_record_reruns_under_the_rule_and_the_families_of_its_day(rerun):
    comparison = rerun.as_written("auto").comparison
    assert comparison.table["family"].tolist() == ["tweedie(log)"] * 2
    assert comparison.results.rule == "cv_1se_paired"
    assert rerun.as_written("no_folds").comparison.results.rule == "aicc"
    edited = rerun("plain", RECORDS["plain"] | {"rule": "cv_min"})
    assert [each.subject for each in edited.differences] == ["rule"]


def test_a_call_that_is_now_refused_says_why(rerun):
    outcome = rerun("refused")
    assert not outcome.ok
    assert not outcome.data_changed
    assert "0.1.0" in repr(outcome)
    assert "number of levels" in repr(outcome)
    assert "damaged" not in repr(outcome)
