import json
from pathlib import Path

import pandas as pd

from selreport.data.columns import read_columns
from selreport.formulas import Coder, parse

R = json.loads(Path(__file__).with_name("model_matrices.json").read_text(encoding="utf-8"))
SIZE = pd.CategoricalDtype(["s", "m", "l"], ordered=True)
TRAIN, NEW = (pd.DataFrame(R[part]).astype({"size": SIZE}) for part in ("train", "new"))


def prepare(text, data=TRAIN, namespace=None):
    formula = parse(text, list(data.columns), namespace)
    return Coder(read_columns(data, formula.variables)), formula


def design_of(text, data=TRAIN, namespace=None):
    coder, formula = prepare(text, data, namespace)
    return coder.design(formula)


def response_of(text, data=TRAIN, namespace=None):
    coder, formula = prepare(text, data, namespace)
    return coder.response(formula)
