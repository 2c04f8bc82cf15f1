"""What any number from a comparison depends on, in a form that holds none of the data."""

from dataclasses import dataclass

from selreport.procedures.common_scale import ResponseScale
from selreport.results.results import Results


@dataclass(frozen=True)
class Setting:
    """The response, the families, the loss and the choice.

    Attributes
    ----------
    response : ResponseScale
    families : tuple of str
    loss, loss_words : str
        The loss as `compare` spells it, and in words.
    rule : str
    choice, formula : str
        The chosen candidate's name and formula.
    classic : str or None
        The pick of the classic one-standard-error rule.
    pick : str
        The rule's pick.
    reason : str or None
        Why the choice was made by judgement, if it was.
    """

    response: ResponseScale
    families: tuple[str, ...]
    loss: str
    loss_words: str
    rule: str
    choice: str
    formula: str
    classic: str | None
    pick: str
    reason: str | None


def setting_of(results: Results) -> Setting:
    """Return a comparison's setting."""
    loss, words = results.plan.loss, results.plan.loss.description
    squared = all(p.model.family.distribution.name == "gaussian" for p in results.plan.procedures)
    if loss.own:
        words = f"loss (by {words})"
    elif squared and loss.name == "deviance":
        words = "deviance (squared error)"
    return Setting(
        results.common_scale.described,
        tuple(results.table["family"].unique()),
        loss.name,
        words,
        results.rule,
        results.choice,
        str(results.table.at[results.choice, "formula"]),
        results.picks.get("cv_1se"),
        results.picks[results.rule],
        None if results.judgement is None else results.judgement.reason,
    )
