"""What lets a result show itself, while the views stay in `report`, which registers them."""

from importlib import import_module
from typing import Protocol


class Rendered(Protocol):
    """A view, ready to be shown."""

    def as_text(self) -> str:
        """Return it for a console."""

    def as_html(self) -> str:
        """Return it for a notebook."""


class Summary(str):
    """Text that prints as it is, and that a notebook shows with tables."""

    __slots__ = ("view",)
    view: Rendered

    def __repr__(self) -> str:
        return str(self)

    def as_text(self) -> str:
        """Return the text, as statsmodels' summaries do."""
        return str(self)

    def as_html(self) -> str:
        """Return a fragment of HTML, whose styles apply to it alone."""
        return self.view.as_html()

    _repr_html_ = as_html


class Viewable:
    """Gives `summary()`, `repr`, `str` and a notebook's view to a class that has a view."""

    def _view(self, full: bool) -> Rendered:
        """Describe the object: in full, or else briefly and without any slow work."""
        import_module("selreport.report.small_views")  # which overrides this in each subclass
        return self._view(full)

    def summary(self) -> Summary:
        """Return a full account as text, which a notebook shows with tables."""
        view = self._view(True)
        summary = Summary(view.as_text())
        summary.view = view
        return summary

    def __repr__(self) -> str:
        return self._view(False).as_text()

    def _repr_html_(self) -> str:
        return self._view(False).as_html()
