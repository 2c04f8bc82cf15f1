"""What the report says of a choice made by judgement."""

from collections.abc import Iterator

from selreport.report.document import Paragraph, Text, fill, strong
from selreport.report.document.numbers import with_error
from selreport.report.ranking import mention, paired_difference
from selreport.results.results import Results


def judgement(results: Results) -> Iterator[Paragraph]:
    """Give the user's reason, the rule's own pick, and what the choice costs beside it."""
    if results.judgement is None:
        return
    chosen, picked = map(results.position, (results.choice, results.picks[results.rule]))
    verdict: list[Text] = [" The rule picks the same model."]
    if results.overridden:
        verdict = [fill(" This overrides the rule, which picks {}.", mention(results, picked))]
        if (paired := paired_difference(results, chosen, picked)) is not None:
            verdict.append(
                " The chosen model's cross-validated error is "
                f"{'higher' if paired[0] > 0 else 'lower'} than that one's by "
                f"{with_error(abs(paired[0]), paired[1])}."
            )
    reason = fill(" The reason given: \N{LEFT DOUBLE QUOTATION MARK}{}", results.judgement.reason)
    yield Paragraph(
        (strong("Chosen by judgement."), reason, "\N{RIGHT DOUBLE QUOTATION MARK}", *verdict)
    )
