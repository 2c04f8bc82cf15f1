"""What a pickled fit carries: its own columns of the rows used, once, and nothing derived."""

from dataclasses import replace

import pandas as pd

from selreport.data.sample import Sample
from selreport.formulas import Coder, Design
from selreport.formulas.design import Encoding
from selreport.procedures.model import Model


def own_sample(sample: Sample, variables: tuple[str, ...]) -> Sample:
    """Return the sample without other candidates' columns, or anything of the dropped rows."""
    columns = {
        name: replace(sample.columns[name], index=sample.index, rows=None) for name in variables
    }
    return replace(
        sample,
        columns=columns,
        full_index=pd.RangeIndex(sample.n_given),
        extra={},
        missing_by_column={},
        findings=(),
    )


def packed(model: Model, sample: Sample) -> Model:
    """Return a model on these columns alone, and without a design that they can give again."""
    design = model.design
    data = {} if _repeatable(design.encoding) else design.data
    design = Design(design.encoding, design.n, data, design.offset)
    return replace(model, design=design, coder=Coder(sample.columns, sample.counts))


def unpacked(model: Model, sample: Sample) -> Model:
    """Undo `packed`."""
    encoding = model.design.encoding
    if not _repeatable(encoding):
        return model
    return replace(model, design=encoding.replay(sample.columns, model.design.n))


def _repeatable(encoding: Encoding) -> bool:
    """Tell whether no term calls a function of the user's, which unpickling should not run."""
    parts = [recipe.expression for recipe in (*encoding.factors.values(), *encoding.offsets)]
    for x in parts:
        if x.kind == "custom":
            return False
        parts += x.arguments
    return True
