"""Each estimate against what theory says of it: a paragraph and a figure from each small study."""

from studies import bootstrap, consistency, folds, leave_one_out, optimism, page, winner
from studies.monte_carlo import MARGIN

PARTS = (optimism, consistency, leave_one_out, folds, bootstrap, winner)


def simulate():
    return [part.simulate() for part in PARTS]


def section(results):
    parts = [part.section(each) for part, each in zip(PARTS, results, strict=True)]
    claims = [claim for part in parts for claim in part.claims]
    failed = [claim for claim in claims if not claim.holds]
    text = f"""
        Six studies test {len(claims)} claims from theory, of which {len(claims) - len(failed)}
        hold: an equality within {MARGIN} SE, or an inequality by more. Each links to its figure,
        whose bars span two SE on each side.
    """
    items = [
        page.item(f"[{part.title}](evidence/{next(iter(part.figures))}.png). {part.blocks[0]}")
        for part in parts
    ]
    blocks = [page.prose(text), "\n".join(items), *([page.claims_table(failed)] if failed else [])]
    figures = {stem: figure for part in parts for stem, figure in part.figures.items()}
    return page.Section("The estimates against theory", blocks, claims, figures)
