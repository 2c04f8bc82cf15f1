"""What a report validates the chosen model on: held-out rows, a test set and subgroups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError, DataError, suggest
from selreport.record.new_rows import record_test
from selreport.report.unseen import Unseen
from selreport.results.results import Results


@dataclass(frozen=True, eq=False)
class Validated:
    """A comparison, with the rows that its report measures it on.

    Attributes
    ----------
    results : Results
    held, test : Unseen or None
        The held-out rows, if there are folds, and any test set.
    by : list of str
        The columns whose subgroups are shown.
    """

    results: Results
    held: Unseen | None
    test: Unseen | None
    by: list[str]

    @classmethod
    def read(cls, results: Results, test: Any, by: Any) -> "Validated":
        """Check a report's `test` and `by`."""
        names = [] if by is None else [by] if isinstance(by, str) else by
        if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
            raise ArgumentError(f"by={by!r:.60} can't be used. Give a list of columns' names.")
        held = None if results.plan.folds is None else Unseen(results)
        with numerics():
            test = None if test is None else Unseen.new(results, test)
        validated = cls(results, held, test, list(dict.fromkeys(names)))
        if names and not validated.sources:
            raise ArgumentError(
                "by= needs held-out predictions or a test set. Set cv, or give test=."
            )
        known = [name for source in validated.sources for name in source.columns]
        for name in (name for name in names if name not in known):
            raise DataError(f"by= names no column of the data: {name!r}.{suggest(name, known)}")
        return validated

    @property
    def sources(self) -> list[Unseen]:
        """The held-out rows and then the test set, where they exist."""
        return [source for source in (self.held, self.test) if source is not None]

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The field that a test set adds to the record."""
        if self.test is None or self.test.test is None:
            return {}
        by = [name for name in self.by if name in self.test.columns]
        with numerics():
            return {"test": record_test(self.test.test, self.test.measured(), by)}
