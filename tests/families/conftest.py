import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_floating_point():
    """The families leave floating-point warnings to their callers."""
    with np.errstate(all="ignore"):
        yield
