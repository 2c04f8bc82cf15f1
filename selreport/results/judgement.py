"""A choice that the user makes in the rule's place."""

from dataclasses import replace
from typing import Any

from selreport.assessment.workers import numerics
from selreport.errors import ArgumentError
from selreport.results.benchmarks import measured_again
from selreport.results.estimate import estimate_of
from selreport.results.results import Judgement, Results


def with_judgement(results: Results, name: str, reason: Any) -> Results:
    """Return the same results with another choice, and all that depends on it made anew."""
    estimate_of(results, name)  # refuses an unknown name, and a candidate that has no fit
    if not isinstance(reason, str) or not reason.strip():
        raise ArgumentError(
            f"reason={reason!r:.60} can't be used. Say why in a sentence, which the report and the "
            "record will quote, as in reason='Age must be in the tariff.'"
        )
    with numerics():
        return measured_again(replace(results, judgement=Judgement(name, reason.strip())))
