"""What users get from the families that have several linear predictors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from joint_data import JOINT, LEVELS, joint_data, left_side
from scipy import stats
from scipy.linalg import block_diag, sqrtm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import dataset

import selreport as sr

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")


def compare(candidates, data, family, **options):
    return sr.compare(candidates, data, family=family, **({"cv": None, "bootstrap": 0} | options))


def messages(comparison, code):
    return [each.message for each in comparison.findings if each.code == code]


def test_zero_inflated_inference_equals_statsmodels():
    data = joint_data("zi_poisson").assign(e=np.linspace(1, 2, 300), site=np.arange(300) // 5)
    comparison = compare("y ~ x | z", data, "zi_poisson", exposure="e")
    x, z = sm.add_constant(data[["x"]]), sm.add_constant(data[["z"]])
    model = sm.ZeroInflatedPoisson(data["y"], x, z, exposure=data["e"])
    peer, fit, order = model.fit(gtol=1e-9, maxiter=500, disp=False), comparison.best, [2, 3, 0, 1]
    assert list(fit.params.index) == ["count: Intercept", "count: x", "zero: Intercept", "zero: z"]
    np.testing.assert_allclose(fit.params, peer.params.iloc[order], 1e-5)
    np.testing.assert_allclose(fit.predict(data), peer.predict(), 1e-5)
    np.testing.assert_allclose(fit.predict(part="count"), peer.predict(which="mean-main"), 1e-5)
    np.testing.assert_allclose(
        fit.predict(data, part="zero"), 1 - peer.predict(which="prob-main"), 1e-5
    )

    at = peer.params.to_numpy()
    bread = np.linalg.inv(-sm.tools.numdiff.approx_hess(at, model.loglike))
    scores = sm.tools.numdiff.approx_fprime(at, model.loglikeobs, centered=True)
    sums = pd.DataFrame(scores).groupby(data["site"]).sum().to_numpy()
    grouped = compare("y ~ x | z", data, "zi_poisson", exposure="e", groups="site").best
    for got, want in [
        (fit.cov_params(), bread),
        (fit.cov_params("HC0"), bread @ scores.T @ scores @ bread),
        (grouped.cov_params("cluster"), bread @ sums.T @ sums @ bread * 60 / 59),
    ]:
        np.testing.assert_allclose(got, want[np.ix_(order, order)], 1e-3, 1e-7)
    half = 1.959964 * np.sqrt(np.diag(grouped.cov_params("cluster")))  # normal, as for a Poisson
    np.testing.assert_allclose(grouped.conf_int(kind="cluster")[1] - grouped.params, half, 1e-6)
    assert comparison.table["df_tic"].item() == pytest.approx(
        np.trace(bread @ scores.T @ scores), 1e-4
    )
    slopes = sm.tools.numdiff.approx_fprime(at, lambda b: np.log(model.predict(b)), centered=True)
    upper = peer.predict() * np.exp(1.959964 * np.sqrt(((slopes @ bread) * slopes).sum(axis=1)))
    np.testing.assert_allclose(fit.predict_interval()["upper"], upper, 1e-4)


def test_a_hurdle_is_its_two_parts():
    data = joint_data("hurdle_lognormal")
    fit = compare(sr.Candidate("y ~ x", zero="~ z"), data, "hurdle_lognormal").best
    zero = compare("I(y == 0) ~ z", data, "binomial").best
    amount = compare("y ~ x", data[data["y"] > 0], "lognormal").best
    assert fit.name == fit.formula == "y ~ x | z"
    assert fit.aic == pytest.approx(zero.aic + amount.aic)
    np.testing.assert_allclose(fit.params.iloc[:4], [*amount.params, *zero.params], 1e-7)
    np.testing.assert_allclose(fit.predict(data, part="amount"), amount.predict(data), 1e-7)
    np.testing.assert_allclose(fit.predict(), amount.predict(data) * (1 - zero.predict()), 1e-7)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_equals_statsmodels(link):
    data = joint_data("ordinal").assign(year=lambda d: 2000 + d["z"])
    fit = compare("y ~ x + year", data, f"ordinal({link})").best
    peer = OrderedModel(data["y"], data[["x", "z"]], distr=link).fit(method="newton", disp=False)
    assert fit.params.index[0] == "threshold: low|fair"
    np.testing.assert_allclose(fit.params[["x", "year"]], peer.params[:2], 1e-5)
    np.testing.assert_allclose(fit.bse[["x", "year"]], peer.bse[:2], 1e-4)
    predicted = fit.predict(data.assign(x=data["x"].mask(data.index == 0)))
    assert list(predicted.columns) == LEVELS
    assert predicted.iloc[0].isna().all()
    np.testing.assert_allclose(predicted.iloc[1:], peer.predict()[1:], 1e-4)


@pytest.mark.parametrize("loss", ["nll", "brier", "zero_one"])
def test_losses_of_categories_and_their_no_information_error(loss):
    data = joint_data("multinomial", 90)
    comparison = compare("y ~ x + z", data, "auto", loss=loss, bootstrap=5, rule="aic")
    p, y = comparison.best.predict().to_numpy(), pd.get_dummies(data["y"]).to_numpy() * 1.0
    pairs = {
        "nll": -y @ np.log(p).T,
        "brier": ((y[:, None] - p) ** 2).sum(axis=2),
        "zero_one": 1 - y[:, p.argmax(axis=1)],
    }[loss]
    assert comparison.table["train_err"].item() == pytest.approx(pairs.diagonal().mean())
    assert comparison.table["no_info_err"].item() == pytest.approx(pairs.mean())


def test_no_information_error_moves_all_the_predictors_together():
    data = joint_data("student_t", 60)
    comparison = compare("y ~ x | z", data, "gaussian", bootstrap=5)
    mean, variance = (comparison.best.predict(part=x).to_numpy() for x in ("mean", "dispersion"))
    pairs = -stats.norm.logpdf(data[["y"]], mean, np.sqrt(variance))
    assert comparison.table["no_info_err"].item() == pytest.approx(pairs.mean())


def test_anova_tests_parts_and_boundaries():
    data = joint_data("zi_negbin", 150)
    named = {
        "plain": sr.Candidate("y ~ x", "negbin"),
        "inflated": sr.Candidate("y ~ x | 1", "zi_negbin"),
        "varying": sr.Candidate("y ~ x | z", "zi_negbin"),
    }
    comparison = compare(named, data, "gaussian")
    tests, ratios = comparison.anova(), 2 * comparison.table["loglik"].diff().iloc[1:]
    assert list(tests["test"].iloc[1:]) == ["LR at boundary", "LR"]
    np.testing.assert_allclose(tests["pvalue"].iloc[1:], stats.chi2.sf(ratios, 1) * [0.5, 1], 1e-6)
    with pytest.raises(sr.ArgumentError, match="not nested"):
        compare(["y ~ x | z", "y ~ x + z | g"], data, "zi_negbin").anova()


@pytest.mark.parametrize("family", JOINT)
def test_records_rerun_and_reports_are_written(family, tmp_path):
    data, left = joint_data(family, 120), left_side(family)
    parts = {"zero": "~ z"} if family.startswith(("zi", "hurdle")) else {}
    parts |= {"dispersion": "~ x"} if family.endswith(("negbin", "beta", "_t")) else {}
    candidates = [f"{left} ~ 1", sr.Candidate(f"{left} ~ x + z", **parts)]
    comparison = compare(candidates, data, family, cv=3, bootstrap=4, rule="cv_min")
    comparison.to_json(tmp_path / "record.json")
    assert sr.reproduce(tmp_path / "record.json", data)
    assert family in comparison.to_markdown()
    weights = comparison.average().weights
    mixed = sum(weight * comparison[name].predict(data) for name, weight in weights.items())
    np.testing.assert_allclose(comparison.average().predict(data), mixed)
    if (residuals := comparison.diagnostics().quantile_residuals) is not None:
        assert stats.kstest(residuals, "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("candidate", "family", "options", "cause"),
    [
        ("y ~ x | z", "poisson", {}, "no dispersion"),
        (sr.Candidate("y ~ x", zero="~ z"), "negbin", {}, "zero part"),
        (sr.Candidate("y ~ x", zero="z"), "zi_poisson", {}, "Give terms"),
        (sr.Candidate("y ~ x | z", zero="~ z"), "zi_poisson", {}, "too many parts"),
        ("y ~ x | offset(z)", "zi_poisson", {}, "enters the mean alone"),
        ("y ~ x | y", "zi_poisson", {}, "among the predictors"),
        ("y ~ x | z", "tweedie", {}, "power=1.5"),
        ("y ~ x", "zi_poisson", {"var_weights": np.full(300, 2)}, "exposure="),
        ("y ~ x", "truncated_poisson", {}, "hurdle_poisson"),
        ("I(y / max(y)) ~ x", "beta", {}, "exact 0 or 1"),
        ("y ~ 0 + x", "ordinal", {}, "thresholds"),
        ("g ~ x + offset(z)", "multinomial", {}, "offset"),
        ("g ~ x", "multinomial", {"loss": "mse"}, "is a category"),
        ("g ~ x", "gaussian", {}, "'multinomial'"),
        (sr.lasso("y ~ x + z"), "zi_poisson", {}, "penalty path"),
        (sr.stepwise("y ~ x:z"), "zi_poisson", {}, "margins"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(candidate, family, options, cause):
    with pytest.raises(sr.SelreportError, match=cause):
        compare(candidate, joint_data("zi_poisson"), family, **options)


def test_only_a_bar_outside_brackets_and_quotes_splits_a_formula():
    data = joint_data("zi_poisson").assign(**{"a|b": lambda d: d["z"] ** 2})
    formula = "y ~ I((x > 0) | (z > 0)) + `a|b` | 1"
    table = compare(formula, data, ["poisson", "zi_poisson"]).table
    assert list(table["k"]) == [3, 4]
    assert list(table["formula"]) == [formula.removesuffix(" | 1"), formula]


@pytest.mark.parametrize("family", JOINT)
def test_auto_finds_each_family(family):
    comparison = compare(f"{left_side(family)} ~ x + z", joint_data(family, 2000), "auto")
    assert comparison.best.family.startswith(f"{family}(")


def test_auto_drops_what_spills_outside_the_response_and_keeps_to_what_a_candidate_takes():
    table = compare("accuracy ~ dyslexia * iq", dataset("betareg", "ReadingSkills"), "auto").table
    assert list(table["family"]) == ["beta(logit)"]
    path = compare(sr.lasso("y ~ x + z", 0.1), joint_data("zi_negbin"), "auto").table
    assert set(path["family"]) == {"poisson(log)", "negbin(log)"}


def test_the_advice_on_zeros_and_on_spread_can_be_followed():
    counts = joint_data("zi_poisson", 2000)
    assert "'zi_poisson'" in messages(compare("y ~ x + z", counts, "poisson"), "excess_zeros")[0]
    assert not messages(compare("y ~ x + z", counts, "zi_poisson"), "excess_zeros")
    data, formula = dataset("MASS", "mcycle"), "accel ~ ns(times, 10)"
    plain = compare(formula, data, "gaussian")
    assert "dispersion='~ ns(times, 4)'" in messages(plain, "changing_spread")[0]
    varying = compare(sr.Candidate(formula, dispersion="~ ns(times, 4)"), data, "gaussian")
    assert varying.best.aic < plain.best.aic - 50
    assert not messages(
        compare("y ~ x + z", joint_data("student_t", 2000), "gaussian"), "changing_spread"
    )


def test_a_few_tiny_exposures_are_no_overdispersion():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "e": 1.0, "y": rng.poisson(0.3, 3000)})
    data.loc[:3, ["e", "y"]] = 0.01, 2
    comparison = compare("y ~ x", data, "poisson", exposure="e")
    assert comparison.diagnostics().dispersion > 1.5
    assert not messages(comparison, "overdispersion")


@pytest.mark.parametrize("family", ["hurdle_negbin", "ordinal", "multinomial"])
def test_coefficients_are_averaged_part_by_part(family):
    formulas = ["y ~ z", "y ~ x + g", "y ~ z + x" + " | g" * (family == "hurdle_negbin")]
    comparison = compare(formulas, joint_data(family, 60), family)
    average = comparison.average("bic")
    each = pd.DataFrame({name: comparison[name].params for name in formulas}).fillna(0)
    pd.testing.assert_series_equal(
        average.params, each @ average.weights, check_like=True, check_names=False
    )
    assert (average.bse > 0).all()


def test_cr2_takes_its_leverages_from_each_parts_curvature():
    data = joint_data("beta", 96).assign(site=np.arange(96) // 12)
    fit = compare("y ~ x", data, "beta", groups="site").best

    def each_row(beta):
        mean, precision = stats.logistic.cdf(beta[0] + beta[1] * data["x"]), np.exp(-beta[2])
        return stats.beta.logpdf(data["y"], mean * precision, (1 - mean) * precision)

    at, steps = fit.params.to_numpy(), 1e-4 * np.eye(3)[[0, 2]]
    scores = sm.tools.numdiff.approx_fprime(at, each_row, centered=True)
    bread = np.linalg.inv(-sm.tools.numdiff.approx_hess(at, lambda beta: each_row(beta).sum()))
    mean, spread = (abs(each_row(at + h) - 2 * each_row(at) + each_row(at - h)) for h in steps)
    rows = np.c_[np.ones(96), data["x"]] * np.sqrt(mean)[:, None]
    blocks = [
        block_diag(own.T @ own, other.sum())
        for own, other in zip(np.split(rows, 8), np.split(spread, 8), strict=True)
    ]
    sums = [
        np.linalg.solve(sqrtm(np.eye(3) - block @ np.linalg.inv(sum(blocks))), own.sum(axis=0))
        for block, own in zip(blocks, np.split(scores, 8), strict=True)
    ]
    np.testing.assert_allclose(fit.cov_params(), bread @ np.transpose(sums) @ sums @ bread, 1e-4)
    assert fit.wald_df().between(2, 8).all()


def test_a_hurdles_zero_part_has_the_clustered_errors_of_a_logistic_regression():
    data = joint_data("hurdle_poisson").assign(site=np.sqrt(np.arange(300)).astype(int))
    hurdle = compare("y ~ x + g", data, "hurdle_poisson", groups="site").best
    alone = compare("I(y == 0) ~ x + g", data, "binomial", groups="site").best
    np.testing.assert_allclose(hurdle.bse.filter(like="zero"), alone.bse, 1e-5)
    np.testing.assert_allclose(hurdle.wald_df().filter(like="zero"), alone.wald_df(), 1e-5)


@pytest.mark.parametrize(
    ("family", "small", "large", "added"),
    [
        ("zi_poisson", "y ~ x | 1", "y ~ x | z", ["zero: z"]),
        ("hurdle_beta", "y ~ x", "y ~ x + z", ["amount: z", "one: z", "zero: z"]),
        ("ordinal", "y ~ z", "y ~ g + z", ["g[T.b]", "g[T.c]"]),
        ("multinomial", "y ~ z", "y ~ z + x", ["car: x", "train: x"]),
        ("gamma", "y ~ x", "y ~ x | z", ["dispersion: z"]),
        ("beta", "y ~ z + offset(x / 2)", "y ~ z + x", ["x"]),
    ],
)
def test_anova_with_groups_is_the_clustered_wald_test(family, small, large, added):
    data = joint_data(family.replace("gamma", "beta")).assign(site=np.arange(300) // 10)
    comparison = compare([small, large], data, family, groups="site")
    row, fit = comparison.anova().loc[large], comparison[large]
    gaps, q = fit.params[added] - 0.5 * ("offset" in small), len(added)
    hotelling = gaps @ np.linalg.solve(fit.cov_params().loc[added, added], gaps)
    assert (row["test"], row["df"]) == ("Wald F (CR2)", q)
    df = row["df_denom"]
    assert row["statistic"] == pytest.approx(hotelling * df / (q * (df + q - 1)))
    assert df == pytest.approx(fit.wald_df()[added[0]]) if q == 1 else 10 < df < 30


def test_anova_with_groups_tests_a_boundary_on_the_parts_own_scale():
    data = joint_data("zi_poisson").assign(site=np.arange(300) // 10)
    families, options = ["poisson", "zi_poisson"], {"groups": "site"}
    comparison = compare("y ~ x | 1", data, families, **options)
    row, fit = comparison.anova().iloc[1], comparison.best
    t, df = 1 / fit.bse["zero: Intercept"], fit.wald_df()["zero: Intercept"]
    assert row["test"] == "Wald t at boundary"
    assert row["pvalue"] == pytest.approx(stats.t.sf(t, df))
    few_zeros = data.assign(y=np.random.RandomState(0).binomial(4, 0.4, 300))
    assert compare("y ~ x | 1", few_zeros, families, **options).anova()["pvalue"].iloc[1] == 1


@pytest.mark.parametrize("unknown", ["nan", "average"])
@pytest.mark.parametrize("part", [None, "zero", "count"])
def test_an_average_predicts_parts_and_unknown_rows_as_its_candidates_do(part, unknown):
    data = joint_data("zi_negbin", 200).assign(twice=lambda d: 2 * d["x"])
    candidates = ["y ~ x + z", "y ~ x + z + g", "y ~ x + twice + z"]
    comparison, new = compare(candidates, data, ["zi_poisson", "zi_negbin"]), data[:5].copy()
    new.loc[0, "g"], new.loc[1, "twice"], new.loc[2, "z"] = "new", 9, np.nan
    average, options = comparison.average(), {"part": part, "unknown": unknown}
    want = sum(w * comparison[name].predict(new, **options) for name, w in average.weights.items())
    pd.testing.assert_series_equal(average.predict(new, **options), want)
    assert want.isna().sum() == (3 if unknown == "nan" else 1)


@pytest.mark.parametrize("other", ["negbin", "hurdle_negbin"])
def test_a_part_is_not_averaged_where_its_meaning_differs(other):
    average = compare("y ~ x", joint_data("zi_negbin", 100), ["zi_negbin", other]).average()
    with pytest.raises(sr.ArgumentError, match="one meaning"):
        average.predict(part="zero")


def test_each_copy_of_a_row_gets_its_own_quantile_residual():
    data = joint_data("ordinal", 40).assign(copies=np.arange(40) % 7 + 1)
    weighted = compare("y ~ x", data, "ordinal", freq_weights="copies")
    repeated = compare("y ~ x", data.loc[data.index.repeat(data["copies"])], "ordinal")
    pd.testing.assert_series_equal(
        weighted.diagnostics().quantile_residuals, repeated.diagnostics().quantile_residuals
    )


def test_findings_advise_no_family_that_auto_has_weighed():
    comparison = compare("art ~ fem + ment", dataset("pscl", "bioChemists"), "auto")
    assert "zi_poisson(log) was left out" in comparison.results.common_scale.auto_note
    (message,) = messages(comparison, "excess_zeros")
    assert "Try family" not in message


@pytest.mark.parametrize("kind", [str, "category"])
def test_ordinal_takes_no_order_from_the_alphabet(kind):
    data = joint_data("ordinal")
    text = data.assign(y=data["y"].astype(str).astype(kind))
    with pytest.raises(sr.SelreportError, match="only in alphabetical order"):
        compare("y ~ x", text, "ordinal")
    expected = compare("y ~ x", data, "auto").table["aic"].to_numpy()
    for left in f"ordered(y, levels={LEVELS})", f"factor(y, levels={LEVELS}, ordered=TRUE)":
        assert compare(f"{left} ~ x", text, "auto").table["aic"].to_numpy() == pytest.approx(
            expected
        )
    assert list(compare("ordered(y) ~ x", text, "ordinal").best.predict(text)) == sorted(LEVELS)
    for left in "factor(y)", "factor(y, ordered=FALSE)":
        assert compare(f"{left} ~ x", text, "auto").table["k"].tolist() == [6]


def test_costs_in_whole_dollars_get_the_two_part_models():
    data = joint_data("hurdle_lognormal", n=1000)
    data["y"] = np.round(30 * data["y"])
    comparison = compare("y ~ x + z", data, "auto", rule="aic")
    fit, y = comparison.best, data["y"]
    assert "hurdle_lognormal" in fit.name
    zero, amount, variance = (fit.predict(data, part=x) for x in ("zero", "amount", "dispersion"))
    cdf = stats.lognorm(np.sqrt(variance), scale=amount * np.exp(-variance / 2)).cdf
    chance = zero * (y == 0) + (1 - zero) * (cdf(y + 0.5) - cdf(y - 0.5))
    assert comparison.table.loc[fit.name, "loglik"] == pytest.approx(np.log(chance).sum())


@pytest.mark.parametrize("family", ["student_t", "zi_poisson"])
def test_a_part_that_vanishes_is_no_separation(family):
    data = pd.DataFrame({"y": np.random.RandomState(0).binomial(4, 0.4, 200)})
    comparison = compare("y ~ 1", data, family, cv=5, bootstrap=20)
    assert messages(comparison, "boundary")
    assert not messages(comparison, "separation")


@pytest.mark.parametrize("order", [1, -1])
def test_auto_drops_what_spills_wherever_a_transform_is_listed(order):
    names = list(compare(["log(y) ~ x", "y ~ x"][::order], joint_data("beta"), "auto"))
    assert any("beta" in name for name in names)
    assert not any("inverse_gaussian" in name for name in names)


def test_auto_drops_an_outclassed_family_only_for_a_formula_that_has_every_variable():
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "z", "w"])
    data["y"] = np.exp(3 + 0.3 * data["w"] + rng.normal(0, 0.05, 300))
    named = compare("y ~ x + z", data, ["student_t", "gaussian", "lognormal"]).table["aic"]
    assert named.iloc[2] + 20 < named.iloc[0] < named.iloc[1]

    def has_t(formulas):
        return compare(formulas, data, "auto").table["family"].str.contains("student").any()

    assert not has_t(["y ~ x + z", "y ~ x"])
    assert has_t(["y ~ x + z", "y ~ w"])


def test_auto_charges_a_zero_part_in_full_only_under_a_single_formula():
    data, formula = dataset("MASS", "quine"), "Days ~ Eth + Age + Lrn"
    assert "hurdle_negbin(log)" not in set(compare(formula, data, "auto").table["family"])
    assert "hurdle_negbin(log)" in set(
        compare([formula, "Days ~ Eth"], data, "auto").table["family"]
    )


@pytest.mark.parametrize(
    ("family", "formula", "unknown"),
    [
        ("zi_poisson", "y ~ x + g", {"count", "zero"}),
        ("zi_negbin", "y ~ x + relevel(factor(g), 'c')", {"count", "zero"}),
        ("zi_poisson", "y ~ x + g | 1", set()),
        ("zi_poisson", "y ~ x | g", set()),
        ("hurdle_poisson", "y ~ x + g | 1", {"count", None}),
    ],
)
def test_a_level_of_zeros_has_a_value_only_in_the_parts_that_it_determines(
    family, formula, unknown, tmp_path
):
    rng = np.random.RandomState(1)
    data = pd.DataFrame({"x": rng.normal(size=400), "g": rng.choice(list("abcd"), 400)})
    data["y"] = (
        rng.poisson(np.exp(1 + 0.3 * data["x"])) * (rng.rand(400) < 0.7) * (data["g"] != "c")
    )
    comparison = sr.compare(formula, data, family=family, cv=None, bootstrap=0)
    comparison.best.save(tmp_path / "model.json")
    new = pd.DataFrame({"x": 0.0, "g": list("abcd")})
    for model in comparison.best, sr.load(tmp_path / "model.json"), comparison.average():
        for part in None, "count", "zero":
            missing = model.predict(new, part=part, unknown="nan").isna()
            assert missing.tolist() == [False, False, part in unknown, False]


def test_a_name_has_its_family_though_the_others_ignore_its_zero_part():
    comparison = compare("y ~ x | z", joint_data("zi_poisson"), ["poisson", "zi_poisson"])
    assert list(comparison.table.index) == ["y ~ x [poisson(log)]", "y ~ x | z [zi_poisson(log)]"]


def test_the_optimism_table_of_categories_has_their_own_measures():
    data = joint_data("multinomial")
    comparison = compare("y ~ x", data, "multinomial")
    chances = comparison.best.predict(data)
    events = data["y"].to_numpy()[:, None] == chances.columns.to_numpy()
    expected = {
        "brier": ((events - chances) ** 2).sum(axis=1).mean(),
        "zero_one": (chances.idxmax(axis=1) != data["y"].astype(object)).mean(),
    }
    metrics = comparison.validate(bootstrap=50).metrics.drop("nll")
    assert metrics["apparent"].to_dict() == pytest.approx(expected)
    assert metrics.at["brier", "optimism"] < 0


@pytest.mark.parametrize("family", [x for x in JOINT if x != "multinomial"])
@pytest.mark.parametrize("term", ["s(z, k=4)", "(1 | site)"])
def test_a_report_has_a_factors_levels_beside_a_penalised_term(family, term):
    data = joint_data(family).assign(site=lambda x: np.arange(len(x)) % 8)
    text = sr.compare(
        f"{left_side(family)} ~ g + {term}", data, family=family, cv=None, bootstrap=0
    ).to_markdown()
    assert text.count("`g: ") == data["g"].nunique()


@pytest.mark.parametrize(
    ("family", "part"), [("hurdle_negbin", "z"), ("zi_negbin", "1 | z"), ("beta", "z")]
)
def test_the_error_with_no_predictors_has_none_in_any_part(family, part):
    data = joint_data(family)
    full, empty = (
        sr.compare(x, data, family=family, cv=5, bootstrap=0) for x in (f"y ~ x | {part}", "y ~ 1")
    )
    expected = empty.table["cv"].iloc[0]
    assert full.validate().null_cv == pytest.approx(expected)
    assert full.performance()["null_loss"].iloc[0] == pytest.approx(expected)
    assert full.performance(data)["null_loss"].iloc[0] == pytest.approx(
        empty.table["train_err"].iloc[0]
    )


@pytest.mark.parametrize("order", [1, -1])
def test_formulas_that_differ_in_a_part_that_a_family_ignores_give_it_one_row(order, tmp_path):
    data, formulas = joint_data("zi_poisson"), ["y ~ x", "y ~ x | z", "y ~ x | 1"]
    comparison = compare(formulas[::order], data, ["poisson", "zi_poisson"])
    expected = {"y ~ x [poisson(log)]", *(f"{x} [zi_poisson(log)]" for x in formulas)}
    assert set(comparison.table.index) == expected
    comparison.to_json(tmp_path / "record.json")
    assert sr.reproduce(tmp_path / "record.json", data).ok
