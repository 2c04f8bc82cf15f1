"""validate() against a plain loop that calls compare() on each training set."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit
from support import simulated, small

import selreport as sr
from selreport.results.validation import can_validate

SUBSETS = sr.subsets("y ~ x + z + g")


def folded(family="gaussian", n=90, folds=5):
    rng = np.random.RandomState(1)
    return simulated(family, n).assign(
        fold=rng.permutation(np.arange(n) % folds), w=rng.randint(1, 4, n)
    )


def plain_loop(candidates, data, splits, **options):
    """Return each outer fold's winner, mean loss and number of rows."""
    folds = []
    for train, test in splits:
        inner = sr.compare(candidates, data.iloc[train], bootstrap=0, **options)
        scored = inner.evaluate(data.iloc[test]).loc[inner.best.name]
        folds.append((inner.best.name, scored["loss"], scored["n"]))
    return pd.DataFrame(folds, columns=["winner", "loss", "n"])


def by_label(data):
    return [(np.flatnonzero(data.fold != f), np.flatnonzero(data.fold == f)) for f in {*data.fold}]


def assert_matches(validation, loop):
    cv = np.average(loop.loss, weights=loop.n)
    se = np.sqrt(np.average((loop.loss - cv) ** 2, weights=loop.n) / (len(loop) - 1))
    assert (validation.cv, validation.cv_se) == pytest.approx((cv, se), rel=1e-6)
    won = validation.frequencies[lambda share: share > 0]
    assert won.to_dict() == pytest.approx(loop.winner.value_counts(normalize=True).to_dict())


def test_it_equals_a_nested_loop_of_least_squares():
    data = folded(n=60, folds=6)
    designs = [np.c_[np.ones(60), data[columns]] for columns in ([], ["x"], ["z"], ["x", "z"])]
    y, fold = data.y.to_numpy(), data.fold.to_numpy()

    def error(x, train, test):
        beta = np.linalg.lstsq(x[train], y[train], rcond=None)[0]
        return np.mean((y[test] - x[test] @ beta) ** 2)

    losses = []
    for i in range(6):
        inner = [
            sum(error(x, (fold != i) & (fold != j), fold == j) for j in range(6) if j != i)
            for x in designs
        ]
        losses.append(error(designs[np.argmin(inner)], fold != i, fold == i))
    comparison = sr.compare(sr.subsets("y ~ x + z"), data, cv="fold", rule="cv_min")
    assert comparison.validate().cv == pytest.approx(np.mean(losses), rel=1e-9)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *(("poisson", {"rule": rule}) for rule in ("cv_min", "cv_1se", "aic", "bic", "tic", "cp")),
        ("gaussian", {"var_weights": "w"}),
        ("gaussian", {"freq_weights": "w", "rule": "aicc"}),
        ("binomial", {"freq_weights": "w"}),
        ("poisson", {"family": "quasipoisson", "rule": "qaic"}),
        ("gamma", {"family": ["gamma", "lognormal"]}),
    ],
)
def test_every_rule_is_applied_as_compare_applies_it(family, options):
    data, options = folded(family), {"family": family, "cv": "fold"} | options
    validation = sr.compare(SUBSETS, data, **options).validate()
    assert_matches(validation, plain_loop(SUBSETS, data, by_label(data), **options))


@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
def test_a_splitter_is_applied_again_in_each_training_set(splitter):
    data, options = folded(), {"cv": splitter, "rule": "cv_min"}
    validation = sr.compare(SUBSETS, data, **options).validate()
    assert_matches(validation, plain_loop(SUBSETS, data, splitter.split(data), **options))


def test_leave_one_out_counts_each_copy():
    data, options = folded(n=24), {"cv": "loo", "rule": "aic"}
    weighted = sr.compare(SUBSETS, data, freq_weights="w", **options).validate()
    repeated = sr.compare(SUBSETS, data.loc[data.index.repeat(data.w)], **options).validate()
    assert (weighted.cv, weighted.cv_se) == pytest.approx((repeated.cv, repeated.cv_se))
    pd.testing.assert_series_equal(weighted.frequencies, repeated.frequencies)
    pd.testing.assert_series_equal(weighted.term_frequencies, repeated.term_frequencies)


def test_the_632plus_rule_resamples_each_training_set():
    data = folded(n=60, folds=4)
    validation = sr.compare(SUBSETS, data, cv="fold", rule="boot_632plus", bootstrap=15).validate()
    winners = [
        sr.compare(
            SUBSETS, data[data.fold != f], cv=None, rule="boot_632plus", bootstrap=15, seed=f + 1
        ).best.name
        for f in range(4)
    ]
    won = validation.frequencies[lambda share: share > 0]
    assert won.to_dict() == pd.Series(winners).value_counts(normalize=True).to_dict()


def test_choosing_among_noise_earns_nothing():
    rng, own, nested = np.random.RandomState(0), [], []
    for _ in range(6):
        data = pd.DataFrame(rng.randn(40, 31), columns=["y", *(f"x{j}" for j in range(30))])
        comparison = sr.compare(sr.subsets("y ~ .", max_terms=2), data, rule="cv_min", bootstrap=0)
        null = comparison.table.cv["y ~ 1"]
        own.append(comparison.table.cv.min() / null)
        nested.append(comparison.validate().cv / null)
    assert np.mean(own) < 0.9 < 1 < np.mean(nested)


def test_one_candidate_keeps_its_own_error():
    comparison = sr.compare("y ~ x", simulated("gaussian", 3000), cv="loo", bootstrap=0)
    validation = comparison.validate()
    assert (validation.cv, validation.cv_se) == tuple(comparison.table.iloc[0][["cv", "cv_se"]])
    assert validation.term_frequencies.to_dict() == {"x": 1}


def test_thousands_of_outer_folds_give_way_to_ten():
    data = simulated("gaussian", 3000)
    comparison = sr.compare(["y ~ 1", "y ~ x"], data, cv="loo", rule="cv_min", bootstrap=0)
    validation = comparison.validate()
    assert validation.frequencies["y ~ x"] == 1
    assert validation.cv == pytest.approx(comparison.table["cv"]["y ~ x"])
    assert "training set of 10-fold" in validation.description


def test_what_cannot_be_validated_says_why():
    without = sr.compare(SUBSETS, folded(), cv=None)
    assert "cv=None" in can_validate(without.results)
    with pytest.raises(sr.SelreportError, match="cv=None"):
        without.validate()
    assert np.isnan(without.validate(bootstrap=5).cv)
    many = sr.compare(["y ~ 1", "y ~ x"], folded(n=200), cv=LeaveOneOut())
    with pytest.raises(sr.SelreportError, match="40,000 refits"):
        many.validate()


@pytest.mark.parametrize("bootstrap", [-1, 2.5, "auto", True, 10**6])
def test_a_bad_number_of_resamples_is_refused(bootstrap):
    with pytest.raises(sr.SelreportError, match="bootstrap"):
        sr.compare("y ~ x", small(), cv=4).validate(bootstrap)


def test_a_criterion_chooses_where_a_training_set_cannot_be_split():
    data = folded(folds=2)
    validation = sr.compare(SUBSETS, data, cv=2, groups="fold", bootstrap=0).validate()
    assert_matches(validation, plain_loop(SUBSETS, data, by_label(data), cv=None))
    assert "2 cases where the rule had no pick" in validation.description


def test_the_result_is_cached_frozen_and_the_same_in_parallel():
    comparison = sr.compare(SUBSETS, folded(), bootstrap=0)
    validation = comparison.validate(70)
    assert comparison.validate(70) is validation
    metrics = validation.metrics
    metrics.iloc[:] = 0
    assert validation.metrics.all(axis=None)
    with pytest.raises(AttributeError):
        validation.cv = 0
    parallel = sr.compare(SUBSETS, folded(), bootstrap=0, n_jobs=2).validate(70)
    for other in (parallel, pickle.loads(pickle.dumps(comparison)).validate(70)):
        assert other.cv == validation.cv
        pd.testing.assert_frame_equal(other.metrics, validation.metrics, check_exact=True)


@pytest.mark.parametrize(
    "candidates",
    [
        lambda: sr.lasso("y ~ x + z + g", alphas=[1, 0.3, 0.1, 0.03]),
        lambda: [sr.ridge("y ~ x + z + g", alphas=[10, 1, 0.1]), "y ~ x"],
        lambda: [sr.stepwise("y ~ x + z + g"), sr.screen("y ~ x + z + g", top=2)],
        lambda: sr.best_subset("y ~ x + z + g"),
    ],
)
def test_paths_and_searches_are_repeated_whole(candidates):
    data, options = folded("poisson"), {"family": "poisson", "cv": "fold"}
    comparison = sr.compare(candidates(), data, **options)
    assert_matches(comparison.validate(), plain_loop(candidates(), data, by_label(data), **options))
    np.testing.assert_allclose(comparison.evaluate(data).loss, comparison.table.train_err)
    assert comparison.validate(10).metrics.optimism["deviance"] < 0
    for by in ("aicc", "stacking"):
        average = comparison.average(by)
        params = sum(
            weight * comparison[name].params.reindex(average.params.index, fill_value=0)
            for name, weight in average.weights.items()
        )
        np.testing.assert_allclose(average.params, params, atol=1e-7)


def test_too_many_copies_for_inner_folds_are_refused_with_a_remedy_that_works():
    data = folded(n=30).assign(w=10**7)
    options = {"cv": "loo", "bootstrap": 0, "freq_weights": "w"}
    with pytest.raises(sr.LimitError, match="'aicc'"):
        sr.compare(["y ~ 1", "y ~ x"], data, **options).validate()
    comparison = sr.compare(["y ~ 1", "y ~ x"], data, rule="aicc", **options)
    assert comparison.validate().cv == pytest.approx(comparison.table.loc["y ~ x", "cv"])


def test_very_many_rows_are_validated_on_four_folds():
    comparison = sr.compare(["y ~ 1", "y ~ x"], simulated("gaussian", 100_000), bootstrap=0)
    validation = comparison.validate()
    assert "4-fold" in validation.description
    assert validation.cv == pytest.approx(comparison.table["cv"]["y ~ x"])
