"""The covariance of the coefficients in a saved file, as L M L' + diag(d).

The product is never formed: for a raw polynomial in years, x'Vx would then cancel every digit.
"""

from collections.abc import Mapping
from math import comb
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.procedures.covariance import ClusteredCovariance, Covariance
from selreport.procedures.posterior import Posterior
from selreport.procedures.summed_clusters import SummedClusters, summed
from selreport.record.checks import require
from selreport.record.saved.fields import (
    ANY_MATRIX,
    ANY_VECTOR,
    NUMBER,
    POSITIONS,
    TEXT,
    group,
    optional,
)

COVARIANCE = group(
    {"directions": None},
    kind=TEXT,
    df=NUMBER,
    loadings=ANY_MATRIX,
    matrix=ANY_MATRIX,
    independent=optional(ANY_VECTOR),
    no_variance=POSITIONS,
    directions=optional(ANY_MATRIX),
    satterthwaite=optional(
        group(
            bread=ANY_MATRIX,
            dispersion=NUMBER,
            single_group=ANY_MATRIX,
            quadratic=ANY_MATRIX,
            quartic=ANY_VECTOR,
            diverging=POSITIONS,
        )
    ),
)


def covariance_of(covariance: Covariance, kind: str) -> dict[str, Any]:
    """Return a covariance's fields."""
    if isinstance(covariance, Posterior):
        covariance = covariance.of_all_columns()
    sums = None
    if isinstance(covariance, ClusteredCovariance) and (clusters := summed(covariance.clusters)):
        sums = {
            "bread": clusters.bread,
            "dispersion": clusters.scale,
            "single_group": clusters.private,
            "quadratic": clusters.quadratic,
            "quartic": clusters.quartic,
            "diverging": np.flatnonzero(covariance.diverging),
        }
    return {
        "kind": kind,
        "df": covariance.df,
        "loadings": covariance.to_beta.T,
        "matrix": covariance.of_theta,
        "independent": covariance.independent,
        "no_variance": np.flatnonzero(covariance.unknowable),
        "directions": covariance.directions.T if covariance.directions.size else None,
        "satterthwaite": sums,
    }


def covariance_from(saved: Mapping[str, Any], p: int) -> Covariance:
    """Return the covariance of p coefficients that some fields describe."""
    matrix, sums = saved["matrix"], saved["satterthwaite"]
    square = (r := len(matrix), r)
    given = (
        shaped(matrix, square, "the covariance's matrix"),
        shaped(saved["loadings"], (p, r), "the covariance's loadings").T,
        mask(saved["no_variance"], p),
        _directions(saved, p),
        saved["df"],
    )
    if (independent := saved["independent"]) is not None:
        independent = shaped(independent, (p,), "the variances")
    if sums is None:
        return Covariance(*given, independent=independent)
    what, private, quartic = "a sum over groups", sums["single_group"], sums["quartic"]
    clusters = SummedClusters.of(
        shaped(sums["bread"], square, what),
        matrix,
        shaped(private, (len(private), r), what),
        sums["dispersion"],
        shaped(sums["quadratic"], square, what),
        shaped(quartic, (len(quartic) and comb(r + 3, 4),), what),
    )
    return ClusteredCovariance(*given, clusters, independent=independent)


def _directions(saved: Mapping[str, Any], p: int) -> Array:
    """Return the (p, d) diverging directions; without the field, each such column is one."""
    if (directions := saved["directions"]) is not None:
        return shaped(directions, (len(directions), p), "the diverging directions").T
    columns = mask((saved["satterthwaite"] or {"diverging": ()})["diverging"], p)
    return 1.0 * (np.arange(p)[:, None] == np.flatnonzero(columns))


def shaped(values: Array, shape: tuple[int, ...], what: str) -> Array:
    """Return an array that must have this shape, which JSON loses where it has no rows."""
    empty = len(values) == 0 == shape[0]
    require(empty or values.shape == shape, f"{what} must have the shape {shape}")
    return values.reshape(shape)


def mask(positions: tuple[int, ...], p: int) -> Array:
    """Mark some of p columns."""
    require(max(positions, default=-1) < p, f"there is no column {max(positions, default=0)}")
    return np.isin(np.arange(p), positions)
