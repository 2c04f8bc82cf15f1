"""When a likelihood of several linear predictors may have other peaks, and where to look."""

import numpy as np

from selreport.arrays import ALL, Array, part
from selreport.families.distribution import weigh
from selreport.families.zero_inflated import ZeroInflated
from selreport.solver.batch import on_training
from selreport.solver.far_peaks import climb_past_far_rows
from selreport.solver.joint_climbs import Climbs, Starts
from selreport.solver.joint_ramps import Uninflated, are_bunched, inflation_test, is_cut, ramps
from selreport.solver.joint_starts import TrainingSets
from selreport.solver.problem import Status, times

PLENTY = 30  # rows for each coefficient, from which a second peak needs a cause of its own
_BRIEF, _THOROUGH = 1, 4  # the directions in which a search climbs from ramps
_MODEST = 500  # rows in all, beyond which a brief search misses no peak by much if they are plenty
_MANY = 2000  # rows, beyond which more directions would double the time of an uninflated fit
_WEAK = 10.0  # the chi-square for each coefficient of the zero part that a ramp seldom reaches
_MARGIN = 2  # on that, within which a resample's inflation may well be weak
_LOPSIDED = 0.015  # the R^2 of a t's outliers' sides, beyond chance, from which they lie together
_NO_INFLATION = -50.0  # in log odds
_CLOSE = 1.0  # the misfit by which the count alone may trail, and still be tried as the best end


def seek_peaks(climbs: Climbs, sets: TrainingSets, guess: list[Array]) -> Array:
    """Climb again where the climb from `guess` may not have ended highest; mark those fits."""
    searched = not sets.problem.has_one_peak and _Search(climbs, sets, guess).run()
    # Wherever there is a dispersion, a row's pull can weaken as its mean moves away.
    has_far = climb_past_far_rows(climbs, sets) & (not sets.problem.has_one_peak)
    return np.asarray(searched | has_far | np.isfinite(climbs.lead()))


class _Search:
    def __init__(self, climbs: Climbs, sets: TrainingSets, guess: list[Array]) -> None:
        self.climbs, self.sets, self.guess, self.problem = climbs, sets, guess, sets.problem
        # Each part's width is what the training rows determine, as in a fit to them alone.
        shares = np.einsum("bij,bji->bi", sets.inverse, sets.gram)
        width, self.zero_width = (
            shares[:, at].sum(axis=1).round() for at in (ALL, self.problem.matrix.slices[-1])
        )
        self.frail = (sets.rows < PLENTY * width) | (climbs.best.status != Status.CONVERGED)
        self.brief = sets.rows > np.maximum(PLENTY * width, _MODEST)
        self.others = self.problem.joint.restarts(guess, self.problem.y, sets.training)
        self.searched = self.frail | (guess is not sets.rough)

    def run(self) -> Array:
        problem, sets, best = self.problem, self.sets, self.climbs.best
        has_ramps = isinstance(problem.joint, ZeroInflated) and problem.matrix.parts[-1].stored
        unsure = self.frail.copy()
        if has_ramps and len(i := np.flatnonzero(~unsure)):
            given = best.theta[i], sets.weights[i], part(sets.axes, i), sets.pinned[i]
            unsure[i] = inflation_test(problem, *given) < _WEAK * self.zero_width[i]
        # A ramp finds nearly all that the family's own starts would. A t may have a second peak on
        # any number of rows, if its outliers lie together.
        is_t = problem.joint.has("shape")
        first = np.isinf(best.misfit) & self.brief if has_ramps else unsure | is_t
        further = self._starts(np.flatnonzero(first), self.others)
        if self.guess is not sets.rough:
            further += self._starts(np.arange(len(unsure)), [sets.rough])
        if further:  # in one batch, as a turn of a few fits costs nearly that of many
            self.climbs.again(further)
        for brief in (True, False) if has_ramps else ():
            if len(i := np.flatnonzero(unsure & (self.brief == brief))):
                self._from_ramps(i, brief)
        if is_t:
            self.searched |= self._is_lopsided()
        elif isinstance(problem.joint, ZeroInflated):
            self._from_absences()
        return self.searched

    def _is_lopsided(self) -> Array:
        """Mark the t fits whose outliers lie on one side, or on a side that the terms foretell."""
        centre, spread, df = self.problem.predictors(self.climbs.best.theta)
        residual = self.problem.y - centre
        squares = weigh(residual**2, self.problem.weights)
        side = np.sign(residual) * squares / (squares + np.exp(spread + df))
        chance = self.problem.matrix.parts[0].width / self.sets.rows
        return np.asarray(self._explained(side) > chance + _LOPSIDED)

    def _from_absences(self) -> None:
        """Let the count fall to nothing where only its own terms foretell the extra zeros."""
        count, *_, zero = self.problem.matrix.parts
        if count.stored is None or count.stored is zero.stored:
            return
        score = next(self.problem.slopes(self.climbs.best.theta))[-1]
        chi_square = self._explained(score) * self.sets.rows
        if len(i := np.flatnonzero(are_bunched(chi_square, count.width))):
            start, at = self.sets.nearest(self.guess, i), self.problem.matrix.slices[0]
            start[:, at] = self._without_inflation(i)[0][:, at]
            self.climbs.again([(i, start)])
            self.searched[i] = True

    def _explained(self, values: Array) -> Array:
        """Return the R^2 of some (B, n) values on the mean's columns, about zero."""
        average = self.sets.training.average
        return np.asarray(average(self.sets.regress(values) ** 2) / average(values**2))[:, 0]

    def _starts(self, fits: Array, guesses: list[list[Array]]) -> Starts:
        return [(fits, self.sets.nearest(each, fits)) for each in guesses if len(fits)]

    def _without_inflation(self, i: Array) -> tuple[Array, Array]:
        """Climb from no inflation, and return theta and the misfit."""
        climbs, found = self.climbs, np.full(len(i), np.inf)
        plain = self.sets.nearest([*self.guess[:-1], np.full((1, 1), _NO_INFLATION)], i)
        if not climbs.layout:
            alone = Climbs(Uninflated.of(self.problem), None, climbs.batch[i])
            near, _, found = alone.begin(plain)
            plain = np.where(np.isfinite(found)[:, None], near, plain)
        if len(j := np.flatnonzero(np.isinf(found) | (found < climbs.best.misfit[i] + _CLOSE))):
            plain[j], _, found[j] = climbs.again([(i[j], plain[j])])
        return plain, found

    def _from_ramps(self, i: Array, brief: bool) -> None:
        problem, sets, best = self.problem, self.sets, self.climbs.best
        own, at = problem.matrix.parts[-1], problem.matrix.slices[-1]
        plain, plain_misfit = self._without_inflation(i)
        # Wald's test can call weak what the likelihood ratio shows to be strong.
        strength = (plain_misfit - best.misfit[i]) / self.zero_width[i]
        hopeful = (self.frail[i] & (not brief)) | (strength < _WEAK)
        self.searched[i] |= strength < _MARGIN * _WEAK
        if not brief and hopeful.any():
            self.climbs.again(self._starts(i[hopeful], self.others))
        lead = (plain_misfit - best.misfit[i]) / 2
        if not (sound := np.isfinite(lead) & hopeful).any():
            return
        i, starts = i[sound], []
        start = sets.nearest(self.guess, i)
        most = np.where(brief & (sets.rows[i] > _MANY), _BRIEF, _THOROUGH)
        given = sets.weights[i], plain[sound], sets.inverse[i, at, at], lead[sound], most, brief
        at_cut = is_cut(problem, best.theta[i], sets.counts[i])
        for some, zero in ramps(problem, self.climbs.layout, *given, at_cut):
            j, near = i[some], start[some]
            moments = own.project(on_training(zero, sets.weights[j]))
            near[:, at] = times(sets.inverse[j, at, at], moments)
            starts.append((j, near))
        if starts:
            self.climbs.again(starts, from_ramps=True)
