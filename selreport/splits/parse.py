"""Turn the `cv` argument into splits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.data.columns import row_name
from selreport.data.per_row import per_row
from selreport.data.sample import Sample
from selreport.errors import ArgumentError, suggest
from selreport.splits.folds import k_folds, labelled_folds, leave_one_out
from selreport.splits.positions import check_groups_whole
from selreport.splits.scheme import Splits
from selreport.splits.splitters import Splitter, from_pairs, from_splitter
from selreport.splits.units import Population, compact

_FORMS = (
    "Use 'auto', a whole number of folds, 'loo', a fold label per row or a column of them, a "
    "splitter with a split method, a list of (train, test) positions, or None."
)


def make_folds(
    cv: Any,
    sample: Sample,
    frame: pd.DataFrame,
    *,
    y: Array,
    stratify: bool,
    seed: int,
    groups: Any = None,
    repeats: int = 1,
) -> Splits | None:
    """Return the cross-validation splits that all candidates share.

    Parameters
    ----------
    cv : int, "loo", labels, splitter, list of pairs or None
    sample : Sample
    frame : DataFrame
        The data, for fold labels.
    y : ndarray of shape (rows,)
        The response on the rows used.
    stratify : bool
        Whether to spread the classes of a binary `y` evenly over shuffled folds.
    seed : int
    groups : per-row labels, optional
        As given to `compare`, for a splitter.
    repeats : int
        For a number of folds.
    """
    if cv is None:
        return None
    # Classes are numbered as they appear, so the folds don't depend on which is the event.
    population = Population.of(sample, compact(pd.factorize(y)[0]) if stratify else None)
    name_row = partial(row_name, sample.index)
    if isinstance(cv, int | np.integer) and not isinstance(cv, bool):
        return k_folds(population, int(cv), seed, repeats)
    if isinstance(cv, str):
        if cv == "loo":
            return leave_one_out(population)
        if cv not in (names := [str(label) for label in frame.columns]):
            hint = suggest(cv, ["auto", "loo", *names])
            raise ArgumentError(f"cv={cv!r} is not a column of the data.{hint} {_FORMS}")
    elif np.isscalar(cv) or isinstance(cv, type):
        raise ArgumentError(f"cv={cv!r} can't be used. {_FORMS}")
    elif callable(getattr(cv, "split", None)):
        labels = None if groups is None else per_row(frame, "groups", groups).labels(sample.rows)
        return from_splitter(Splitter(cv, np.array(y), labels), population, seed, name_row)
    elif _holds_pairs(cv):
        return from_pairs(cv, population, name_row)
    elif not hasattr(cv, "__len__"):
        raise ArgumentError(f"cv is a {type(cv).__name__}, which has no split method. {_FORMS}")
    labels = sample.labels("cv", cv, frame)
    _check_labels(labels, sample.groups, name_row)
    return labelled_folds(population, labels)


def _holds_pairs(cv: Any) -> bool:
    if isinstance(cv, list | tuple) and cv and isinstance(cv[0], list | tuple):
        return any(pd.api.types.is_list_like(part) for part in cv[0])
    return isinstance(cv, Iterator)


def _check_labels(labels: Array, groups: Array | None, name_row: Callable[[int], str]) -> None:
    if not labels.any():
        raise ArgumentError(
            "cv gives every row used the same fold label. Use at least 2 labels, or a number of "
            "folds."
        )
    if groups is not None:
        first_rows = np.unique(groups, return_index=True)[1]
        if (strays := labels != labels[first_rows][groups]).any():
            tested = labels == labels[np.argmax(strays)]
            check_groups_whole("A fold of cv", ~tested, tested, groups, name_row)
