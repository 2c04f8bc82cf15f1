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


def test_insurance(tmp_path):
    got = run(
        "insurance",
        tmp_path,
        "train test frequency relativities naive severity balance premium scores lift",
    )
    assert set(got.train["member"]).isdisjoint(got.test["member"])

    assert got.frequency.best.name == "health [negbin(log)]"
    by_family = got.frequency.table.groupby("family")["cv"]
    assert by_family.max()["negbin(log)"] < by_family.min()["poisson(log)"]
    counts = got.frequency.diagnostics().rootogram
    assert (counts["observed"] - counts["expected"]).abs().sum() < 0.15 * len(got.train)
    widths = [each["upper"] - each["lower"] for each in (got.relativities, got.naive)]
    assert (widths[0] / widths[1]).min() > 1.5

    assert got.severity.best.name == "demographic [lognormal(log)]"
    cv = got.severity.table["cv"]
    families = ["lognormal(log)", "inverse_gaussian(log)", "gamma(log)"]
    assert cv[[f"demographic [{family}]" for family in families]].is_monotonic_increasing
    for family in families:
        assert cv[f"health [{family}]"] > cv[f"demographic [{family}]"]
    skewed = "demographic [lognormal(log)]"
    assert got.balance.loc[skewed, "one claim"] > 1.5
    assert got.balance.drop(skewed).to_numpy() == pytest.approx(1, abs=0.005)

    assert 1 < got.premium.best.shape < 2
    assert ("poor_residuals", "health") in {(f.code, f.candidate) for f in got.premium.findings}
    assert got.premium.best.name == got.scores["loss"].idxmin() == "health"
    assert got.lift["cost / charged"].to_numpy() == pytest.approx(1, abs=0.05)
    assert (got.lift["top band / bottom band"] > 5).all()
    assert "Outpatient claim frequency" in (tmp_path / "claim_frequency.html").read_text("utf-8")


def test_ecology(tmp_path):
    got = run(
        "ecology", tmp_path, "trawls families dispersion comparison importance coefficients decline"
    )
    assert len(got.trawls) == 147
    assert got.dispersion["global [poisson(log)]"] > 100
    assert got.dispersion["global [negbin(log)]"] == pytest.approx(1, abs=0.2)
    assert got.families.best.family == "negbin(log)"
    assert "poor_residuals" not in {
        finding.code for finding in got.families.findings if "negbin" in str(finding.candidate)
    }

    table = got.comparison.table
    assert table["weight_aicc"].max() == pytest.approx(0.5, abs=0.1)
    assert got.comparison.validate().cv > table.loc["fish ~ depth", "cv"]

    assert (got.importance.loc[["period", "log(area)"]] > 0.8).all(axis=None)
    assert list(got.importance.loc["depth:period"]) == pytest.approx([0.3, 0.3, 0.5], abs=0.05)
    effort = got.coefficients.loc["log(area)"]
    assert effort["full"] + 2 * effort["se"] < 0
    assert got.trawls["depth"].corr(got.trawls["area"]) > 0.5
    assert got.decline.to_numpy() == pytest.approx(1 / 3, abs=0.05)
    assert sr.reproduce(tmp_path / "deep_sea_fish.html", got.trawls).ok


def test_clinical(tmp_path):
    got = run("clinical", tmp_path, "women skinfold shapes comparison harrell kept curves")
    assert got.skinfold.best.name == got.skinfold.picks["aic"] == "without"
    assert len(got.women) - got.skinfold.best.nobs == 100
    assert len(got.women) - got.comparison.best.nobs == 16
    assert round(got.shapes.diagnostics("splines").events_per_parameter) == 11
    linearity = got.shapes.anova().loc["splines"]
    assert linearity["df"] == 12
    assert linearity["pvalue"] < 0.001

    picks, linear = got.comparison.picks, got.comparison.table.loc["linear"]
    assert picks["aic"] == "backward"
    assert picks["cv_min"].startswith("ridge")
    assert picks["boot_632plus"].startswith("ridge")
    assert linear["cv_diff"] < linear["cv_diff_se"]

    corrected = got.harrell["corrected"].unstack()
    assert corrected["auc"].to_numpy() == pytest.approx(0.85, abs=0.01)
    assert (corrected.loc[["splines", "backward"], "calibration_slope"] < 0.9).all()
    assert corrected.loc["ridge", "calibration_slope"] == pytest.approx(1, abs=0.05)
    assert got.kept.between(0.25, 0.75).sum() >= 2

    assert max(got.curves, key=lambda name: got.curves[name].max()) == "glucose"
    age = got.curves["age"]
    assert age.idxmax() == pytest.approx(40, abs=3)
    assert age.iloc[-1] < age.max() - 0.05
    assert "Risk of diabetes" in (tmp_path / "diabetes_risk.html").read_text("utf-8")
