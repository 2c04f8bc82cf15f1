"""One view of an object, shown in a console, in a notebook and by `summary()`."""

from selreport.document.blocks import View
from selreport.document.templating import render
from selreport.document.text import view_as_text


class Summary(str):
    """Text that prints as it is, and that a notebook shows with tables."""

    __slots__ = ("view",)
    view: View

    def __repr__(self) -> str:
        return str(self)

    def as_text(self) -> str:
        """Return the text, as statsmodels' summaries do."""
        return str(self)

    def as_html(self) -> str:
        """Return a fragment of HTML, whose styles apply to it alone."""
        return render("view.html.j2", view=self.view)

    _repr_html_ = as_html


class Viewable:
    """Gives `summary()`, `repr`, `str` and a notebook's view to a class that has `_view`."""

    def _view(self, full: bool) -> View:
        """Describe the object: in `full`, or briefly and without any slow work."""
        raise NotImplementedError

    def summary(self) -> Summary:
        """Return a full account as text, which a notebook shows with tables."""
        view = self._view(full=True)
        summary = Summary(view_as_text(view))
        summary.view = view
        return summary

    def __repr__(self) -> str:
        return view_as_text(self._view(full=False))

    def _repr_html_(self) -> str:
        return render("view.html.j2", view=self._view(full=False))
