"""The operators, functions and constants that a formula may use."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from selreport.arrays import Array
from selreport.formulas import bases, categories, elementwise, smooths, times
from selreport.formulas.elementwise import ufunc
from selreport.formulas.limits import MAX_COLUMNS, MAX_VECTOR, check_cells
from selreport.formulas.summaries import mean, quantiles, summed, variance
from selreport.formulas.values import (
    Contrast,
    Misuse,
    Numbers,
    Value,
    Vector,
    as_categories,
    as_numbers,
    constants,
    counted_column,
    number,
    per_row,
    vector,
    whole,
)


def _identity(x: Value) -> Value:
    return x


def _list(*items: Value) -> tuple[Any, ...]:
    if any(map(per_row, items)):
        raise Misuse("a list holds constants, not columns; for a factor write C(g) or factor(g)")
    return items


def _combine(*items: Value) -> Value:
    if len(items) == 1 and isinstance(items[0], Numbers) and items[0].values.ndim == 1:
        return items[0]
    combined = Vector(value for item in _list(*items) for value in constants(item, "its items"))
    whole(len(combined), "its length", 0, MAX_VECTOR)
    return combined


def _seq(from_: Value, to: Value, by: Value = None, length_out: Value = None) -> tuple[Any, ...]:
    first, last = number(from_, "the start"), number(to, "the end")
    if length_out is not None:
        if by is not None:
            raise Misuse("give by or length.out, not both")
        return Vector(np.linspace(first, last, whole(length_out, "length", 1, MAX_VECTOR)).tolist())
    step = (1.0 if last >= first else -1.0) if by is None else number(by, "by")
    count = whole(np.floor(np.divide(last - first, step) + 1e-10) + 1, "its length", 1, MAX_VECTOR)
    values = np.clip(first + step * np.arange(count), min(first, last), max(first, last)).tolist()
    return Vector(map(int, values) if first.is_integer() and step.is_integer() else values)


def _linspace(start: Value, stop: Value, num: Value = 50) -> tuple[Any, ...]:
    return tuple(_seq(start, stop, length_out=num))


def _cbind(first: Value, *others: Value) -> Numbers:
    if not all(map(per_row, (first, *others))):
        raise Misuse("each of its arguments must use a column of the data")
    parts = [as_numbers(x).values for x in (first, *others)]
    check_cells(sum(part.size for part in parts), "cbind()")
    return Numbers(np.vstack(parts))


def _arange(start: Value, stop: Value = None, step: Value = 1) -> tuple[Any, ...]:
    start, stop = (0, start) if stop is None else (start, stop)
    values = tuple(_seq(start, stop, step))
    return values[:-1] if np.isclose(values[-1], number(stop, "the end"), 1e-12, 0) else values


def _columns(x: Value, chosen: Value) -> Numbers:
    if not isinstance(x, Numbers):
        raise Misuse("only a matrix, such as that of poly() or scale(), has columns to choose")
    if as_numbers(chosen).logical:
        raise Misuse("columns are chosen by their numbers, as in [, c(1, 3)]")
    matrix = np.atleast_2d(x.values)
    at = [whole(j, "a column", 1, len(matrix)) - 1 for j in constants(chosen, "the columns")]
    whole(len(at), "the number of columns", 1, len(matrix))
    return x if x.values.ndim == 1 else Numbers(matrix[at if len(at) > 1 else at[0]])


def _astype(x: Value, dtype: Value) -> Value:
    kind = str(dtype).removeprefix("np.").rstrip("0123456789").lower()
    if kind in ("str", "string", "category"):
        return as_categories(x) if kind == "category" else categories.as_character(x)
    if kind not in ("float", "int", "bool"):
        raise Misuse("the type must be float, int, bool, str or 'category'")
    if kind == "int":
        return elementwise.truncate(elementwise.read_numbers, x)
    x = elementwise.read_numbers(x)
    return x if kind == "float" else _logical(x)


def _logical(x: Value) -> Value:
    return ufunc("not_equal", x, 0)


def _summary(statistic: Callable[[Array, Array | None], Any], x: Value) -> Value:
    values, copies = counted_column(x) if per_row(x) else (vector(x, "its argument"), None)
    if len(values) < 2:
        raise Misuse("it needs at least two values")
    result = np.asarray(statistic(values, copies))
    return tuple(result.tolist()) if result.ndim else result.item()


def _quantile(x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1)) -> Value:
    shares = vector(probs, "probs")
    if np.any((shares < 0) | (shares > 1)):
        raise Misuse("probs must lie between 0 and 1")
    return _summary(partial(quantiles, shares=shares), x)


def _contrast(name: str, argument: Value = None) -> Contrast:
    return Contrast(name, *_list(argument))


def _r_contrast(name: str, n: Value, argument: Value = None) -> Contrast:
    if isinstance(n, str | tuple) or per_row(n):
        raise Misuse(
            "its first argument is the number of levels. To choose the reference level, write "
            "C(g, Treatment('b')) or relevel(g, 'b')"
        )
    return Contrast(name, _list(argument)[0], whole(n, "the number of levels", 2, MAX_COLUMNS))


OPERATORS: dict[str, Callable[..., Value]] = {
    **{
        symbol: partial(ufunc, name)
        for name, symbols in {
            "add": "+",
            "multiply": "*",
            "divide": "/",
            "power": "^ **",
            "remainder": "%% %",
            "floor_divide": "%/% //",
            "logical_and": "&",
            "logical_or": "| ||",
        }.items()
        for symbol in symbols.split()
    },
    "-": elementwise.subtract,
    "<": partial(elementwise.compare, "less"),
    "<=": partial(elementwise.compare, "less_equal"),
    ">": partial(elementwise.compare, "greater"),
    ">=": partial(elementwise.compare, "greater_equal"),
    "==": elementwise.equal,
    "!=": lambda a, b: ufunc("logical_not", elementwise.equal(a, b)),
    "%in%": elementwise.is_in,
    ":": _seq,
}
PREFIXES = {"-": "negative", "+": "positive", "!": "logical_not", "~": "logical_not"}

# These depend on their arguments alone.
PLAIN: dict[str, Callable[..., Value]] = {
    **{name: partial(ufunc, name) for name in elementwise.UFUNCS},
    "I": _identity,
    "offset": _identity,
    "np.array": _identity,
    "list": _list,
    "c": _combine,
    "seq": _seq,
    "np.linspace": _linspace,
    "np.arange": _arange,
    "cbind": _cbind,
    "[": _columns,
    "log": elementwise.log,
    "abs": partial(ufunc, "absolute"),
    "qlogis": elementwise.qlogis,
    "plogis": elementwise.plogis,
    "pmin": partial(elementwise.fold, "minimum"),
    "pmax": partial(elementwise.fold, "maximum"),
    "np.clip": elementwise.clip,
    "np.isin": elementwise.is_in,
    "round": elementwise.round_to,
    "np.round": elementwise.numpy_round,
    "ifelse": elementwise.ifelse,
    "as.logical": _logical,
    "as.character": categories.as_character,
    "as.Date": times.as_date,
    "difftime": times.difftime,
    "astype": _astype,
    "interaction": categories.interaction,
    "paste": categories.paste,
    "paste0": lambda first, *others: categories.paste(first, *others, sep=""),
    "contr.treatment": lambda n, base=1: _r_contrast("contr.treatment", n, base),
    "contr.sum": lambda n: _r_contrast("Sum", n),
    "contr.helmert": lambda n: _r_contrast("Helmert", n),
    "contr.poly": lambda n, scores=None: _r_contrast("Poly", n, scores),
    "Treatment": lambda reference=None: _contrast("Treatment", reference),
    "Sum": lambda omit=None: _contrast("Sum", omit),
    "Poly": lambda scores=None: _contrast("Poly", scores),
    "Helmert": lambda: _contrast("Helmert"),
    "Diff": lambda: _contrast("Diff"),
}

# These give a constant, which is kept for new rows.
SUMMARIES: dict[str, Callable[..., Value]] = {
    "mean": partial(_summary, mean),
    "median": partial(_summary, partial(quantiles, shares=np.array(0.5))),
    "min": partial(_summary, lambda x, _: x.min()),
    "max": partial(_summary, lambda x, _: x.max()),
    "sum": partial(_summary, summed),
    "range": partial(_summary, lambda x, _: (x.min(), x.max())),
    "sd": partial(_summary, lambda x, copies: variance(x, copies) ** 0.5),
    "var": partial(_summary, variance),
    "np.std": partial(_summary, lambda x, copies: variance(x, copies, 0) ** 0.5),
    "np.var": partial(_summary, partial(variance, ddof=0)),
    "IQR": partial(_summary, lambda x, copies: np.ptp(quantiles(x, copies, np.r_[0.25, 0.75]))),
    "quantile": _quantile,
    "np.percentile": lambda x, q: _quantile(x, ufunc("divide", q, 100)),
}

# These give a function of their first argument, which is kept for new rows.
LEARNERS: dict[str, Callable[..., Value]] = {
    "as.numeric": elementwise.as_numeric,
    "as.integer": elementwise.as_integer,
    "scale": bases.scale,
    "center": bases.center,
    "standardize": bases.standardize,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "rcs": bases.rcs,
    "s": smooths.smooth,
    "cr": partial(bases.regression_spline, "cr"),
    "cc": partial(bases.regression_spline, "cc"),
    "factor": categories.factor,
    "C": categories.categorical,
    "relevel": categories.relevel,
    "cut": categories.cut,
}

FUNCTIONS = PLAIN | SUMMARIES | LEARNERS

# Every accepted spelling, with the name that it has above. s() is read as a term, not a value.
SPELLINGS = {
    **{name: name for name in FUNCTIONS if name != "s"},
    **{f"np.{name}": name for name in elementwise.UFUNCS},
    **{f"np.{name}": name for name in ("mean", "median", "min", "max", "sum", "quantile")},
    **{
        f"{prefix}a{name}": f"arc{name}"
        for prefix in ("", "np.")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **dict.fromkeys(["as.factor", "ordered", "as.ordered", "droplevels"], "factor"),
    **dict.fromkeys(["np.abs", "np.absolute"], "abs"),
    "ceiling": "ceil",
    "as.vector": "c",
    "polym": "poly",
    "logb": "log",
    "pow": "power",
    "xor": "logical_xor",
    "as.double": "as.numeric",
    "np.around": "np.round",
    "np.where": "ifelse",
    "np.minimum": "pmin",
    "np.maximum": "pmax",
    "np.mod": "remainder",
    "np.pow": "power",
    "np.true_divide": "divide",
}

# The pandas methods that may follow a column or a bracket, as in x.mean().
METHODS = {
    **{name: name for name in ("mean", "median", "min", "max", "sum", "var", "abs", "astype")},
    **{name: f"np.{name}" for name in ("clip", "isin", "round")},
    "std": "sd",
    "pow": "power",
}

CONSTANTS: dict[str, Value] = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["Inf", "np.inf"], np.inf),
    **dict.fromkeys(["pi", "np.pi"], np.pi),
    "np.e": np.e,
}
