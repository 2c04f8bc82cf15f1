"""Formulas in R's and statsmodels' spellings, and the designs that they describe."""

from selreport.formulas.coder import Coder
from selreport.formulas.design import Design, Encoding, Factor
from selreport.formulas.expressions import Expression
from selreport.formulas.formula import Formula, parse
from selreport.formulas.penalties import Penalty
from selreport.formulas.response import Response, Transform
from selreport.formulas.terms import Term

__all__ = [
    "Coder",
    "Design",
    "Encoding",
    "Expression",
    "Factor",
    "Formula",
    "Penalty",
    "Response",
    "Term",
    "Transform",
    "parse",
]
