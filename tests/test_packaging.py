"""The list of packages is written out, because the templates lie outside the package's folder."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_gets_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {path.parent.relative_to(ROOT) for path in (ROOT / "selreport").rglob("*.py")}
    assert {".".join(each.parts) for each in folders} <= set(
        settings["tool"]["setuptools"]["packages"]
    )
