"""The example scripts run as a user would run them."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

import selreport as sr

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, folder):
    done = subprocess.run(
        [sys.executable, EXAMPLES / script, "output"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_the_demo_writes_both_reports(tmp_path):
    assert "Chosen             assay and curves" in run("demo.py", tmp_path)
    for name in ["report.html", "report.md"]:
        assert "Death within five years" in (tmp_path / "output" / name).read_text(encoding="utf-8")


def test_the_audit_reproduces_and_notices_an_added_claim(tmp_path):
    as_received, altered = run("audit.py", tmp_path).split("With one claim added:")
    assert "Reproduced: the data and the results match" in as_received
    assert "Not reproduced: the data has changed" in altered
    assert "Claims" in altered

    output = tmp_path / "output"
    assert sr.reproduce(output / "audit.html", pd.read_csv(output / "policies.csv")).ok
