"""Which model fresh data would lead to, judged from random halves of the rows.

A half's mean loss differs from the whole sample's as much as the whole sample's does from the
truth. So each half shifts every candidate's score by that difference, and by a draw of its luck in
fitting, and the rule picks again.
"""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Array, pieces, row_pieces, same
from selreport.assessment.rules import CV_RULES, LIKELIHOOD_RULES, score_column
from selreport.procedures.regression import Regression
from selreport.results.codings import TermPlaces, common_terms
from selreport.results.luck import luck_of
from selreport.results.new_counts import needs_all_cells, redrawn
from selreport.results.results import Results
from selreport.results.uncertainty import chi_square_point, spreads

_PAIRS = 250  # of halves, which leaves a share within two points of its limit
_POWER = 1.7  # from the evidence; at 2 it would be the chance that two samples both choose it
_PRICE = 2.5  # in chi-square: about what the other rules ask of a parameter
_REFITTED_PAIRS = 25  # where a search or a path must run again on each half


@dataclass(frozen=True, eq=False)
class Repeats:
    """The choice, made again on many samples.

    Attributes
    ----------
    winners : (H,) array
        Positions in the table.
    terms : (H, terms) array of bool
        Which of all the candidates' terms each winner has.
    """

    winners: Array
    terms: Array


def all_terms(results: Results) -> tuple[list[str], dict[Regression, TermPlaces]]:
    """Return the labels of all distinct terms, and where each procedure's are among them."""

    def find() -> tuple[list[str], dict[Regression, TermPlaces]]:
        procedures = results.plan.procedures
        labels, positions = common_terms([procedure.model for procedure in procedures])
        return list(labels), dict(zip(procedures, positions, strict=True))

    return results.derive("terms", find)


def chosen_terms(results: Results) -> Array:
    """Mark those of `all_terms` that the chosen model has, however its formula spells them."""
    procedure, member = results.locate(results.choice)
    labels, places = all_terms(results)
    own = np.zeros(len(labels), dtype=bool)
    own[places[procedure].at] = places[procedure].given(procedure.full[[member]].terms_used())[0]
    return own


def stability(results: Results, repeats: Repeats) -> float:
    """Return the chance that fresh data lead to the chosen model, with the same terms.

    The share of samples that choose it is too high, as they come from the rows that chose it,
    partly by luck. A power of it is close to the truth on real tables.
    """
    procedure, own = results.locate(results.choice)[0], chosen_terms(results)
    alike = results.plan.each(lambda other: _of_a_kind(other, procedure))
    chance = float(np.mean(alike[repeats.winners] & (repeats.terms == own).all(axis=1)))
    chance **= 2 if needs_all_cells(results) else _POWER  # new tables are refitted, luck and all
    contested = len(results.table) > 1 or procedure.searches
    if results.plan.folds is None or not contested or needs_all_cells(results):
        return chance
    # As in the rule of succession: a few units can agree with each other by luck.
    units = float(spreads(results)[0].units.copies.sum())
    return chance * units / (units + 2)


def _of_a_kind(one: Regression, other: Regression) -> bool:
    """Say whether two procedures' models would be the same if their terms were."""
    first, second = one.model, other.model
    return (
        (first.family, one.penalised) == (second.family, other.penalised)
        and first.formula.intercept == second.formula.intercept
        and first.formula.response.text == second.formula.response.text
        and same(first.rows.offset, second.rows.offset)
        and same(first.rows.weights, second.rows.weights)
    )


def on_halves(results: Results) -> Repeats:
    """Make the choice again on random halves of the independent units."""
    if needs_all_cells(results):
        return _on_new_counts(results)
    plan, spread = results.plan, spreads(results)[-1]
    pairs = _REFITTED_PAIRS if any(each.adaptive for each in plan.procedures) else _PAIRS
    dealt, inside = spread.units.halves(pairs, results.seed)
    winners = _winners(results, dealt, inside)
    labels, places = all_terms(results)
    terms = np.zeros((len(winners), len(labels)), dtype=bool)
    for position, won, members in plan.by_procedure(winners):
        procedure = plan.procedures[position]
        for piece in pieces(len(won), procedure.batch if procedure.adaptive else len(won)):
            some, member = won[piece], members[piece]
            used = procedure.full[member].terms_used()
            if procedure.adaptive:
                fitted = procedure.fit(_counts(results, inside[some] @ dealt.T), averaged=True)
                on_half = fitted.terms_used().reshape(procedure.size, len(some), -1)
                if procedure.searches:
                    used = on_half[member, np.arange(len(some))]
                else:
                    used = _first_to_enter(on_half, used.sum(axis=1), results.seed)
            terms[np.ix_(some, places[procedure].at)] = places[procedure].given(used)
    return Repeats(winners, terms)


def _on_new_counts(results: Results) -> Repeats:
    draws, (labels, places) = redrawn(results), all_terms(results)
    terms = np.zeros((len(draws.fits), len(labels)), dtype=bool)
    for own, won, fit in zip(terms, draws.winners.tolist(), draws.fits, strict=True):
        place = places[results.plan.locate(won)[0]]
        own[place.at] = place.given(fit.terms_used())[0]
    return Repeats(draws.winners, terms)


def _first_to_enter(paths: Array, sizes: Array, seed: int) -> Array:
    """Mark each half's first `sizes` terms along its (members, H, terms) path.

    On half the rows the same penalty would let more noise in, so the number of terms is kept
    in its place.
    """
    ties = np.random.default_rng(seed).random(paths.shape[1:])
    return (-paths.sum(axis=0) + ties).argsort(axis=1).argsort(axis=1) < sizes[:, None]


def _winners(results: Results, dealt: Array, inside: Array) -> Array:
    """Apply the rule to the table as each half would shift it."""
    rule, spread = results.rule, spreads(results)[-1]
    columns = {str(name): values.to_numpy() for name, values in results.table.items()}
    columns["fitted"], name = results.fitted, score_column(rule)
    losses = (
        results.row_losses if rule in CV_RULES and rule != "cv_score" else results.capped_losses
    )
    sums = spread.units.sums(np.where(np.isfinite(losses), losses, 0)) @ dealt
    sizes = spread.sizes @ dealt
    scale: Array | float = 1.0
    if rule in (*LIKELIHOOD_RULES, "qaic", "qaicc"):
        scale = np.nan_to_num(results.common_scale.sample.n / results.units, posinf=0)
    whole, winners = sums.sum(axis=1) / sizes.sum(), []
    price = np.log(results.common_scale.sample.n) if rule == "bic" else _PRICE
    luck, rng = luck_of(results), np.random.default_rng([results.seed, 1])
    for some in row_pieces(len(inside), len(sums)):
        shifts = np.nan_to_num(inside[some] @ sums.T / (inside[some] @ sizes)[:, None] - whole)
        shifts -= luck.draw(rng, len(shifts), price) * chi_square_point(results)
        scores = columns[name] + scale * shifts
        winners += [results.contest.pick(rule, columns | {name: score}) for score in scores]
    return np.array(winners, dtype=np.intp)


def _counts(results: Results, shares: Array) -> Array:
    """Turn each half's (H, units) shares of the copies into counts of the rows."""
    unit, pool = spreads(results)[-1].units.of_row, results.plan.pools.of_row
    counts = results.common_scale.sample.counts
    return np.rint(shares[:, unit if pool is None else unit[pool]] * counts).astype(counts.dtype)
