"""Run every simulation, and write docs/evidence.md with its figures. Exit 1 if a claim fails."""

import sys
import time
from pathlib import Path

from studies import bootstrap, consistency, folds, leave_one_out, optimism, page, rules, winner
from studies.monte_carlo import MARGIN

DOCS = Path(__file__).resolve().parents[2] / "docs"
STUDIES = (optimism, consistency, leave_one_out, folds, bootstrap, winner, rules)


def simulate(study):
    start = time.process_time()
    results = study.simulate()
    print(f"{study.__name__}: {time.process_time() - start:.0f} s", flush=True)
    return results


def write(results):
    """Write the page from each study's results, and return the claims that fail."""
    sections = [study.section(results[study]) for study in STUDIES]
    claims = [claim for section in sections for claim in section.claims]
    failed = [claim for claim in claims if not claim.holds]
    introduction = f"""
        Seeded simulations with a known truth, run through the public interface. `make evidence`
        computes this page and its figures from `benchmarks/evidence/`, so make any edit there.
        [Choosing](choosing.md) draws the advice from it.

        A figure after ± is a Monte Carlo standard error (SE), and a bar in a plot spans two on each
        side. An equality holds if it is met within {MARGIN} SE, and an inequality if it is met by
        more than that. Of the {len(claims)} claims about the estimates,
        {len(claims) - len(failed)} hold. The defaults face their rivals under
        [Rules and losses](#rules-and-losses):
    """
    blocks = ["# Evidence", page.prose(introduction), rules.summary(results[rules])]
    (DOCS / "evidence").mkdir(exist_ok=True)
    for section in sections:
        blocks += [f"## {section.title}", *section.blocks]
        for stem, figure in section.figures.items():
            figure.savefig(DOCS / "evidence" / f"{stem}.png", dpi=90, metadata={"Software": None})
    (DOCS / "evidence.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return failed


if __name__ == "__main__":
    failures = write({study: simulate(study) for study in STUDIES})
    sys.exit("\n".join(f"Fails: {claim}" for claim in failures) or None)
