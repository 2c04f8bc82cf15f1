"""Refits of the families that have several predictors: no leak, no lower peak, no crash."""

import numpy as np
import pandas as pd
import pytest
from joint_data import JOINT, LEVELS, joint_data, left_side
from scipy import stats
from support import dataset

import selreport as sr
from selreport.assessment.workers import numerics
from selreport.solver import joint_left_out

VARYING = {"gaussian": "student_t", "gamma": "beta", "negbin": "negbin1", "beta": "beta"}
CASES = [*((family, "") for family in JOINT), *((family, " | z") for family in VARYING)]


def case(family, bar, n, seed=0):
    data = joint_data(VARYING.get(family, family), n, seed)
    return f"{left_side(family)} ~ x + z{bar}", data


def fit(formula, data, family, **options):
    return sr.compare(formula, data, family=family, **({"cv": None, "bootstrap": 0} | options))


def codes(comparison):
    return {finding.code for finding in comparison.findings}


@pytest.mark.parametrize(("family", "bar"), CASES)
def test_batches_equal_a_plain_loop(family, bar):
    formula, data = case(family, bar, 400)
    fold = np.arange(400) % 3
    table = fit(formula, data, family, cv=fold).table
    tests = [fit(formula, data[fold != f], family).evaluate(data[fold == f]) for f in range(3)]
    looped = sum(each["loss"].item() * each["n"].item() for each in tests) / 400
    assert table["cv"].item() == pytest.approx(looped, rel=1e-7)


@pytest.mark.parametrize("n", [30, 200])
@pytest.mark.parametrize(("family", "bar"), CASES)
def test_a_folds_responses_never_change_its_predictions(family, bar, n):
    formula, data = case(family, bar, n)
    fold = np.arange(n) % 3
    changed = data.copy()
    changed.loc[fold == 0, "y"] = data["y"].sort_values().to_numpy()[: (fold == 0).sum()]
    first, second = (
        fit(formula, each, family, cv=fold, rule="aic").cv_predictions()[fold == 0]
        for each in (data, changed)
    )
    np.testing.assert_allclose(first, second, 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("family", "plain", "zero"),
    [
        ("zi_poisson", "poisson", "~ 1"),
        ("zi_poisson", "poisson", None),
        ("zi_negbin", "poisson", "~ 1"),
        ("negbin1", "poisson", None),
        ("hurdle_negbin", "hurdle_poisson", None),
        ("student_t", "gaussian", None),
        ("beta_binomial", "binomial", None),
    ],
)
def test_a_part_that_vanishes_is_a_boundary_with_the_plain_likelihood(family, plain, zero):
    # Less spread, thinner tails and fewer zeros than any of the families can give.
    data = pd.DataFrame({"y": [0, 1, 1, 1, 1, 2, 2, 2, 2, 3] * 8, "x": np.repeat(range(8), 10)})
    formula = f"{left_side(family)} ~ x"
    comparison = fit(sr.Candidate(formula, zero=zero), data, family, cv=np.arange(80) // 20)
    simpler = fit(formula, data, plain, cv=np.arange(80) // 20, loss="nll")
    assert comparison.best.llf == pytest.approx(simpler.best.llf, abs=1e-6)
    assert comparison.table["cv"].item() == pytest.approx(simpler.table["cv"].item(), abs=1e-6)
    assert "boundary" in codes(comparison)
    assert not [each for each in comparison.findings if each.severity == "serious"]
    assert comparison.best.bse.iloc[:2].notna().all()


def test_a_hurdle_with_no_zeros_is_its_amount_part():
    data = joint_data("beta")
    comparison = fit("y ~ x", data, "hurdle_gamma")
    assert comparison.best.llf == pytest.approx(fit("y ~ x", data, "gamma").best.llf)
    assert "boundary" in codes(comparison)
    assert "separation" not in codes(comparison)


@pytest.mark.parametrize("family", ["zi_poisson", "hurdle_negbin", "hurdle_gamma"])
def test_a_level_of_zeros_is_separation_and_spares_the_other_coefficients(family):
    data = joint_data(family)
    data.loc[data["g"] == "c", "y"] = 0
    comparison = fit("y ~ x + g", data, family, cv=5)
    rest = fit("y ~ x + g", data[data["g"] != "c"], family).best
    assert "separation" in codes(comparison)
    assert np.isfinite(comparison.table["cv"].item())
    assert comparison.best.llf == pytest.approx(rest.llf, abs=1e-5)
    np.testing.assert_allclose(comparison.best.bse[rest.bse.index], rest.bse, 1e-3)
    assert comparison.best.bse.filter(like="T.c").isna().all()


@pytest.mark.parametrize("family", ["ordinal", "ordinal(cloglog)", "multinomial"])
@pytest.mark.parametrize("rare", LEVELS)
def test_a_category_missing_from_a_fold_leaves_the_fit_of_the_others(family, rare):
    data = joint_data("ordinal")
    data = data[(data["y"] != rare) | (data.groupby("y", observed=True).cumcount() == 0)]
    fold = np.where(data["y"] == rare, 0, np.arange(len(data)) % 2)
    comparison = fit("y ~ x", data, family, cv=fold)
    held_out = comparison.cv_predictions()[fold == 0]
    others = fit("y ~ x", data[fold == 1], family).best.predict(data[fold == 0])
    assert "separation" in codes(comparison)
    np.testing.assert_allclose(held_out.drop(columns=rare), others, atol=1e-4)
    np.testing.assert_allclose(held_out[rare], 1e-5, rtol=0.01)


def test_a_dispersion_that_collapses_fails_and_is_never_picked():
    data = joint_data("student_t", 60)
    data.loc[0, "g"] = "alone"
    comparison = fit(["y ~ g | g", "y ~ x"], data, "gaussian", rule="aic")
    assert comparison.best.name == "y ~ x"
    assert "failed" in codes(comparison)


@pytest.mark.parametrize(("family", "bar"), [("student_t", ""), ("gaussian", " | z")])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_the_response_do_not_matter(family, bar, unit):
    formula, data = case(family, bar, 200)
    plain, scaled = (
        fit(formula, data.assign(y=(data["y"] + 1e4) * u), family, cv=3) for u in (1, unit)
    )
    assert scaled.table["cv"].item() == pytest.approx(plain.table["cv"].item() + np.log(unit))
    assert scaled.table["df_tic"].item() == pytest.approx(plain.table["df_tic"].item(), 1e-5)
    assert scaled.best.tvalues["x"] == pytest.approx(plain.best.tvalues["x"], 1e-5)


def _t_maximum(x, y, df):
    """Return the log-likelihood and the coefficients at a given df, by the EM algorithm."""
    weights = np.ones(len(y))
    for _ in range(3000):
        beta = np.linalg.solve(x.T * weights @ x, x.T * weights @ y)
        squares = (y - x @ beta) ** 2
        variance = np.mean(weights * squares)
        weights = (df + 1) / (df + squares / variance)
    return stats.t.logpdf(y, df, x @ beta, np.sqrt(variance)).sum(), beta


@pytest.mark.parametrize(("tied", "floor"), [(0, 1), (40, 3), (50, 9)])
def test_student_t_rests_on_the_lowest_floor_that_has_a_maximum(tied, floor):
    rng = np.random.RandomState(0)
    x, noise = rng.randn(60), rng.standard_t(4 if tied else 0.5, 60)
    data = pd.DataFrame({"x": x, "y": x + noise * (np.arange(60) >= tied)})
    comparison = fit("y ~ x", data, "student_t")
    loglik, beta = _t_maximum(np.c_[np.ones(60), x], data["y"].to_numpy(), floor)
    assert comparison.best.shape == pytest.approx(floor)
    assert comparison.best.llf == pytest.approx(loglik)
    np.testing.assert_allclose(comparison.best.params[:2], beta, atol=1e-6)
    assert "boundary" in codes(comparison)


@pytest.mark.parametrize("terms", ["x + z", "s(x, k=4) + z"])
def test_repeated_rows_leave_a_small_t_bootstrap_finite(terms):
    comparison = fit(f"y ~ {terms}", joint_data("student_t", 20), "student_t", bootstrap=60)
    assert np.isfinite(comparison.table["boot_632plus"].item())
    assert "not_converged" not in codes(comparison)


def test_student_t_shrugs_off_a_gross_outlier():
    data = joint_data("student_t")
    data.loc[0, "y"] = 1e12
    best = fit("y ~ x + z", data, "student_t").best
    assert best.params["x"] == pytest.approx(1.5, abs=0.25)
    each = stats.t.logpdf(data["y"], best.shape, best.predict(), np.sqrt(best.dispersion))
    assert best.llf == pytest.approx(each.sum())


@pytest.mark.parametrize("family", ["hurdle_negbin", "ordinal", "multinomial"])
def test_subsets_and_searches_equal_their_own_formulas(family):
    data = joint_data(family)
    table = fit(sr.subsets("y ~ x + z + g"), data, family, cv=3).table
    alone = fit(list(table.index), data, family, cv=3).table
    for column in "k", "loglik", "cv", "df_tic":
        np.testing.assert_allclose(table[column], alone[column], 1e-6)
    found = fit(sr.stepwise("y ~ x + z + g", criterion="bic"), data, family).best
    assert found.formula == table["bic"].idxmin()
    assert found.bic == pytest.approx(table["bic"].min())


@pytest.mark.parametrize("family", ["zi_poisson", "ordinal"])
def test_an_unseen_level_gets_the_average_effect(family):
    data = joint_data(family)
    fold = np.where(data["g"] == "c", 0, np.arange(300) % 2)
    comparison = fit("y ~ x + g", data, family, cv=fold)
    train, unseen = data[fold == 1], data[data["g"] == "c"]
    best = fit("y ~ x + g", train, family).best
    each = np.array([best.predict(unseen.assign(g=level)) for level in "ab"])
    assert "unseen_level" in codes(comparison)
    np.testing.assert_allclose(comparison.cv_predictions().loc[unseen.index], each.mean(0), 0.05)


@pytest.mark.parametrize(("family", "bar"), CASES)
def test_leave_one_out_equals_refits_and_needs_few(family, bar, monkeypatch):
    formula, data = case(family, bar, 260)
    exact = fit(formula, data, family, cv=np.arange(260))
    for by_predictors in False, True:
        monkeypatch.setattr(joint_left_out, "repays", lambda *_, answer=by_predictors: answer)
        quick = fit(formula, data, family, cv="loo")
        assert quick.table["cv"].item() == pytest.approx(exact.table["cv"].item(), abs=3e-6)
        np.testing.assert_allclose(quick.cv_predictions(), exact.cv_predictions(), 1e-4, 1e-4)
        assert quick.results.plan.procedures[0].leave_one_out_refits() < 130


def test_identical_rows_may_share_their_leave_one_out_refit():
    data, models = dataset("datasets", "InsectSprays"), sr.subsets("count ~ spray")
    shared, each = (fit(models, data, "hurdle_poisson", cv=cv) for cv in ("loo", np.arange(72)))
    np.testing.assert_allclose(shared.table["cv"], each.table["cv"], 1e-6)


def test_leave_one_out_of_a_wide_fit_needs_few_refits_but_is_not_the_default():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(1000, 27)).add_prefix("x").assign(y=rng.randint(3, size=1000))
    quick, exact, default = (
        fit("y ~ .", data, "multinomial", cv=cv) for cv in ("loo", np.arange(1000), "auto")
    )
    assert quick.table["cv"].item() == pytest.approx(exact.table["cv"].item(), abs=1e-5)
    assert next(quick.results.plan.procedures[0].leave_one_out()).holds.mean() > 0.8
    assert not default.results.plan.folds.leaves_one_out


def test_a_maximum_is_reached_where_far_rows_stretch_the_predictor():
    mammals = dataset("MASS", "mammals")
    mammals = mammals.assign(size=pd.cut(np.log(mammals["brain"]), 3, labels=False))
    comparison = sr.compare("size ~ body", mammals, family="multinomial", cv=2, bootstrap=0)
    assert comparison.best.llf == pytest.approx(-29.79715, abs=1e-5)  # nnet::multinom
    np.testing.assert_allclose(comparison.best.bse, [0.5967, 0.6143, 0.8953, 0.6145], rtol=1e-3)


@pytest.mark.parametrize("levels", [4, 12])
@pytest.mark.parametrize("zero", ["", " | x"])
def test_a_first_level_of_zeros_gets_an_amount_like_the_others_in_any_units(levels, zero):
    rng = np.random.RandomState(0)
    level, x = np.arange(360) % levels, rng.randn(360)
    y = rng.gamma(9, np.exp(0.2 * x) / 9) * (rng.rand(360) < 0.6) * (level > 0)
    labels = [f"g{i:02}" for i in level]
    amounts = []
    for unit, origin in (1, 0), (1e4, 0), (1, 2000):
        data = pd.DataFrame({"y": y * unit, "x": x + origin, "g": labels})
        best = fit(f"y ~ x + g{zero}", data, "hurdle_gamma").best
        rows = data[:levels].assign(x=origin)
        amounts.append(best.predict(rows, part="amount", unknown="average") / unit)
    np.testing.assert_allclose(amounts[1:], [amounts[0]] * 2, 1e-6)
    assert amounts[0][1:].min() < amounts[0][0] < amounts[0][1:].max()


@pytest.mark.parametrize("n", [25, 300])
def test_a_t_takes_the_row_of_a_mistyped_predictor_for_an_outlier(n):
    rng = np.random.RandomState(0)
    x = 5 + rng.randn(n)
    y = 2 * x + rng.randn(n)
    x[0] *= 100
    best = fit("y ~ x", pd.DataFrame({"x": x, "y": y}), "student_t").best
    assert best.llf > stats.t.logpdf(y, 2, 2 * x).sum()
    assert best.params["x"] == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("family", ["truncated_poisson", "hurdle_poisson"])
def test_a_diverging_count_is_held_below_a_multiple_of_the_largest(family):
    # Only the last training row has a count above 1, so the slope is infinite.
    y = np.r_[np.resize([1, family == "truncated_poisson"], 18), 1, 3, 1]
    data = pd.DataFrame({"x": np.r_[np.arange(20.0), 40], "y": y})
    fit = sr.compare("y ~ x", data, family=family, cv=None, bootstrap=0, rule="aic").best
    with np.errstate(all="ignore"):
        refit = fit._estimate.procedure.fit((np.arange(21) < 20)[None].astype(np.uint8))
        assert refit.predict().log_density()[0, -1] == pytest.approx(-3e5, rel=1e-3)


@pytest.mark.parametrize("family", ["zi_poisson", "student_t"])
@pytest.mark.parametrize("term", ["s(x, k=5)", "x + (1 | g)"])
def test_a_search_among_penalised_terms_gives_the_fit_that_it_scored(family, term):
    candidate, data = sr.stepwise(f"y ~ {term} + z"), joint_data(family)
    comparison = sr.compare(candidate, data, family=family, cv=None, bootstrap=0)
    assert comparison.best.llf == pytest.approx(comparison.table["loglik"].iloc[0], abs=1e-4)


def test_a_joint_model_may_have_no_coefficients():
    data = joint_data("truncated_poisson")
    table = sr.compare("y ~ 0 + offset(1 + x / 2)", data, family="truncated_poisson").table
    mu = np.exp(1 + data["x"] / 2)
    lost = np.log(-np.expm1(-mu)) - stats.poisson.logpmf(data["y"], mu)
    assert table["cv"].iloc[0] == pytest.approx(lost.mean())


@pytest.mark.parametrize("family", ["zi_poisson", "negbin"])
def test_a_further_part_may_not_be_empty(family):
    with pytest.raises(sr.FormulaError, match="neither terms nor an intercept"):
        sr.compare("y ~ x | 0", joint_data("zi_poisson"), family=family)


@pytest.mark.parametrize("family", ["zi_poisson", "hurdle_negbin"])
def test_runs_of_zeros_in_sorted_rows_change_no_refit(family, monkeypatch):
    def used_memory(*given, **options):  # as fresh memory is zero, which hides what is never set
        values = np.zeros(*given, **options)
        return values + 1e3 if values.dtype.kind == "f" else values

    monkeypatch.setattr(np, "empty", used_memory)
    rng = np.random.RandomState(0)
    n = 60_000  # many tiles of a design that is stored by its cells
    data = pd.DataFrame(rng.randint(9, size=(n, 2)), columns=["a", "b"]).astype("category")
    counts = rng.poisson(3 * rng.gamma(8, 1 / 8, n)) * (rng.rand(n) < 0.6)
    data = data.assign(x=rng.randn(n), y=counts, fold=np.arange(n) % 4)
    formula = "y ~ x + a * b"
    shuffled, ordered = (
        sr.compare(formula, rows, family=family, cv="fold", bootstrap=0).table[["aic", "tic", "cv"]]
        for rows in (data, data.sort_values("y"))
    )
    np.testing.assert_allclose(ordered, shuffled, rtol=1e-7)


@pytest.mark.parametrize("coded", [1, 6, 20])
def test_a_t_takes_rows_that_share_a_missing_value_code_for_outliers(coded):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.randn(200)})
    data["y"] = 2 * data["x"] + rng.randn(200) / 2
    data.loc[: coded - 1, "x"] = 99
    fit = sr.compare("y ~ x", data, family="student_t", cv=None, bootstrap=0).best
    assert fit.llf > stats.cauchy.logpdf(data["y"], 2 * data["x"], 0.4).sum()
    assert fit.params["x"] == pytest.approx(2, abs=0.15)


def test_a_weakly_inflated_resample_is_the_fit_to_its_rows():
    data, formula = dataset("pscl", "bioChemists"), "art ~ fem + mar + kid5 + phd + ment"
    options = {"family": "zi_negbin", "cv": None, "bootstrap": 0}
    draws = np.random.RandomState(0).randint(len(data), size=(16, len(data)))
    counts = np.array([np.bincount(rows, minlength=len(data)) for rows in draws])
    procedure = sr.compare(formula, data, **options).results.plan.procedures[0]
    with numerics():
        refits = (procedure.fit(counts, averaged=True).in_sample().log_density() * counts).sum(1)
    cold = [sr.compare(formula, data.iloc[rows], **options).best.llf for rows in draws]
    np.testing.assert_allclose(refits, cold, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_far_values_in_a_second_column_do_not_put_a_t_below_the_smaller_model(seed):
    rng = np.random.RandomState(seed)
    data = pd.DataFrame(rng.randn(200, 2), columns=["x", "z"])
    data["y"] = 2 * data["x"] + data["z"] / 5 + rng.randn(200)
    data.loc[:3, "x"] = data.loc[4:7, "z"] = 999
    smaller, larger = (
        sr.compare(formula, data, family="student_t", cv=None, bootstrap=0).best.llf
        for formula in ("y ~ x", "y ~ x + z")
    )
    assert larger >= smaller
