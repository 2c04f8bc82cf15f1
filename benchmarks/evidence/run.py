"""Run the studies, and write docs/evidence.md with its figures. Exit 1 if a claim fails.

`python benchmarks/evidence/run.py seeds noise` runs only those, and keeps the other sections.
A study is a module in `STUDIES` with `simulate()`, and `section(results)` giving a `page.Section`.
"""

import argparse
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from studies import page

DOCS = Path(__file__).resolve().parents[2] / "docs"
STUDIES = (
    "real_tables",
    "heavy_tails",
    "rules",
    "noise",
    "seeds",
    "groups",
    "calibration",
    "smooths",
    "families",
    "theory",
)
INTRODUCTION = """
    How the default choice and its stated certainty do on real tables and in seeded simulations,
    through the public interface. [Choosing](choosing.md) draws the advice. `make evidence` writes
    this page from `benchmarks/evidence/`, where each study's file gives its design, so make any
    edit there. A figure after ± is a Monte Carlo standard error (SE).
"""


def run(name):
    study, start = import_module(f"studies.{name}"), time.process_time()
    section = study.section(study.simulate())
    print(f"{name}: {time.process_time() - start:.0f} s", flush=True)
    return section


def write(sections, earlier="", docs=DOCS):
    """Write the page: `earlier`, with these sections in place of those of the same titles."""
    parts = re.split(r"^## ", earlier, flags=re.MULTILINE)[1:]
    bodies = dict(part.strip().split("\n\n", 1) for part in parts)
    for section in sections:
        bodies[section.title] = "\n\n".join(section.blocks)
        for stem, figure in section.figures.items():
            figure.savefig(docs / "evidence" / f"{stem}.png", dpi=90, metadata={"Software": None})
    blocks = ["# Evidence", page.prose(INTRODUCTION)]
    blocks += [f"## {title}\n\n{body}" for title, body in bodies.items()]
    (docs / "evidence.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}; by default all")
    names = parser.parse_args().studies
    if unknown := set(names) - set(STUDIES):
        parser.error(f"no study is called {', '.join(sorted(unknown))}")
    sections = [run(name) for name in names or STUDIES]
    write(sections, (DOCS / "evidence.md").read_text(encoding="utf-8") if names else "")
    failed = [claim for section in sections for claim in section.claims if not claim.holds]
    sys.exit("\n".join(f"Fails: {claim}" for claim in failed) or None)
