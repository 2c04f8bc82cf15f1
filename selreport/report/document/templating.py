"""Rendering through the Jinja templates, the package's or the user's."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from selreport.errors import ArgumentError
from selreport.report.document import markdown
from selreport.report.document.inline import plain, printable, spans

_OF_REPORTS = (
    "blocks.html.j2",
    "blocks.md.j2",
    "report.css",
    "report.html.j2",
    "report.js",
    "report.md.j2",
)


def render(name: str, folder: str | os.PathLike[str] | None = None, **values: Any) -> str:
    """Fill a template, taking any that `folder` holds in place of the package's own."""
    from jinja2 import FileSystemLoader, TemplateError

    html = name.endswith(".html.j2")  # the page decides what is escaped, whatever it includes
    if folder is None:
        return str(_environment(html).get_template(name).render(values))
    try:
        environment = _new_environment(html, FileSystemLoader(folder))
        return str(environment.get_template(name).render(values))
    except TemplateError as error:
        line = f" (line {error.lineno})" if hasattr(error, "lineno") else ""
        raise ArgumentError(
            f"A template in {os.fspath(folder)!r} can't be used: {type(error).__name__}, "
            f"{error}{line}. docs/reports.md lists what templates are given."
        ) from error


def check_folder(folder: Any) -> None:
    """Refuse a `templates` argument that would override nothing."""
    if folder is None:
        return
    if not (isinstance(folder, str | os.PathLike) and Path(folder).is_dir()):
        raise ArgumentError(
            f"templates={folder!r} is not a folder. Give the folder that holds your templates."
        )
    if not any(Path(folder, name).is_file() for name in _OF_REPORTS):
        raise ArgumentError(
            f"The folder {os.fspath(folder)!r} holds no template that a report uses. Name yours "
            f"one of: {', '.join(_OF_REPORTS)}."
        )


@cache
def _environment(html: bool) -> Any:
    return _new_environment(html)


def _new_environment(html: bool, *loaders: Any) -> Any:
    from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined

    package = Path(__file__).parents[2]  # a wheel has the templates inside it, a checkout beside it
    own = FileSystemLoader([package / "templates", package.parent / "templates"])
    environment = Environment(
        loader=ChoiceLoader([*loaders, PrefixLoader({"selreport": own}), own]),
        autoescape=html,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "spans": spans,
        "plain": plain,
        "printable": printable,
        "markdown": markdown.inline,
        "markdown_table": markdown.grid,
        "markdown_source": markdown.fenced,
    }
    return environment
