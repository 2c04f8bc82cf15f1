"""The largest formulas and designs that are accepted.

Each is far beyond ordinary use, and turns a slip into a quick error in place of a long wait.
"""

from selreport.errors import LimitError

MAX_CHARACTERS = 500_000
MAX_NESTING = 64  # well within Python's limit on recursion
MAX_TERMS = 10_000
MAX_EXPANSION_STEPS = 3_000_000
MAX_CROSSED_FACTORS = 10
MAX_COLUMNS = 100_000
MAX_CELLS = 1_000_000_000  # 8 GB
MAX_VECTOR = 10_000  # constants, as in seq() or the breaks of cut()
MAX_DEGREE = 50
MAX_SPLINE_DF = 1_000
MAX_SMOOTH_K = 500
MAX_CONTRAST_LEVELS = 2_000  # for contrasts that are a dense matrix
MAX_POLY_LEVELS = 95  # R's own limit for contr.poly


def check_cells(cells: int, what: str) -> None:
    """Refuse a matrix that would hold too many numbers."""
    if cells > MAX_CELLS:
        raise LimitError(
            f"{what} would hold {cells:,} numbers, and the limit is {MAX_CELLS:,}. "
            "Use fewer terms, levels or rows."
        )
