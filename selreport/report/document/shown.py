"""A view as the console and the notebook show it."""

from dataclasses import dataclass

from selreport.report.document.blocks import View
from selreport.report.document.templating import render
from selreport.report.document.text import view_as_text


@dataclass(frozen=True)
class Shown:
    """A view that is rendered when it is asked for."""

    view: View

    def as_text(self) -> str:
        """Return it for a console."""
        return view_as_text(self.view)

    def as_html(self) -> str:
        """Return it for a notebook."""
        return render("view.html.j2", view=self.view)
