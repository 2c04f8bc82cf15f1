"""Labels, kept terms, ties, limits and bad arguments."""

import numpy as np
import pytest

import selreport as sr


def table(candidates, data, **options):
    return sr.compare(candidates, data, cv=None, bootstrap=0, **options).table


def test_labels_and_own_family(mixed):
    formula = "count ~ a + e"
    candidates = [
        sr.stepwise("count ~ a", family="poisson"),
        sr.best_subset(formula, [2, 0], family="poisson"),
        sr.screen(formula, 1, keep="e", family="poisson"),
    ]
    found = table(candidates, mixed)
    assert found["formula"].to_dict() == {
        "stepwise(count ~ a, backward, aic)": "count ~ a",
        "best_subset(count ~ a + e, size 0)": "count ~ 1",
        "best_subset(count ~ a + e, size 2)": "count ~ a + e",
        "screen(count ~ a + e, top 1, keep e)": "count ~ a + e",
    }
    assert set(found["family"]) == {"poisson(log)"}


@pytest.mark.parametrize("direction", ["backward", "forward", "both"])
def test_kept_terms_stay_with_their_margins(mixed, direction):
    search = sr.stepwise("y ~ a + e * h + t", direction, "bic", keep="h:e")
    assert table(search, mixed)["formula"].tolist() == ["y ~ a + e + h + e:h"]


@pytest.mark.parametrize("search", [sr.stepwise, sr.best_subset, sr.screen])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nothing_to_choose_from(mixed, search, family):
    assert table(search("count ~ 1"), mixed, family=family)["formula"].tolist() == ["count ~ 1"]
    found = table(search("count ~ e", keep="e"), mixed, family=family)
    assert found["formula"].tolist() == ["count ~ e"]


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
@pytest.mark.parametrize("factor", [1, 1 / 3, -1e7])
def test_ties_go_to_the_term_written_first(mixed, response, family, factor):
    data = mixed.assign(twin=mixed["a"] * factor + 0.1)
    for first, second in ("a", "twin"), ("twin", "a"):
        formula = f"{response} ~ e + {first} + h + {second} + t + w"
        candidates = [sr.stepwise(formula, direction) for direction in ("backward", "forward")]
        candidates += [sr.best_subset(formula, [1, 3, 5]), sr.screen(formula, 1)]
        for found in table(candidates, data, family=family)["formula"]:
            assert {first, second} & set(found.split()) == {first}


def test_an_exact_fit_takes_no_further_terms(noise):
    data = noise(60, 24).drop(columns="event")
    data["y"] = data["x3"] - 2 * data["x11"]
    candidates = [sr.stepwise("y ~ ."), sr.stepwise("y ~ .", "forward"), sr.best_subset("y ~ .")]
    found = table(candidates, data)["formula"]
    assert found.iloc[[0, 1, 3]].tolist() == ["y ~ x3 + x11"] * 3


def test_small_sizes_of_many_terms(noise):
    data = noise(40, 60).drop(columns="event")
    data["y"] += 3 * data["x50"] + 2 * data["x9"]
    found = table(sr.best_subset("y ~ .", [1, 2]), data)["formula"]
    assert found.tolist() == ["y ~ x50", "y ~ x9 + x50"]


@pytest.mark.parametrize(
    ("n", "p", "family", "message"),
    [
        (200, 33, "gaussian", "33 terms"),
        (200, 17, "binomial", "binomial"),
        (40, 30, "gaussian", "40 rows are too few"),
    ],
)
def test_best_subset_refuses_too_large_a_search(noise, n, p, family, message):
    with pytest.raises(sr.LimitError, match=f"{message}.*sr.stepwise"):
        sr.compare(sr.best_subset("event ~ ."), noise(n, p).drop(columns="y"), family=family)


def test_backward_selection_needs_rows(noise):
    with pytest.raises(sr.ArgumentError, match="direction='forward'"):
        sr.compare(sr.stepwise("y ~ ."), noise(20, 30))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sr.stepwise("y ~ a", "backwards"), "Did you mean 'backward'"),
        (lambda: sr.stepwise("y ~ a", criterion="cp"), "aic, aicc, bic"),
        (lambda: sr.stepwise("y ~ a", keep="b"), "'b' is not a term"),
        (lambda: sr.stepwise("y ~ a", keep=3), "keep=3"),
        (lambda: sr.screen("y ~ a", top=0), "top=0"),
        (lambda: sr.screen("y ~ a", top=2.5), "top=2.5"),
        (lambda: sr.best_subset("y ~ a", sizes=[]), "sizes is empty"),
        (lambda: sr.best_subset("y ~ a", sizes="all"), "sizes='all'"),
        (lambda: sr.best_subset("y ~ a + b", sizes=np.arange(4)), "no subset of 3 terms"),
        (lambda: sr.best_subset("y ~ a + b", sizes=range(10**12)), "sizes"),
        (lambda: sr.best_subset("y ~ a * b", sizes=1, keep="a:b"), "from 3 to 3"),
    ],
)
def test_bad_arguments(mixed, make, message):
    with pytest.raises(sr.ArgumentError, match=message):
        sr.compare(make(), mixed)


def test_sizes_that_cannot_be_iterated_are_refused():
    with pytest.raises(sr.ArgumentError, match="sizes"):
        sr.best_subset("y ~ a + b", np.array(1.5))
