"""The formulas and the design of a model that has several linear predictors."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.errors import ArgumentError, FormulaError
from selreport.families import Family
from selreport.families.joint import Joint
from selreport.families.parse import with_dispersion
from selreport.formulas import Design, Expression, Formula, Penalty, Term
from selreport.formulas.blocks import Block
from selreport.formulas.design import Encoding
from selreport.solver.joint_matrix import ORDER

PART_ARGUMENTS = ("zero", "dispersion")
_TOKENS = re.compile(r"""`(?:\\.|[^`\\])*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\|+|[~()\[\]{}]""")


def read_parts(
    text: str, given: Mapping[str, Any], parse: Callable[[str], Formula]
) -> tuple[Formula, dict[str, Formula]]:
    """Parse a formula and its further parts: "zero", "dispersion", or a lone "bar"."""
    first, *others = split_parts(text) if isinstance(text, str) else [text]
    sides = {key: value for key, value in given.items() if value is not None}
    if len(others) > 2 or (len(others) == 2 and sides) or (others and "zero" in sides):
        raise FormulaError(
            f"{text!r:.80} has too many parts. Write 'y ~ mean | zero | dispersion', or leave the "
            "bars out and give zero= and dispersion=."
        )
    for key, side in sides.items():
        if not (isinstance(side, str) and side.lstrip().startswith("~")):
            raise ArgumentError(f"{key}={side!r:.60} can't be used. Give terms, such as '~ x + z'.")
        sides[key] = side.lstrip()[1:]
    sides |= zip(PART_ARGUMENTS if len(others) + len(sides) > 1 else ["bar"], others, strict=False)
    formula = parse(first)
    parts = {
        key: parse(f"{formula.response.label} ~ {side.strip()}") for key, side in sides.items()
    }
    for side in parts.values():
        if side.offsets:
            raise FormulaError(
                f"An offset enters the mean alone, so {side.offsets[0].label} can't be in another "
                "part. Give its variable there as an ordinary term."
            )
        if not (side.terms or side.intercept):
            raise FormulaError(
                f"A further part of {text!r:.80} has neither terms nor an intercept. Write 1 for "
                "a constant part, or to have none, use a family without it."
            )
    return formula, parts


def split_parts(text: str) -> list[str]:
    """Cut a formula at each bar on its right side that is outside brackets and quotes."""
    depth, on_right, cuts = 0, False, [-1]
    for token in _TOKENS.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        on_right |= token[0] == "~"
        if token[0] == "|" and on_right and depth == 0:
            cuts.append(token.start())
    pieces = [text[a + 1 : b] for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
    return [pieces[0].rstrip(), *pieces[1:]] if len(pieces) > 1 else pieces


@dataclass(frozen=True)
class PartedFormula(Formula):
    """The formula of the mean, with those of the other parts.

    Attributes
    ----------
    zero, dispersion : Formula or None
        By default the zero part has the mean's terms, and the dispersion has none.
    has_zero : bool
        Whether the family has a zero part.
    """

    zero: Formula | None = field(default=None, repr=False)
    dispersion: Formula | None = field(default=None, repr=False)
    has_zero: bool = field(default=False, repr=False)

    @cached_property
    def predictors(self) -> tuple[Expression, ...]:
        """Each distinct factor of any part, and the offsets."""
        parts = filter(None, [mean_formula(self), self.zero, self.dispersion])
        return tuple({x.text: x for part in parts for x in part.predictors}.values())

    @property
    def penalised(self) -> bool:
        """Whether any part has a smooth or a random effect."""
        return any(x.penalised for x in self.predictors)

    def text_with(self, terms: Iterable[Term]) -> str:
        """Return the text that `with_terms` would give."""
        terms = list(terms)
        return super().text_with(terms) + self.bars(terms)

    def bars(self, terms: Sequence[Term]) -> str:
        """Return the text of the other parts, where the mean has these terms."""
        zero = self.zero or replace(mean_formula(self), offsets=()).with_terms(
            x for x in terms if not x.random
        )
        sides = [zero] * self.has_zero + ([self.dispersion] if self.dispersion else [])
        return "".join(
            f" | {side.text.removeprefix(f'{self.response.label} ~ ')}" for side in sides
        )


def mean_formula(formula: Formula) -> Formula:
    """Return a formula without its other parts."""
    return Formula(**{each.name: getattr(formula, each.name) for each in fields(Formula)})


def other_factors(formula: Formula) -> set[str]:
    """Return the factors of the parts that have terms of their own."""
    sides = filter(None, (getattr(formula, key, None) for key in PART_ARGUMENTS))
    return {factor for side in sides for term in side.terms for factor in term.factors}


def with_parts(
    formula: Formula, parts: Mapping[str, Formula], families: Sequence[Family]
) -> list[tuple[Formula, Family]]:
    """Give each family those of the parts that it has, provided that some family has each."""
    zeros = [isinstance(x := each.distribution, Joint) and x.has("zero") for each in families]
    meaning = {"bar": "zero" if any(zeros) else "dispersion"}
    parts = {meaning.get(key, key): side for key, side in parts.items()}
    labels = ", ".join(family.label for family in families)
    if "zero" in parts and not any(zeros):
        raise ArgumentError(
            f"{formula.text!r:.80} is given a zero part, but {labels} has none. Use a family such "
            "as 'zi_poisson', 'hurdle_negbin' or 'hurdle_gamma'."
        )
    spread = parts.get("dispersion")
    varying = [with_dispersion(family) if spread else None for family in families]
    if spread and not any(varying):
        raise ArgumentError(
            f"{formula.text!r:.80} is given a second part, but {labels} has no dispersion to "
            "model, and no zero part. Use a family such as 'negbin' or 'zi_poisson'."
        )
    found: list[tuple[Formula, Family]] = []
    for family, has_zero, other in zip(families, zeros, varying, strict=True):
        zero = parts.get("zero") if has_zero else None
        own = spread if other and spread and spread.terms else None
        if zero is None and own is None:
            found.append((formula, family))
            continue
        parted = PartedFormula(
            **vars(mean_formula(formula)), zero=zero, dispersion=own, has_zero=has_zero
        )
        text = formula.text + parted.bars(formula.terms)
        found.append((replace(parted, text=text), other if own and other else family))
    return found


@dataclass(frozen=True, eq=False)
class JointEncoding(Encoding):
    """The columns of all the predictors. Only those that follow the mean's terms have a term.

    Attributes
    ----------
    sources : tuple
        Each predictor's own formula and encoding, or None for an intercept alone.
    slices : tuple of slice
        Where each predictor's unpenalised columns are.
    labels : tuple of str
        Each column's part and term.
    """

    sources: tuple[tuple[Formula, Encoding] | None, ...] = ()
    slices: tuple[slice, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[Any, ...]:
        """Where each predictor's columns are, the penalised ones included."""
        return tuple(
            np.r_[(at, *own)]
            if (own := [x.columns for x in self.penalties if x.predictor == j])
            else at
            for j, at in enumerate(self.slices)
        )


def term_labels(formula: Formula, term_of: Array) -> list[str]:
    """Return the term of each of some columns."""
    labels = [*(term.label for term in formula.terms), "Intercept"]
    return [labels[j] for j in term_of.tolist()]


def _penalised_blocks(
    encoding: Encoding, random: bool
) -> Iterator[tuple[Block, int, list[Penalty]]]:
    """Yield the blocks of the smooths or of the random effects, their starts and penalties."""
    penalties = [x for x in encoding.penalties if x.random == random]
    for block, at in encoding.placed_blocks():
        if own := [x for x in penalties if at.start <= x.columns[0] < at.stop]:
            yield block, at.start, own


def joint_design(design_of: Callable[[Formula], Design], formula: Formula, joint: Joint) -> Design:
    """Return the designs of a family's predictors side by side, with their columns labelled."""
    mean, thresholds = mean_formula(formula), joint.has("threshold")
    if thresholds and not mean.intercept:
        raise ArgumentError(
            f"The thresholds of an ordinal model are its intercepts, so {formula.text!r:.80} can't "
            "leave them out. Remove the 0 or -1."
        )
    sides = {key: side for key in PART_ARGUMENTS if (side := getattr(formula, key, None))}
    others = [*sides.values(), *[mean] * (joint.name == "multinomial")]
    if term := next((x for side in others for x in side.terms if x.random), None):
        raise ArgumentError(
            f"Under {joint.name}, {term.label:.80} would be in a linear predictor other than the "
            "mean's, which isn't supported. Write factor(g) there, or give groups=."
        )
    full = {key: design_of(side) for key, side in {**sides, "mean": mean}.items()}
    designs = {key: each.unpenalised() for key, each in full.items()}
    sources = {key: (sides.get(key, mean), each.encoding) for key, each in designs.items()}
    for key, side in sides.items():
        if not side.terms:
            del sources[key]
    if "zero" not in sides:
        sources["zero"] = sources["mean"]

    parts, blocks, columns = joint.parts, [], {}
    term_of: list[int] = []
    labels: list[str] = []
    shrunk = []
    for j in sorted(range(len(parts)), key=lambda j: ORDER.index(parts[j].role)):
        (name, role, _), start, source = parts[j], len(term_of), sources.get(parts[j].role)
        if source is None:
            label = f"threshold: {name}" if role == "threshold" else f"{name}: Intercept"
            blocks.append(Block((), (label,)))
            term_of.append(-1)
            labels.append(label)
        else:
            prefix = "" if name == "mean" and joint.name != "multinomial" else f"{name}: "
            for block in source[1].blocks[thresholds:]:
                blocks.append(replace(block, names=tuple(prefix + x for x in block.names)))
            own = source[1].term_of[thresholds:]
            term_of += own.tolist() if source is sources["mean"] else [-1] * len(own)
            labels += [prefix + x for x in term_labels(source[0], own)]
            shrunk.append((j, prefix, source[0], full.get(role, full["mean"]).encoding))
        columns[j] = slice(start, len(term_of))
    penalties: list[Penalty] = []
    for random in False, True:  # a zero part that follows the mean has no random effects
        for j, prefix, side, encoding in shrunk[: 1 if random else None]:
            for block, at, found in _penalised_blocks(encoding, random):
                penalties += [
                    replace(
                        x,
                        label=prefix + x.label,
                        predictor=j,
                        columns=x.columns + len(term_of) - at,
                    )
                    for x in found
                ]
                blocks.append(replace(block, names=tuple(prefix + x for x in block.names)))
                term = encoding.term_of[at : at + len(block.names)]
                term_of += term.tolist() if side is mean else [-1] * len(term)
                labels += [prefix + x for x in term_labels(side, term)]
    whole = {each.name: getattr(designs["mean"].encoding, each.name) for each in fields(Encoding)}
    whole |= {
        "names": tuple(name for block in blocks for name in block.names),
        "term_of": np.array(term_of, np.intp),
        "blocks": tuple(blocks),
        "penalties": tuple(penalties),
        "factors": {k: v for each in designs.values() for k, v in each.encoding.factors.items()},
    }
    encoding = JointEncoding(
        **whole,
        sources=tuple(sources.get(part.role) for part in parts),
        slices=tuple(columns[j] for j in range(len(parts))),
        labels=tuple(labels),
    )
    data: dict[str, Array] = {k: v for each in designs.values() for k, v in each.data.items()}
    return replace(designs["mean"], encoding=encoding, data=data)
