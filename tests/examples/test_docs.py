"""Every Python block of the README and the manual runs, a page at a time."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Compile each block at its own line, so that a traceback points into the page."""
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        yield compile("\n" * text.count("\n", 0, match.start(1)) + match[1], page, "exec")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.name,
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = list(blocks(page))
    assert len(found) == page.read_text(encoding="utf-8").count("```python"), "a fence is malformed"
    namespace = {"__name__": "__main__"}
    for block in found:
        exec(block, namespace)
