"""Smooths and random effects as a procedure: REML, refits, unseen levels, and composition."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats
from support import codes, dataset

import selreport as sr
from selreport.assessment.default_splits import default_folds
from selreport.assessment.losses import Loss
from selreport.assessment.workers import numerics
from selreport.procedures.additive import Additive

FORMULA = "y ~ s(x, k = 6) + f + (1 | g) + (0 + z | h)"
ONE_FIT = {"cv": None, "bootstrap": 0, "rule": "aic"}


@pytest.fixture(autouse=True)
def as_compare_runs_the_solver():
    with numerics():
        yield


def simulated(family="gaussian", n=160, seed=0):
    rng = np.random.RandomState(seed)
    g, h = rng.randint(16, size=n), rng.randint(5, size=n)
    data = pd.DataFrame({"x": rng.rand(n), "z": rng.randn(n), "f": rng.choice(list("ab"), n)})
    eta = np.sin(5 * data["x"]) + 0.7 * rng.randn(16)[g] + 0.3 * data["z"] * rng.randn(5)[h]
    mu = np.exp(eta + 0.5)
    y = {
        "gaussian": eta + rng.randn(n) / 2,
        "poisson": rng.poisson(mu),
        "binomial": 1 * (rng.logistic(size=n) < 1.5 * eta),
        "negbin": rng.poisson(mu * rng.gamma(3, 1 / 3, n)),
        "zi_negbin": rng.poisson(mu * rng.gamma(3, 1 / 3, n)) * (np.arange(n) % 3 > 0),
        "ordinal": np.digitize(
            eta + np.resize(stats.logistic.ppf([0.1, 0.3, 0.5, 0.7, 0.9]), n), [-1, 1]
        ),
        "tweedie": rng.gamma(2 * rng.poisson(mu), 0.5),
    }.get(family.removeprefix("quasi").split("(")[0], mu * rng.gamma(5, 0.2, n))
    return data.assign(g=[f"person{j}" for j in g], h=h, y=y)


def fit_of(formula, data, **options):
    return sr.compare(formula, data, **{**ONE_FIT, **options}).best


def procedure_of(formula, data, family="gaussian"):
    rule = "qaic" if family.startswith("quasi") else "aic"
    return fit_of(formula, data, family=family, rule=rule)._estimate.procedure


def centre(fit):
    """The unpenalised coefficients at the posterior's mean."""
    shift = fit._estimate.fitted.equation.shift()
    return fit.params.to_numpy() + (0 if shift is None else shift[0, : len(fit.params)])


def training_sets(n):
    rng = np.random.RandomState(1)
    folds = [np.arange(n) % 3 != fold for fold in range(3)]
    resamples = [np.bincount(rng.randint(n, size=n), minlength=n) for _ in range(2)]
    return np.array(folds, np.uint8), np.array(resamples, np.uint8)


def test_the_variances_minimise_a_dense_laplace_criterion():
    data = simulated("poisson")
    full = procedure_of(FORMULA, data, "poisson").full
    design, y = full.model.design, data["y"].to_numpy()
    x = design.dense()

    def laplace(log_variances):
        penalty, beta = np.zeros(x.shape[1]), full.coefficients()[0]
        for block, value in zip(design.penalties, log_variances, strict=True):
            penalty[block.columns] = np.exp(-value)
        for _ in range(8):
            mu = np.exp(x @ beta)
            hessian = x.T * mu @ x + np.diag(penalty)
            beta = beta + np.linalg.solve(hessian, x.T @ (y - mu) - penalty * beta)
        ratio = np.linalg.slogdet(hessian)[1] - np.log(penalty[penalty > 0]).sum()
        return 2 * (mu - y * np.log(mu)).sum() + penalty @ beta**2 + ratio

    found = np.log(full.variances[0])
    best = optimize.minimize(laplace, found + 0.3, jac="3-point").x
    assert found == pytest.approx(best, abs=1e-3)


FAMILIES = [
    "gaussian",
    "poisson",
    "binomial(cloglog)",
    "gamma",
    "negbin",
    "tweedie",
    "quasipoisson",
]


@pytest.mark.parametrize("family", [*FAMILIES, "inverse_gaussian", "poisson(sqrt)", "ordinal"])
def test_batches_equal_a_plain_loop_and_ignore_held_out_responses(family):
    data = simulated(family)
    procedure = procedure_of(FORMULA, data, family)
    for counts in training_sets(len(data)):
        batch = procedure.fit(counts)
        assert batch.converged.all()
        changed = data.assign(y=data["y"].where(counts[-1] > 0, data["y"].max()))
        alone = procedure_of(FORMULA, changed, family).fit(counts[-1:])
        assert alone.predict().expected[:, 0] == pytest.approx(
            batch.predict().expected[:, -1], rel=1e-6
        )
        assert alone.dispersion[0] == pytest.approx(batch.dispersion[-1], rel=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma", "lognormal"])
def test_a_fold_equals_a_fit_to_its_own_rows_whose_other_levels_are_new(family):
    data, formula = simulated(family), "y ~ x + (1 | g) + (0 + z | h)"
    train = (~data["g"].isin(["person1", "person2"]) & (data["h"] != 3)).to_numpy()
    fold = procedure_of(formula, data, family).fit(train[None].astype(np.uint8))
    own = fit_of(formula, data[train], family=family)
    assert own.predict(data).to_numpy() == pytest.approx(fold.predict().mean[0], rel=1e-5)
    assert own.df == pytest.approx(fold.df[0], rel=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "lognormal"])
def test_an_unseen_level_is_integrated_out_of_the_mean_and_the_density(family):
    data = simulated(family)
    comparison = sr.compare("y ~ x + (1 | g)", data, family=family, loss="nll", **ONE_FIT)
    fit = comparison.best
    y = {"binomial": 1, "poisson": 40}.get(family, 3.0)
    new = pd.DataFrame({"x": [0.3], "g": ["stranger"], "y": [y]})
    eta = stats.norm(centre(fit) @ [1, 0.3], fit.random_effects["sd"].iloc[0])
    sigma = np.sqrt(fit.dispersion)
    given = {
        "gaussian": lambda e: (e, stats.norm.pdf(y, e, sigma)),
        "poisson": lambda e: (np.exp(e), stats.poisson.pmf(y, np.exp(e))),
        "binomial": lambda e: (special.expit(e), special.expit(e)),
        "lognormal": lambda e: (np.exp(e + sigma**2 / 2), stats.norm.pdf(np.log(y), e, sigma) / y),
    }[family]
    grid = np.linspace(-10, 10, 4001) * eta.std() + eta.mean()
    mean, density = integrate.trapezoid(np.array(given(grid)) * eta.pdf(grid), grid)
    assert fit.predict(new).iloc[0] == pytest.approx(mean, rel=1e-6)
    assert comparison.evaluate(new)["loss"].iloc[0] == pytest.approx(-np.log(density), rel=1e-6)


def few_rows_a_level(family, eta, rng):
    mu, n = np.exp(eta), len(eta)
    return {
        "poisson": rng.poisson(mu),
        "binomial": 1 * (rng.rand(n) < mu / (1 + mu)),
        "binomial(probit)": 1 * (rng.randn(n) < eta),
        "gamma": mu * rng.exponential(size=n),
        "hurdle_gamma": mu * rng.exponential(size=n) * (rng.rand(n) < 0.8),
        "negbin": rng.poisson(3 * mu * rng.gamma(2, 0.5, n)),
        "lognormal": mu * np.exp(rng.randn(n)),
    }[family]


@pytest.mark.parametrize("effect", ["(1 | g)", "(0 + z | g)", "(1 | g) + (0 + z | h)"])
@pytest.mark.parametrize(
    "family",
    ["poisson", "binomial", "binomial(probit)", "gamma", "hurdle_gamma", "negbin", "lognormal"],
)
def test_seen_and_new_levels_get_the_right_total_when_levels_have_few_rows(family, effect):
    rng, g = np.random.RandomState(0), np.arange(6000) // 4
    data = pd.DataFrame({"g": g, "h": g % 7, "z": rng.uniform(-1.5, 1.5, 6000)})
    eta = -1.5 + 0.7 * rng.randn(1500)[g] * (data["z"] if effect == "(0 + z | g)" else 1)
    data["y"] = few_rows_a_level(family, np.asarray(eta), rng)
    fit = fit_of(f"y ~ {effect}", data, family=family)
    for rows in data, data.assign(g=-1):
        assert fit.predict(rows).mean() == pytest.approx(data["y"].mean(), rel=0.03)


@pytest.mark.parametrize("family", ["gamma", "poisson", "lognormal"])
def test_a_seen_level_has_the_mean_and_the_density_of_its_exact_posterior(family):
    rng, g = np.random.RandomState(0), np.arange(1200) // 4
    data = pd.DataFrame({"g": g, "y": few_rows_a_level(family, 0.6 * rng.randn(300)[g], rng)})
    comparison = sr.compare("y ~ (1 | g)", data, family=family, loss="nll", **ONE_FIT)
    fit, grid = comparison.best, np.linspace(-7, 7, 281)[:, None]
    mu, phi = np.exp(centre(fit)[0] + fit.random_effects["sd"].iloc[0] * grid), fit.dispersion
    given = {
        "gamma": stats.gamma(1 / phi, scale=mu * phi),
        "poisson": stats.poisson(mu),
        "lognormal": stats.lognorm(np.sqrt(phi), scale=mu),
    }[family]
    density = given.pmf if family == "poisson" else given.pdf
    posterior = density(data["y"]).reshape(-1, 300, 4).prod(axis=2) * stats.norm.pdf(grid)
    posterior /= posterior.sum(axis=0)
    new = pd.DataFrame({"g": np.arange(300), "y": data["y"].to_numpy()[:300]})
    assert fit.predict(new).to_numpy() == pytest.approx(given.mean()[:, 0] @ posterior, rel=0.03)
    exact = -np.log((density(new["y"]) * posterior).sum(axis=0)).mean()
    assert comparison.evaluate(new)["loss"].iloc[0] == pytest.approx(exact, abs=0.01)


def test_nested_effects_add_their_exact_joint_variance():
    rng, b = np.random.RandomState(0), np.arange(120) // 2
    data = pd.DataFrame({"a": b // 2, "b": b})
    data["y"] = np.exp(rng.randn(30)[b // 2] + rng.randn(60)[b] + rng.randn(120))
    fit = fit_of("y ~ (1 | a/b)", data, family="lognormal")
    z, effects = fit._estimate.model.design.dense()[:, 1:], fit.random_effects
    inverse = np.linalg.inv(z.T @ z / fit.scale + np.diag(effects["sd"] ** -2))
    variance = fit.dispersion + np.einsum("ij,jk,ik->i", z, inverse, z)
    median = np.exp(fit.params.iloc[0] + z @ effects["effect"].to_numpy())
    assert fit.predict(data).to_numpy() == pytest.approx(median * np.exp(variance / 2))


def test_effects_predictions_and_the_training_error_share_their_coefficients():
    data = simulated("gamma")
    comparison = sr.compare(
        "y ~ f + (1 | g)", data, family="gamma", cv=None, bootstrap=2, rule="aic"
    )
    fit, new = comparison.best, pd.DataFrame({"f": ["a", "b"], "g": "stranger"})
    typical = np.exp(fit.params.cumsum().to_numpy())
    assert fit.effects("f")["mean"].to_numpy() == pytest.approx(typical)
    sd = fit.random_effects["sd"].iloc[0]
    assert fit.predict(new).to_numpy() == pytest.approx(typical * np.exp(sd**2 / 2))
    assert comparison.table["train_err"].iloc[0] == pytest.approx(
        comparison.evaluate(data)["loss"].iloc[0]
    )


@pytest.mark.parametrize("rival", ["y ~ x + (1 | g)", sr.ridge("y ~ x + z")])
def test_tic_makes_no_pick_where_a_candidate_has_none(rival):
    assert "tic" in sr.compare(["y ~ x", "y ~ z"], simulated(), **ONE_FIT).picks
    assert "tic" not in sr.compare(["y ~ x", rival], simulated(), **ONE_FIT).picks


@pytest.mark.parametrize(
    ("formula", "term"), [("y ~ 0 + (1 | g)", "(1 | g)"), ("y ~ x + s(x)", "s(x)")]
)
def test_a_term_with_no_unpenalised_part_of_its_own_is_tested_by_its_variance(formula, term):
    row = fit_of(formula, simulated("gamma"), family="gamma").drop1().loc[term]
    assert row["test"] == "REML LR" and row["pvalue"] < 0.01


def test_a_quasi_family_tests_a_variance_much_as_its_parent_does_on_the_parent_s_data():
    rng, g = np.random.RandomState(0), np.arange(1200) // 40
    data = pd.DataFrame({"g": g, "y": rng.poisson(np.exp(1 + 0.1 * rng.randn(30)[g]))})
    parent = fit_of("y ~ (1 | g)", data, family="poisson").drop1()["statistic"].iloc[0]
    quasi = fit_of("y ~ (1 | g)", data.assign(y=7 * data["y"]), family="quasipoisson", rule="qaic")
    assert parent > 5 and quasi.drop1()["statistic"].iloc[0] == pytest.approx(parent, rel=0.2)


def test_sparse_products_of_the_border_give_the_fit_of_dense_ones(monkeypatch):
    data = simulated("gamma")
    dense = fit_of(FORMULA, data, family="gamma").predict_interval(data)
    monkeypatch.setattr("selreport.solver.bordered._WIDE", 1)
    monkeypatch.setattr("selreport.solver.bordered._SPARSE", 1)
    sparse = fit_of(FORMULA, data, family="gamma").predict_interval(data)
    assert sparse.to_numpy() == pytest.approx(dense.to_numpy())


def test_a_level_for_each_row_is_no_change_of_spread():
    data = pd.DataFrame({"y": np.random.default_rng(0).gamma(3, size=600), "id": range(600)})
    assert "changing_spread" not in codes(
        sr.compare("y ~ (1 | id)", data, **ONE_FIT), "y ~ (1 | id)"
    )


def test_held_out_levels_get_the_right_total():
    rng, g = np.random.RandomState(0), np.arange(4000) // 4
    data = pd.DataFrame({"y": rng.poisson(np.exp(-1.5 + 0.7 * rng.randn(1000)[g])), "g": g})
    comparison = sr.compare("y ~ (1 | g)", data, family="poisson", groups="g", cv=4, bootstrap=0)
    assert comparison.performance()["ratio"].iloc[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_variance_of_zero_gives_the_plain_model(family):
    data = simulated(family)
    twins = pd.concat([data.assign(g="a"), data.assign(g="b")], ignore_index=True)
    comparison = sr.compare(["y ~ x", "y ~ x + (1 | g)"], twins, family=family, **ONE_FIT)
    plain, mixed = comparison.table[["df", "k", "loglik"]].to_numpy()
    assert mixed == pytest.approx(plain, abs=1e-8)
    assert not comparison["y ~ x + (1 | g)"].random_effects.to_numpy().any()
    assert comparison.best.name == "y ~ x"


def test_frequency_weights_equal_repeated_rows():
    data = simulated("poisson").assign(w=np.resize([1, 3, 2], 160))
    columns = ["df", "k", "loglik", "cv"]
    weighted, repeated = (
        sr.compare(
            FORMULA, rows, family="poisson", cv=rows.index % 4, bootstrap=0, rule="aic", **more
        )
        for rows, more in [
            (data, {"freq_weights": "w"}),
            (data.loc[data.index.repeat(data["w"])], {}),
        ]
    )
    assert weighted.table[columns].to_numpy() == pytest.approx(repeated.table[columns].to_numpy())


def test_copies_in_a_resample_do_not_roughen_a_smooth():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"x": rng.rand(200), "y": rng.randn(200), "g": np.arange(200) // 4})
    counts = rng.multinomial(200, np.ones(200) / 200, 30)
    refits = procedure_of("y ~ s(x, k = 30) + (1 | g)", data).fit(counts, averaged=True)
    copied = fit_of("y ~ s(x, k = 30) + (1 | g)", data.loc[data.index.repeat(counts[0])])
    assert refits.df.mean() < 8 and copied.df > 25


def test_resamples_in_single_precision_are_within_their_tolerance():
    data = simulated("poisson", 2500)
    procedure, counts = procedure_of("y ~ s(x) + s(z)", data, "poisson"), training_sets(2500)[1]
    quick, exact = (procedure.fit(counts, averaged) for averaged in (True, False))
    distance = (quick.predict().eta - exact.predict().eta) ** 2 * exact.predict().mean * counts
    assert 0 < distance.sum(axis=1).max() < 0.03**2


def test_a_held_penalty_is_a_ridge_whose_trace_covariance_df_finds():
    data = simulated()
    fit = fit_of("y ~ x + (1 | g)", data)
    held = Additive(fit._estimate.model, np.array([7.0])).full
    x = held.model.design.dense()
    hat = x @ np.linalg.solve(x.T @ x + np.diag([0, 0] + [7] * 16), x.T)
    assert held.predict().mean[0] == pytest.approx(hat @ data["y"])
    assert held.charged_df[0] == pytest.approx(np.trace(hat))
    assert held.leverage(np.ones((1, 160)))[0] == pytest.approx(hat.diagonal())
    assert fit.covariance_df(40) == pytest.approx(fit.df, abs=0.5)


def test_the_charge_for_a_variance_is_that_of_the_balanced_one_way_model():
    data = dataset("lme4", "Dyestuff")
    ratio = stats.f_oneway(*data.groupby("Batch")["Yield"].agg(list)).statistic
    row = sr.compare("Yield ~ (1 | Batch)", data, **ONE_FIT).table.iloc[0]
    # The shrinkage 1 - 1/F has the variance (2/5 + 2/24) / F^2, and scales 5 F of squares.
    assert row["df"] == pytest.approx(1 + 5 * (1 - 1 / ratio))
    assert row["k"] - row["df"] - 1 == pytest.approx(5 * (2 / 5 + 2 / 24) / ratio, rel=1e-5)


def test_sparse_storage_gives_the_fit_of_dense(monkeypatch):
    data = simulated("poisson", 900).assign(many=np.arange(900) % 70, more=np.arange(900) // 10)
    formula = "y ~ g + s(x, by = f) + (1 | many) + (1 | more)"
    monkeypatch.setattr("selreport.solver.storage._SPARSE_FROM", 0)
    monkeypatch.setattr("selreport.solver.storage._SAFE_GAIN", 1e-9)
    monkeypatch.setattr("selreport.solver.storage._THIN", 0.6)
    sparse = fit_of(formula, data, family="poisson").predict_interval(data)
    monkeypatch.undo()
    monkeypatch.setattr("selreport.solver.bordered._THIN", 0)
    dense = fit_of(formula, data, family="poisson").predict_interval(data)
    assert sparse.to_numpy() == pytest.approx(dense.to_numpy(), rel=1e-5)


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_stepwise_finds_the_best_subset_and_its_refits_are_that_model(direction):
    data, formula = simulated("poisson"), "y ~ s(x) + s(z) + f + (1 | g) + (1 | h)"
    everything = sr.compare(sr.subsets(formula), data, family="poisson", **ONE_FIT)
    found = fit_of(sr.stepwise(formula, direction), data, family="poisson")
    assert found.aic == pytest.approx(everything.table["aic"].min())
    assert found.formula == everything.best.formula
    whole = found._estimate.procedure.full
    assert whole.predict().mean[0] == pytest.approx(found.fittedvalues.to_numpy(), rel=1e-5)


def test_a_whole_comparison_validates_averages_and_names_no_individual(tmp_path):
    data = simulated("poisson").assign(e=np.linspace(1, 2, 160))
    candidates = [sr.nested("y ~ s(x) + f + (1 | g)"), sr.stepwise("y ~ z + s(x) + (1 | g)")]
    comparison = sr.compare(
        candidates, data, family="poisson", exposure="e", cv=3, bootstrap=5, rule="cv_min"
    )
    assert comparison.validate(bootstrap=3).term_frequencies["(1 | g)"] == 1
    assert comparison.evaluate(data.assign(g="stranger"))["loss"].notna().all()
    average = comparison.average("aic")
    means = [comparison[name].predict(data) * w for name, w in average.weights.items()]
    assert average.predict(data).to_numpy() == pytest.approx(sum(means).to_numpy())
    comparison.to_json(path := tmp_path / "record.json")
    comparison.to_html(tmp_path / "report.html")
    for text in (
        path.read_text(),
        (tmp_path / "report.html").read_text(),
        comparison.best.summary(),
    ):
        assert "person" not in str(text).replace("a person", "") and "s(x)[0]" not in str(text)
    assert "Smooths and random effects" in (tmp_path / "report.html").read_text()
    assert json.loads(path.read_text()) and sr.reproduce(path, data).ok


def test_an_unseen_level_is_integrated_out_of_a_zero_inflated_count():
    data = simulated("zi_negbin", 400)
    comparison = sr.compare("y ~ x + (1 | g)", data, family="zi_poisson", loss="nll", **ONE_FIT)
    fit, new = comparison.best, pd.DataFrame({"x": 0.3, "g": "stranger", "y": [0, 9]})
    count, zero = fit.params.to_numpy().reshape(2, 2) @ [1, 0.3]
    zero, sd = special.expit(zero), fit.random_effects["sd"].iloc[0]
    grid = np.linspace(-10, 10, 2001)
    given = stats.poisson.pmf([[0], [9]], np.exp(count + sd * grid))
    density = (1 - zero) * integrate.trapezoid(given * stats.norm.pdf(grid), grid) + [zero, 0]
    assert fit.predict(new).to_numpy() == pytest.approx((1 - zero) * np.exp(count + sd**2 / 2))
    assert fit.predict(new, part="count").to_numpy() == pytest.approx(np.exp(count + sd**2 / 2))
    assert comparison.evaluate(new)["loss"].iloc[0] == pytest.approx(-np.log(density).mean())


def test_a_resample_of_several_predictors_ignores_the_rows_left_out():
    data, formula = simulated("zi_negbin", 400), "y ~ s(x, k = 5) + (1 | g)"
    counts = training_sets(400)[1]
    changed = data.assign(y=data["y"].where(counts[1] > 0, 0))
    batch = procedure_of(formula, data, "zi_negbin").fit(counts).predict()
    alone = procedure_of(formula, changed, "zi_negbin").fit(counts[1:]).predict()
    assert alone.mean[0] == pytest.approx(batch.mean[1], rel=1e-5)


def test_parts_that_vanish_once_the_effects_are_in_leave_the_plain_fit():
    data, formula = simulated("poisson", 240), "y ~ s(x) + (1 | g) + (0 + z | h)"
    comparison = sr.compare(formula, data, family="zi_negbin", **ONE_FIT)
    assert [each.code for each in comparison.findings].count("boundary") == 2
    assert comparison.best.llf == pytest.approx(
        fit_of(formula, data, family="poisson").llf, abs=0.01
    )


def test_a_basis_that_is_too_small_is_found():
    data = dataset("MASS", "mcycle")
    comparison = sr.compare(
        ["accel ~ s(times, k = 4)", "accel ~ s(times, k = 20)"], data, **ONE_FIT
    )
    assert "small_basis" in codes(comparison, "accel ~ s(times, k = 4)")
    assert "small_basis" not in codes(comparison, "accel ~ s(times, k = 20)")


def test_groups_without_their_random_effect_are_found():
    comparison = sr.compare(["y ~ s(x)", "y ~ s(x) + (1 | g)"], simulated(), groups="g", **ONE_FIT)
    assert [x.candidate for x in comparison.findings if x.code == "unmodelled_groups"] == [
        "y ~ s(x)"
    ]


def few_binary_rows():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    return data.assign(y=rng.random(40) < special.expit(2 * data["a"] + data["b"]))


def test_reml_prefers_a_finite_minimum_to_curves_that_separate_by_chance():
    curves, lines = (
        fit_of(formula, few_binary_rows(), family="binomial")
        for formula in ("y ~ s(a) + s(b)", "y ~ a + b")
    )
    assert curves.llf == pytest.approx(lines.llf)


@pytest.mark.parametrize("candidates", ["y ~ s(a)", sr.subsets("y ~ s(a) + b", keep="s(a)")])
def test_separation_by_a_curve_is_found_and_its_predictions_are_bounded(candidates):
    data = few_binary_rows().assign(y=lambda rows: rows["a"].abs() < 0.7)
    comparison = sr.compare(candidates, data, family="binomial", cv=4, bootstrap=0, rule="aic")
    found = [x for x in comparison.findings if (x.code, x.severity) == ("separation", "serious")]
    assert found
    assert all("REML takes their penalty" in each.message for each in found)
    assert (comparison.table["cv"] < -2 * np.log(1e-5) * 4 / 40).all()  # four wrong rows


def test_crossed_effects_are_too_costly_to_leave_out_each_row():
    rows = np.arange(400)
    data = pd.DataFrame({"y": np.sin(rows), "a": rows % 199, "b": rows % 150})
    sample = fit_of("y ~ (1 | a)", data)._estimate.common_scale.sample
    assert default_folds([procedure_of("y ~ (1 | a)", data)], sample, Loss("deviance"))[0] == "loo"
    assert (
        default_folds([procedure_of("y ~ (1 | a) + (1 | b)", data)], sample, Loss("deviance"))[0]
        == 10
    )


def test_separation_by_a_factor_recommends_a_random_effect_which_cures_it():
    data = simulated("poisson")
    data.loc[data["g"] == "person3", "y"] = 0
    comparison = sr.compare(
        ["y ~ s(x) + g", "y ~ s(x) + (1 | g)"], data, family="poisson", **ONE_FIT
    )
    (finding,) = (each for each in comparison.findings if each.code == "separation")
    assert finding.candidate == "y ~ s(x) + g" and "(1 | g)" in finding.message


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda c, d: c.best.to_statsmodels(), "no smooths or random effects"),
        (lambda c, d: c.best.cov_params("HC3"), "only the 'bayesian'"),
        (lambda c, d: c.average("aic").params, "has smooths or random"),
        (lambda c, d: sr.compare("y ~ x | (1 | g)", d), "other than the mean's"),
        (lambda c, d: sr.compare(["y ~ x", "y ~ s(x)"], d, rule="tic"), "have no TIC"),
        (lambda c, d: c.anova(), "is penalised"),
        (lambda c, d: sr.compare(sr.lasso("y ~ z + s(x)"), d), "can't take s"),
        (lambda c, d: sr.compare(sr.best_subset("y ~ z + s(x)"), d), "best_subset can't take"),
        (lambda c, d: sr.compare(sr.screen("y ~ z + (1 | g)", 1), d), "screen can't take"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(action, message):
    data = simulated()
    with pytest.raises(sr.SelreportError, match=message):
        action(sr.compare(["y ~ x", FORMULA], data, **ONE_FIT), data)


def test_a_truncated_count_has_the_dispersion_that_minimises_laplace_s_criterion():
    # Its intercept and dispersion lie along a ridge, so neither can be chosen with the other held.
    rng, g = np.random.RandomState(0), np.repeat(np.arange(8), 60)
    y = rng.poisson(rng.gamma(1, np.exp(0.5 + 0.6 * rng.normal(size=8)[g])))
    g, y = g[y > 0], y[y > 0]

    def by_level(eta, alpha):
        count = 1 / alpha, 1 / (1 + alpha * np.exp(eta[g]))
        return -np.bincount(g, stats.nbinom.logpmf(y, *count) - stats.nbinom.logsf(0, *count))

    data = pd.DataFrame({"g": g.astype(str), "y": y})
    fit = sr.compare("y ~ (1 | g)", data, family="truncated_negbin", **ONE_FIT).best
    sd = fit.random_effects["sd"].iloc[0]

    def criterion(log_alpha):
        alpha, step, b = np.exp(log_alpha), 1e-3, np.zeros(9)
        z, penalty = np.c_[np.ones(8), np.eye(8)], np.r_[0, np.full(8, sd**-2)]
        for _ in range(12):
            low, here, high = (by_level(z @ b + h, alpha) for h in (-step, 0, step))
            slope, bend = (high - low) / (2 * step), (high - 2 * here + low) / step**2
            b -= np.linalg.solve(z.T * bend @ z + np.diag(penalty), z.T @ slope + penalty * b)
        return 2 * here.sum() + penalty @ b**2 + np.log1p(bend * sd**2).sum()

    expected = optimize.minimize_scalar(criterion, bounds=(-1, 1)).x
    assert fit.params["dispersion: Intercept"] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("family", ["tweedie", "negbin"])
def test_a_level_of_zeros_has_no_say_in_the_shape(family):
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"f": rng.choice([*"abc"], 300), "x": rng.randn(300)})
    sizes = rng.gamma(2, 1, 300) if family == "tweedie" else rng.poisson(2, 300)
    data["y"] = rng.poisson(np.exp(np.sin(2 * data["x"]))) * sizes * (data["f"] != "a")
    whole, others = (
        sr.compare("y ~ f + s(x, k=6, bs='cr')", rows, family=family, **ONE_FIT).best.shape
        for rows in (data, data[data["f"] != "a"])
    )
    assert whole == pytest.approx(others, rel=0.02)
