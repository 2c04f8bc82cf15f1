import pandas as pd
import pytest

import selreport as sr


def test_a_loss_written_for_pandas_is_told_what_it_gets():
    data = pd.DataFrame({"y": [1.0, 3.0, 2.0, 5.0]})
    with pytest.raises(sr.ArgumentError, match="two flat arrays"):
        sr.compare("y ~ 1", data, cv=2, loss=lambda y, mu: (y - mu).abs())
