"""The report in headless Chromium, which must be on the PATH."""

import re
import shutil
from functools import cache

import pytest
from playwright.sync_api import sync_playwright
from report.pages import HOSTILE, counts, hostile, lasso, logistic, subsets

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@cache
def html(comparison):
    return comparison().to_html(title=HOSTILE[0], purpose=HOSTILE[1], author="W" * 80)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "These tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser, tmp_path):
    """Open some HTML; any request, console message, script error or dialog fails the test."""
    path, events, pages = tmp_path / "report.html", [], []

    def open_page(text, width=1100, **settings):
        path.write_text(text, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 900}, **settings)
        for name in ("console", "pageerror", "dialog"):
            page.on(name, lambda event: events.append(event))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert events == []


def cells(table, heading):
    column = table.locator("th").all_text_contents().index(heading) + 1
    return table.locator(f"td:nth-child({column})").all_text_contents()


@pytest.mark.parametrize("comparison", [counts, logistic, lasso, subsets, hostile])
def test_nothing_overflows_on_a_phone_or_on_paper(visit, comparison):
    page = visit(html(comparison), width=390)
    assert page.evaluate(OVERFLOW) == 0
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 900})  # A4 within its margins
    assert page.evaluate(OVERFLOW) == 0


@pytest.mark.parametrize("comparison", [counts, logistic])
def test_coefficients_and_subgroups_need_no_scrolling_on_a_phone(visit, comparison):
    page = visit(comparison().to_html(by="x" if comparison is logistic else "Age"), width=390)
    for heading in "Coefficient", "Observed":
        boxes = page.locator(".sr-scroll", has=page.locator("th", has_text=heading))
        assert boxes.first.evaluate("e => e.scrollWidth - e.clientWidth") == 0


def test_tables_sort_by_their_unrounded_numbers(visit):
    table = visit(html(counts)).locator("table", has_text="Log-lik.")
    names = counts().table["loglik"].sort_values().index.tolist()
    for expected in (names, names[::-1]):
        table.get_by_role("button", name="Log-lik.").press("Enter")
        assert cells(table, "Candidate") == expected
    table.get_by_role("button", name="Candidate").click()
    assert cells(table, "#")[:2] == ["2", "1"]


def test_empty_cells_sort_last_both_ways(visit):
    table = visit(html(logistic)).locator("table", has_text="Odds ratio")
    for _ in range(2):
        table.get_by_role("button", name="Odds ratio").click()
        assert cells(table, "Coefficient")[-1] == "Intercept"


def test_hostile_text_is_shown_literally(visit):
    page = visit(hostile().to_html(title=HOSTILE[0], by=["g"]))
    assert page.title() == page.inner_text("h1") == HOSTILE[0]
    assert cells(page.locator("table", has_text="Formula"), "Candidate") == HOSTILE
    labels = " ".join(page.locator("#figure-observed-1 text").all_text_contents())
    assert all(name in labels for name in HOSTILE)
    assert page.locator("img").count() == 0
    record = page.evaluate("JSON.parse(document.getElementById('selreport-record').textContent)")
    assert [row[0] for row in record["table"]["rows"]] == HOSTILE


def test_the_first_screen_has_the_whole_decision_without_javascript(visit):
    page = visit(counts().to_html(), java_script_enabled=False)
    box = page.locator("#decision").bounding_box()
    assert box["y"] + box["height"] < 900
    assert counts().best.name in page.inner_text("#decision")
    assert page.locator("svg").count() == 7
    assert page.locator("button").count() == 0


def test_figures_turn_dark_with_the_page_but_print_light(visit):
    page = visit(html(counts), color_scheme="dark")

    def brightness(selector, key):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{key}")
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness("body", "backgroundColor") < 50
    assert brightness("svg text", "fill") > 200
    page.emulate_media(media="print")
    assert brightness("svg text", "fill") < 50
    box = re.search(rb"/MediaBox \[0 0 (\S+) (\S+)\]", page.pdf(prefer_css_page_size=True))
    assert [float(side) for side in box.groups()] == pytest.approx([595, 842], abs=1)


def test_a_notebook_view_leaves_the_rest_of_the_page_alone(visit):
    own = "<div id=own><p>a <code>b</code></p><table><tr><td class=sr-number>1</table></div>"
    styles = """[...document.querySelectorAll('body, #own *')].map(e => {
        const style = getComputedStyle(e);
        return [style.color, style.font, style.padding, style.margin, style.textAlign];
    })"""
    view = hostile()._repr_html_()
    page = visit(f"<meta charset=utf-8>{own}{view}")
    assert HOSTILE[0] in page.inner_text(".selreport-view")
    assert page.evaluate(styles) == visit(own).evaluate(styles)
