"""Rendering through the Jinja templates, the package's or the user's."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from selreport.document import markdown
from selreport.document.inline import plain, printable, spans
from selreport.errors import ArgumentError


def render(name: str, folder: str | os.PathLike[str] | None = None, **values: Any) -> str:
    """Fill a template, taking any that `folder` holds in place of the package's own."""
    from jinja2 import FileSystemLoader, TemplateError

    if folder is None:
        return str(_environment().get_template(name).render(values))
    try:
        environment = _new_environment(FileSystemLoader(folder))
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
    names = [name for name in _own_loader().list_templates() if name.startswith(("rep", "blo"))]
    if not any(Path(folder, name).is_file() for name in names):
        raise ArgumentError(
            f"The folder {os.fspath(folder)!r} holds no template that a report uses. Name yours "
            f"one of: {', '.join(names)}."
        )


@cache
def _environment() -> Any:
    return _new_environment()


def _own_loader() -> Any:
    from jinja2 import PackageLoader

    return PackageLoader("selreport.templates", "")


def _new_environment(*loaders: Any) -> Any:
    from jinja2 import ChoiceLoader, Environment, PrefixLoader, StrictUndefined

    own = _own_loader()
    environment = Environment(
        loader=ChoiceLoader([*loaders, PrefixLoader({"selreport": own}), own]),
        autoescape=lambda name: not (name or "").endswith(".md.j2"),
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
