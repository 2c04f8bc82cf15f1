"""Store each case that has no file yet, with what its live fit predicts. Nothing is replaced.

Run it as `PYTHONPATH=tests python tests/record/saved_1/freeze.py`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from saved_cases import CASES, NEW, answers, completed, fitted, table

HERE = Path(__file__).parent

if not (rows := HERE / "rows.json").exists():
    rows.write_text(json.dumps(NEW[[*table(1, 0), "twice"]].to_dict("list"), default=str))
new = completed(pd.DataFrame(json.loads(rows.read_text())))
for name in CASES:
    if not (path := HERE / f"{name}.json").exists():
        (fit := fitted(name)).save(path)
        found = {
            key: np.where(np.isnan(values), None, values).tolist()
            for key, values in answers(fit, new).items()
            if values is not None
        }
        with (HERE / "predictions.jsonl").open("a") as file:
            print(json.dumps([name, found]), file=file)
