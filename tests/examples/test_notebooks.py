"""Each notebook runs from top to bottom, and what its prose says is true."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import selreport as sr

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, folder, variables):
    """Execute a notebook in `folder`, and return some of its variables."""
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)
    values = ", ".join(f"{variable}={variable}" for variable in variables.split())
    save = (
        f"import pathlib, pickle\npathlib.Path('saved').write_bytes(pickle.dumps(dict({values})))"
    )
    notebook.cells.append(nbformat.v4.new_code_cell(save))
    nbclient.execute(notebook, cwd=str(folder), timeout=600)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                assert "Warning" not in output.text
    return SimpleNamespace(**pickle.loads((folder / "saved").read_bytes()))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_stored_notebook_is_small_and_clean_and_was_run_in_order(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert path.stat().st_size < 300_000
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        output.get("data", {}).pop("image/png", None)
        assert not re.search(r"site-packages|/(home|tmp|Users)/", str(output))


def includes_one(table, measure="ratio"):
    return ((table[f"{measure}_lower"] < 1) & (table[f"{measure}_upper"] > 1)).all()


def test_insurance(tmp_path):
    got = run("insurance", tmp_path, "comparison train test scores by_plan renewals rerun")
    best = got.comparison.best
    assert got.train["year"].max() < got.test["year"].min()
    assert best.name == "credibility"
    assert "fixed_prediction" in {finding.code for finding in got.comparison.findings}
    rates = best.effects("age", by="sex").pivot(index="value", columns="by", values="mean")
    assert (rates["female"] > rates["male"]).loc[20:40].all()

    gini = got.scores["gini"]
    assert includes_one(got.scores) and includes_one(got.by_plan)
    assert gini["factors"] > 2 * gini["incumbent"]
    assert gini["credibility"] > 1.5 * gini["factors"]
    for side in (
        got.test[got.renewals > 1.5 * got.test["incumbent"]],
        got.test[got.renewals < 0.5 * got.test["incumbent"]],
    ):
        claims, new, old = (
            side["claims"].sum(),
            got.renewals[side.index].sum(),
            side["incumbent"].sum(),
        )
        assert abs(claims - new) < abs(claims - old) / 4
    assert got.renewals.sum() == pytest.approx(got.scores.loc["credibility", "expected"])
    assert got.rerun.ok


def test_ecology(tmp_path):
    got = run("ecology", tmp_path, "chicks comparison zeros final")
    table, best = got.comparison.table, got.comparison.best
    assert len(got.chicks) == 403
    assert (table["cv_diff"] <= 2 * table["cv_diff_se"]).all()
    aicc = table.set_index("family")["aicc"]
    assert (
        aicc["negbin(log)"] < aicc["hurdle_negbin(log)"] < aicc.filter(like="poisson").min() - 100
    )

    gap = (got.zeros["observed"] - got.zeros["expected"]) / got.zeros["se"]
    assert gap["ticks [poisson(log)]"] > 2
    assert abs(gap["ticks [negbin(log)]"]) < 1
    assert gap.filter(like="hurdle").to_numpy() == pytest.approx(0, abs=0.01)

    assert best.family == "hurdle_negbin(log)"
    assert best.params["count: altitude"] < 0 < best.params["zero: altitude"]
    assert list(best.effects("year").sort_values("mean")["value"]) == [1997, 1995, 1996]
    assert got.final.best.family == "negbin(log)"
    assert sr.reproduce(tmp_path / "grouse_ticks.html", got.chicks).ok


def test_clinical(tmp_path):
    got = run("clinical", tmp_path, "women comparison performance subgroups")
    best = got.comparison.best
    assert best.name == got.performance["auc"].idxmax() == "smooth"
    assert len(got.women) - best.nobs == got.women["bmi"].isna().sum() == 3
    assert best.term_df["s(glucose)"] == pytest.approx(1, abs=0.05)
    assert (best.term_df[["s(bmi)", "s(age)", "s(pedigree)"]] > 1.5).all()
    assert 43 <= best.effects("age").set_index("value")["mean"].idxmax() <= 47

    smooth = got.performance.loc[["smooth"]]
    assert smooth["auc"].item() == pytest.approx(0.86, abs=0.005)
    assert smooth["calibration_intercept"].item() == pytest.approx(0, abs=0.05)
    assert includes_one(smooth, "calibration_slope") and includes_one(got.subgroups)

    model, everyone, _ = got.comparison.plot("decision").axes[0].lines
    thresholds, benefit = model.get_data()
    claimed = (thresholds >= 0.1) & (thresholds <= 0.6)
    assert thresholds.max() > 0.6
    assert (benefit > everyone.get_ydata().clip(0))[claimed].all()
    assert "Risk of diabetes" in (tmp_path / "diabetes_risk.html").read_text("utf-8")
