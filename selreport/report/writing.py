"""Write the report as HTML or as Markdown."""

import os
from typing import Any, TypeAlias
from urllib.parse import quote

from selreport.assessment.workers import numerics
from selreport.document.templating import check_folder, render
from selreport.files import checked_target, write_atomically
from selreport.record import embedded
from selreport.report.assembly import build_document
from selreport.report.canvas import as_file, as_inline_svg
from selreport.results import Results

Where: TypeAlias = str | os.PathLike[str] | None


def write_html(
    results: Results, path: Where = None, *, templates: Where = None, **options: Any
) -> str | None:
    """Write one self-contained page, or return it. `options` are those of `build_document`."""
    check_folder(templates)
    target = None if path is None else checked_target(path)
    with numerics():
        document = build_document(results, as_inline_svg, **options)
    page = render("report.html.j2", templates, document=document)
    # The record goes in here, so that no template can lose it.
    record = f'<script type="application/json" id="selreport-record">{embedded(results)}</script>\n'
    end = page.rindex("</body>") if "</body>" in page else len(page)
    page = page[:end] + record + page[end:]
    if target is None:
        return page
    write_atomically(target, page)
    return None


def write_markdown(
    results: Results, path: Where = None, *, templates: Where = None, **options: Any
) -> str | None:
    """Write a page with its figures in a folder beside it, or return it without figures."""
    check_folder(templates)
    target = None if path is None else checked_target(path)
    with numerics():
        document = build_document(results, None if target is None else as_file, **options)
    if target is None:
        return render("report.md.j2", templates, document=document, images="")
    folder = target.with_name(f"{target.stem}_files")
    page = render("report.md.j2", templates, document=document, images=quote(folder.name))
    if document.figures:
        folder.mkdir(exist_ok=True)
    for figure in document.figures:
        write_atomically(folder / f"{figure.name}.{figure.format}", figure.image)
    write_atomically(target, page)
    return None
