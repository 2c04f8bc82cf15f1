"""What a batch of fits scores on its own training rows."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from selreport.arrays import Array, total
from selreport.assessment import criteria
from selreport.assessment.losses import Loss
from selreport.assessment.no_information import no_information_error
from selreport.assessment.procedure import Procedure
from selreport.assessment.takeuchi import takeuchi_df
from selreport.families import Nuisance
from selreport.solver.basis import axes_of
from selreport.solver.glm import Fits
from selreport.solver.matrix import TILE, pieces
from selreport.solver.problem import Status

EXTRAS = ("train_err", "no_info_err", "pearson", "cp", "tic")


def in_sample(
    procedure: Procedure,
    fits: Fits,
    counts: Array,
    wanted: Collection[str] = (),
    *,
    loss: Loss | None = None,
    variance: Array | None = None,
    groups: Array | None = None,
) -> dict[str, Array]:
    """Return the likelihood criteria of `procedure.fit(counts)`, and any extras.

    Parameters
    ----------
    procedure : Procedure
    fits : Fits
        With their dispersion.
    counts : (B, n) array
    wanted : collection of str
        Those of `EXTRAS` to compute.
    loss : Loss, optional
        For "train_err" and "no_info_err".
    variance : (B, n) array, optional
        Each response's variance, for "cp".
    groups : (n,) array, optional
        For "tic".

    Returns
    -------
    dict of ndarray
        A value per fit, NaN where there is none. A quasi family's "loglik" is that of its
        parent, from which QAIC is made.
    """
    family, n = procedure.model.family, counts.shape[1]
    split = np.arange(len(fits)) % len(counts)
    size = counts.sum(axis=1, dtype=float)[split]
    saturated = procedure.model.saturated(fits.df, procedure.model.observations(counts)[split])
    saturated &= procedure.alphas is None
    loss = loss if loss is not None and loss.applies(procedure.model) else None
    fitted = np.flatnonzero((fits.status < Status.FAILED) & ~saturated)

    columns: dict[str, Array] = defaultdict(lambda: np.full(len(fits), np.nan))
    width = procedure.problem.matrix.width
    for piece in pieces(len(fitted), min(2 * TILE / n, 2**22 / max(width, 1) ** 2)):
        some = fitted[piece]
        noise = None if variance is None else variance[split[some]]
        sums = _sums(procedure, fits[some], counts[split[some]], wanted, loss, noise, groups)
        for name, values in sums.items():
            columns[name][some] = values

    loglik = columns["loglik"]
    df = np.where(fits.status < Status.FAILED, fits.df, np.nan)
    k = df + family.distribution.extra_parameters
    return {
        "df": df,
        "k": k,
        "loglik": loglik,
        "aic": criteria.aic(loglik, k),
        "aicc": criteria.aicc(loglik, k, size),
        "bic": criteria.bic(loglik, k, size),
        "df_tic": columns["df_tic"],
        "tic": criteria.aic(loglik, columns["df_tic"]),
        "cp": criteria.mallows_cp(columns["squared_error"], columns["covariance"], size),
        "train_err": columns["loss"] / size,
        "no_info_err": columns["no_info_err"],
        "pearson": columns["pearson"] / np.where(size > df, size - df, np.nan),
    }


def _sums(
    procedure: Procedure,
    fits: Fits,
    counts: Array,
    wanted: Collection[str],
    loss: Loss | None,
    variance: Array | None,
    groups: Array | None,
) -> dict[str, Array]:
    model, problem = procedure.model, procedure.problem
    rows, family, nuisance = model.rows, model.family, fits.nuisance
    counts = counts.astype(float)
    eta = problem.eta(fits.theta)
    if not counts.all():  # a held-out row may hold anything, so lend it a training row's value
        eta = np.where(counts > 0, eta, eta[np.arange(len(eta)), counts.argmax(axis=1), None])
    sums = {"loglik": total(model.log_likelihood(rows, eta, nuisance), counts)}
    if "train_err" in wanted and loss is not None:
        by_likelihood = loss.function is None and loss.name == "nll"
        summed = (
            -sums["loglik"] if by_likelihood else total(loss(model, rows, eta, nuisance), counts)
        )
        sums["loss"] = np.where(np.isnan(summed), np.inf, summed)
    if "no_info_err" in wanted and loss is not None:
        linear = eta if rows.offset is None else eta - rows.offset
        each = zip(linear, fits.dispersion[:, 0], fits.shape[:, 0], counts, strict=True)
        sums["no_info_err"] = np.array(
            [no_information_error(model, loss, xb, Nuisance(phi, s), c) for xb, phi, s, c in each]
        )

    with_cp = "cp" in wanted and variance is not None and model.scale is None
    with_tic = "tic" in wanted and procedure.alphas is None and family.distribution.kind != "quasi"
    if with_cp or "pearson" in wanted:
        mu = family.link.inverse(eta)
        squares = (rows.y - mu) ** 2
    if "pearson" in wanted:
        spread = family.distribution.variance(mu, fits.shape, rows.weights)
        weighted = counts if rows.weights is None else counts * rows.weights
        sums["pearson"] = total(
            np.where(spread == np.inf, 0, squares / (spread + 1e-300)), weighted
        )
    # Where every row's weighted variance is the same, only the trace of the hat matrix matters.
    by_trace = family.is_least_squares and (rows.weights is None or rows.importance is not None)
    if with_tic or (with_cp and not by_trace):
        information = family.information(eta, fits.shape, rows.weights)
        leverage = procedure.leverage(fits, counts, information)
    if with_cp:
        weighted = counts if rows.importance is None else counts * rows.importance
        sums["squared_error"] = total(squares, weighted)
        assert variance is not None
        if by_trace:
            sums["covariance"] = fits.df * total(variance, weighted) / counts.sum(axis=1)
        else:
            sums["covariance"] = total(leverage * variance, weighted)
    if with_tic:
        span = procedure.span(fits)
        df_tic = takeuchi_df(problem, fits, axes_of(span), eta, counts, leverage, groups)
        sums["df_tic"] = np.where(fits.status == Status.CONVERGED, df_tic, np.nan)
    return sums
