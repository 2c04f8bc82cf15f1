"""Nothing that is handed over names a person."""

import re

import numpy as np
import pytest
from report.pages import made_up, report
from support import dataset

import selreport as sr


def people():
    data = made_up(60).assign(home=[f"Secret [{i // 6}]'s" for i in range(60)])
    data.loc[2, "x"], data.loc[7, "g"], data.loc[9, ["x", "y"]] = np.nan, "zSecret", [9, 90]
    names = [f"Secret{i}" for i in range(60)]
    return data.assign(who=names, number=987_000 + np.arange(60) // 2).set_axis(names)


def messages(comparison):
    return " ".join(finding.message for finding in comparison.findings)


def test_an_influential_row_is_written_by_its_position_among_all_the_rows():
    comparison = sr.compare("y ~ x", people(), bootstrap=0)
    assert "row 'Secret9'" in messages(comparison)
    assert "Secret9" in comparison.summary()
    for text in comparison.to_json(), report(comparison).text:
        assert "lean heavily on row 9 " in text
        assert "Secret" not in text


def test_a_decisive_row_is_written_by_its_position():
    davis = dataset("carData", "Davis").rename(index="Secret{}".format)
    comparison = sr.compare(
        ["weight ~ 1", "weight ~ repwt"],
        davis,
        loss="nll",
        cv=10,
        rule="cv_1se_paired",
        bootstrap=0,
    )
    assert "row 'Secret11' alone" in messages(comparison)
    for text in comparison.to_json(), report(comparison).text:
        assert "row 11 alone" in text
        assert "Secret" not in text


@pytest.mark.parametrize(
    ("candidates", "options"),
    [
        ("y ~ x * g", {}),
        ("y ~ C(g, Helmert) + factor(number)", {}),
        ("y ~ 0 + home", {"groups": "home"}),
        (sr.lasso("y ~ factor(who)", [1, 0.1]), {"rule": "aic"}),
    ],
)
def test_personal_levels_are_numbered_and_the_record_still_reproduces(
    candidates, options, tmp_path
):
    comparison = sr.compare(candidates, people(), cv=3, bootstrap=0, **options)
    assert "Secret" in " ".join(comparison.best.params.index)
    comparison.to_html(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "&lt;level " in page
    assert not re.search(r"Secret|\b987,?0\d\d\b", page)
    assert sr.reproduce(path, people()).ok


def test_a_small_experiment_keeps_its_levels():
    plants = dataset("datasets", "PlantGrowth")[::3]
    text = report(sr.compare("weight ~ group", plants, bootstrap=0)).text
    assert "group[T.trt2]" in text
