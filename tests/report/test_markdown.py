import re
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.pages import HOSTILE, Page, commonmark, counts, hostile, logistic, report

import selreport as sr
from selreport.document import Cell, Column, Table, code
from selreport.document.markdown import grid, inline

PIECES = [*"\\`*_[]()<>|~$&#!-+=:.\"' a1", "&amp;", "www.", "http://", "    ", "1.", "<b>"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


@given(texts)
def test_any_text_stays_text(text):
    page = commonmark(inline(text))
    assert [tag for tag, _ in page.tags] == ["p"]
    assert page.text == " ".join(text.split())


@given(texts)
def test_any_name_stays_in_its_cell(text):
    table = Table([Column("a", [Cell(code(text))], "name"), Column("b", [Cell(text)], "prose")])
    ((_, row),) = commonmark(grid(table)).tables
    assert [cell.strip() for cell in row] == [text.strip()] * 2


def test_hostile_names_titles_and_levels_are_literal():
    page = report(hostile(), title=HOSTILE[0], author=HOSTILE[4], limitations=HOSTILE)
    assert page.table_with("Formula")["Candidate"].tolist() == HOSTILE
    assert page.text.startswith(f"{HOSTILE[0]} {HOSTILE[4]}")
    assert " ".join(HOSTILE) in page.text
    assert all(level in page.table_with("Summary")["Summary"][1] for level in HOSTILE)
    assert not {tag for tag, _ in page.tags} & {"img", "script", "em", "s", "a"}
    assert "**" not in page.text


def test_both_formats_have_the_same_content(tmp_path):
    counts().to_markdown(tmp_path / "report.md")
    markdown = commonmark((tmp_path / "report.md").read_text(encoding="utf-8"))
    html = Page(counts().to_html())

    def words(page, start, stop):
        return re.findall(r"[\w.%<]+", page.text[page.text.index(start) : page.text.index(stop)])

    for start, stop in (("The chosen model is", "What to worry"), ("Rows", "Versions")):
        assert words(markdown, start, stop) == words(html, start, stop)


def test_figures_go_in_a_folder_beside_the_page(tmp_path):
    path = tmp_path / "my (first) report.md"
    assert logistic().to_markdown(path) is None
    tags = commonmark(path.read_text(encoding="utf-8")).tags
    linked = {tmp_path / unquote(attributes["src"]) for tag, attributes in tags if tag == "img"}
    assert linked == set((tmp_path / "my (first) report_files").iterdir())
    assert len(linked) == 8
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in linked)


def test_labels_beyond_the_bundled_font_are_left_to_the_readers_fonts(tmp_path):
    hostile().to_markdown(tmp_path / "r.md")
    assert "年齢" in (tmp_path / "r_files" / "differences.svg").read_text(encoding="utf-8")


def test_without_a_path_it_says_that_figures_are_left_out():
    page = report(logistic())
    assert "figures are left out" in page.text
    assert "img" not in dict(page.tags)


def test_a_bad_path_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "absent" / "r.md", tmp_path / "folder", 3):
        with pytest.raises(sr.ArgumentError):
            logistic().to_markdown(path)
    assert [each.name for each in tmp_path.rglob("*")] == ["folder"]
