"""Data for paths, and their optimality conditions worked out plainly."""

import numpy as np
import pandas as pd

import selreport as sr
from selreport.assessment.workers import numerics

DRAWS = {
    "gaussian": lambda rng, eta: eta + rng.normal(size=len(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(-eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta / 2)),
    "negbin": lambda rng, eta: rng.poisson(np.exp(1 + eta / 2) * rng.gamma(2, 0.5, len(eta))),
    "gamma": lambda rng, eta: rng.gamma(8, np.exp(eta / 3) / 8),
    "tweedie": lambda rng, eta: rng.gamma(2 * rng.poisson(np.exp(eta / 3)), 1),
}


def simulate(kind, n, p, seed=0):
    rng = np.random.RandomState(seed)
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    frame = pd.DataFrame(x * rng.uniform(0.1, 10, p) + rng.normal(size=p)).add_prefix("x")
    return frame.assign(y=DRAWS[kind](rng, x[:, :3] @ [1, -0.7, 0.4]))


def path_of(candidate, data, **options):
    comparison = sr.compare(candidate, data, cv=None, bootstrap=0, **options)
    model = comparison.best._estimate.model
    with numerics():
        return candidate.procedures(model)[0]


def resamples(n, count=2):
    return np.random.RandomState(1).multinomial(n, np.full(n, 1 / n), count)


def violation(path, counts, status=0):
    """Return the worst breach of the KKT conditions in a path's refits, as a share of alpha."""
    with numerics():
        fits = path.fit(counts)
        beta = fits.coefficients()
    assert fits.fits.status.max() == status
    model, worst = path.model, 0
    rows, family, x = model.rows, model.family, model.design.dense()
    for i, (b, shape) in enumerate(zip(beta, fits.fits.shape[:, 0], strict=True)):
        alpha, count = path.alphas[i // len(counts)], counts[i % len(counts)]
        used = count > 0
        w = (count * (1 if rows.weights is None else rows.weights))[used]
        own = None if rows.weights is None else rows.weights[used]
        z, w = x[used], w / w.sum()
        eta = z @ b + (0 if rows.offset is None else rows.offset[used])
        mu = family.link.inverse(eta)
        variance = family.distribution.variance(mu, shape, own)
        score = w * (rows.y[used] - mu) * family.link.slope(eta) / np.maximum(variance, 1e-300)
        varies = np.ptp(z, axis=0) > 0
        free = np.r_[path.kept, True][model.design.term_of]
        worst = np.maximum(worst, abs(score @ z[:, free]).max(initial=0) / alpha)
        assert not b[~varies][model.formula.intercept :].any()
        z, b = z[:, varies & ~free], b[varies & ~free]
        sd = np.sqrt(w @ (z - w @ z) ** 2)
        slope = score @ z / sd / alpha - (1 - path.l1_ratio) * b * sd
        off = np.where(b == 0, abs(slope) - path.l1_ratio, abs(slope - path.l1_ratio * np.sign(b)))
        worst = np.maximum(worst, off.max())  # Python's max would pass over a NaN
    return worst
