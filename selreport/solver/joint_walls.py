"""Where a zero-inflated likelihood is highest at infinity, which no finite start may lead to.

If a hyperplane parts some zeros from all the positive counts, the zero part can become a wall
there: those zeros are certain, and no other row is inflated. On few rows that often beats the
finite peak. The best hyperplane is NP-hard to find, so this is a local search from several starts.
"""

import numpy as np

from selreport.arrays import Array

_STARTS = 16
_WIDTHS = np.geomspace(0.4, 0.02, 16)  # of the band that steers each step, in standard deviations
_LEAST_GAP = 1e-4  # in the same units; rows that are closer may differ only by rounding
_HEIGHT = 25.0  # the log odds at the rows nearest to the wall, which leaves nothing to gain


def best_wall(columns: Array, inverse: Array, counts: Array, zero: Array, worth: Array) -> Array:
    """Return the (B, n) log odds of an extra zero under each fit's best wall.

    Parameters
    ----------
    columns : (q, n) array
        The zero part's design.
    inverse : (B, q, q) array
        Of its Gram matrix on the training rows, so that no coding of the columns matters.
    counts : (B, n) array
    zero : (n,) array of bool
    worth : (B, n) array
        What a copy of each zero adds to the log-likelihood by being certain.
    """
    worth = np.where(zero & (counts > 0), worth * counts, 0)
    ignored = np.where(~zero & (counts > 0), 0, -np.inf)[:, None]
    share = counts / counts.sum(axis=1, keepdims=True)
    centred = columns - (share @ columns.T)[..., None]
    spread, moves = (
        centred * share[:, None] @ centred.swapaxes(1, 2),
        (inverse @ centred).swapaxes(1, 2),
    )

    def unit(normals: Array) -> Array:
        """Scale (B, starts, q) normals so that the rows' positions along each have variance 1."""
        return normals / np.sqrt((normals @ spread * normals).sum(axis=2, keepdims=True) + 1e-300)

    # Each start points at one of the zeros of most leverage.
    outermost = np.argsort(-(moves * centred.swapaxes(1, 2)).sum(axis=2) * (worth > 0))[:, :_STARTS]
    fits, most, best = np.arange(len(counts)), np.zeros(len(counts)), np.zeros(counts.shape)
    normals = moves[fits[:, None], outermost]
    for width in _WIDTHS:
        normals = unit(normals)
        gap = normals @ columns
        blocker = (gap + ignored).argmax(axis=2)  # the farthest positive count
        gap -= np.take_along_axis(gap, blocker[..., None], axis=2)
        gain = ((gap > _LEAST_GAP) @ worth[..., None])[..., 0]
        i = np.flatnonzero(gain.max(axis=1) > most)
        most[i], best[i] = gain[i].max(axis=1), gap[i, gain[i].argmax(axis=1)]
        # Turn toward the zeros that are near the wall, and away from that count.
        pull = worth[:, None] / (width**2 + gap**2) ** 2
        away = pull.sum(axis=2, keepdims=True) * moves[fits[:, None], blocker]
        normals += width * unit(pull @ moves - away)
    nearest = np.where((worth > 0) & (best > _LEAST_GAP), best, np.inf).min(axis=1, keepdims=True)
    return _HEIGHT * (2 * best / nearest - 1)
