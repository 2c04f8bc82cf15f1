"""The default's figures in docs/evidence.md on fewer runs, each beside a method that fails them."""

import numpy as np
import pandas as pd
import pytest
import run
from studies import calibration, contest, groups, noise, page, real_tables, seeds
from studies.monte_carlo import Estimate


def test_regret_is_in_percent_and_capped():
    errors = pd.Series([2.0, 2.1, 9.0, np.nan])
    assert list(contest.regrets(errors, "deviance")) == pytest.approx([0, 5, 50, 50])
    assert list(contest.regrets(errors, "nll")) == pytest.approx([0, 20, 50, 50])


def test_agreement_counts_pairs_of_different_runs():
    assert contest.agreement(pd.Series(list("aaab"))) == 3 / 6


def test_on_real_tables_the_default_predicts_well_and_knows_how_sure_it_is():
    names = ("gpa2", "CollegeDistance", "beauty")
    tables = [table for table in real_tables.TABLES if table.data[1] in names]
    results = real_tables.simulate(runs=6, tables=tables, sizes=(100,))
    assert real_tables.relative_regret(results).mean < 1.25
    assert real_tables.relative_regret(results, "cv_1se").mean > 1.25
    assert not results["seed"].any()
    runs, cells = real_tables.certainty(results)
    assert runs["covered"].mean() >= 0.9 > (runs["miss"] <= runs["half_width"] / 2).mean()
    assert abs(cells["stated"].mean() - cells["true"].mean()) < 0.15


def test_the_empty_model_wins_on_noise_where_aicc_fails():
    results = noise.simulate(runs=100, cases=("Subsets", "30 groups"))
    assert Estimate.of(results["cv_score"]).above(0.6)
    assert Estimate.of(results["aicc"]).below(0.6)


def test_the_interval_covers_new_groups_only_if_told_of_them():
    told, untold = (groups.simulate(24, (30,), ("gaussian",), name) for name in ("group", None))
    assert told["covered"].mean() >= 0.9 > untold["covered"].mean()


def test_the_seed_changes_ten_folds_of_groups_but_not_the_default():
    assert not seeds.in_groups(30, 10, runs=8)["changed"].any()
    assert seeds.in_groups(30, 10, runs=8, cv=10)["changed"].any()


def test_the_default_lasso_is_not_overshrunk():
    slopes, _ = calibration.simulate(runs=0)
    assert 0.8 < slopes["cv_score"] < 1.2 < slopes["cv_1se_paired"]


def test_running_one_study_keeps_the_other_sections(tmp_path):
    earlier = "# Evidence\n\nOld.\n\n## A\n\nstale\n\n## B\n\nkept\n\ntoo\n"
    run.write([page.Section(title, ["new"], [], {}) for title in "CA"], earlier, tmp_path)
    text = (tmp_path / "evidence.md").read_text(encoding="utf-8")
    assert text.endswith("\n\n## A\n\nnew\n\n## B\n\nkept\n\ntoo\n\n## C\n\nnew\n")
