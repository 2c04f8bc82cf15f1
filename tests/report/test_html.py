import datetime
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from report.pages import Page, counts, logistic, made_up, subsets

import selreport as sr


def record_in(page):
    return json.loads(re.search(r'id="selreport-record">(.*?)</script>', page, re.DOTALL)[1])


def test_the_bytes_depend_on_nothing_but_the_comparison_and_the_date(tmp_path):
    comparison = sr.compare(["y ~ x", "y ~ z"], made_up(), bootstrap=5)
    copies = [pickle.loads(pickle.dumps(comparison)) for _ in range(2)]
    comparison.to_html(tmp_path / "r.html", date=datetime.date(2030, 1, 2), author="Zoë")
    expected = (tmp_path / "r.html").read_bytes().decode()
    assert "Zoë · 2030-01-02" in expected
    settings = {"font.size": 30, "axes.grid": True, "svg.fonttype": "path", "savefig.bbox": "tight"}
    with matplotlib.rc_context(settings), ThreadPoolExecutor(2) as pool:
        pages = list(pool.map(lambda each: each.to_html(date="2030-01-02", author="Zoë"), copies))
        assert matplotlib.rcParams["font.size"] == 30
    assert pages == [expected, expected]


def test_the_page_refers_to_nothing_outside_itself():
    html = counts().to_html()
    tags = Page(html).tags
    ids = [attributes["id"] for _, attributes in tags if "id" in attributes]
    assert len(ids) == len(set(ids))
    targets = re.findall(r'(?:href="|src="|url\()([^")]*)', html)
    assert len(targets) > 100
    assert set(targets) <= {"data:,", *(f"#{name}" for name in ids)}
    assert "://" not in html
    assert [tag for tag, _ in tags].count("style") == 1


def test_the_record_keeps_every_row():
    page = subsets().to_html()
    assert record_in(page) == json.loads(subsets().to_json())
    assert len(record_in(page)["table"]["rows"]) == 512
    assert len(page.encode()) < 1_500_000


def test_the_size_does_not_grow_with_the_rows():
    def marks(n):
        comparison = sr.compare(["k ~ x", "k ~ z"], made_up(n), family="poisson", cv=3, bootstrap=0)
        figures = "".join(re.findall("<svg.*?</svg>", comparison.to_html(), re.DOTALL))
        return len(re.findall(r"<use|[ML] ", figures))

    assert marks(30_000) < 1.2 * marks(300)


def test_no_row_or_rare_label_goes_in():
    data = made_up().assign(unused="private")
    data.loc[7, "g"], data.loc[7, "z"] = "Jane Roe", 0.123456
    page = sr.compare(["y ~ x + z", "y ~ x + I(g == 'a')"], data, bootstrap=0).to_html()
    assert not re.search(r"Jane|private|0\.123456", page)


def test_one_block_can_be_overridden(tmp_path):
    (tmp_path / "report.html.j2").write_text(
        '{% extends "selreport/report.html.j2" %}{% block methods %}{% endblock %}'
        "{% block footer %}<p>Signed for {{ document.title }}</p>{% endblock %}"
    )
    text = Page(logistic().to_html(title="<b>", templates=tmp_path)).text
    assert text.endswith("Signed for <b>")
    assert "The chosen model is" in text
    assert "trace of the hat matrix" not in text


def test_a_whole_template_can_be_replaced_and_the_record_stays(tmp_path):
    (tmp_path / "report.html.j2").write_text("<h1>Mine</h1>")
    (tmp_path / "report.md.j2").write_text("# {{ document.title | markdown }}")
    page = logistic().to_html(templates=tmp_path)
    assert Page(page).text == "Mine"
    assert record_in(page)["format"] == 1
    assert logistic().to_markdown(title="a*b", templates=tmp_path) == r"# a\*b"


@pytest.mark.parametrize(
    ("name", "template", "words"),
    [
        ("report.html.j2", "{{ documnet }}", "'documnet' is undefined"),
        ("report.html.j2", "\n{% if %}", "line 2"),
        ("mine.html", "", "report.html.j2"),
    ],
)
def test_a_faulty_template_is_an_error_that_spares_the_old_report(tmp_path, name, template, words):
    (tmp_path / name).write_text(template)
    (tmp_path / "r.html").write_text("old")
    with pytest.raises(sr.ArgumentError, match=words):
        sr.compare("y ~ 1", made_up(), cv=None).to_html(tmp_path / "r.html", templates=tmp_path)
    assert (tmp_path / "r.html").read_text() == "old"
