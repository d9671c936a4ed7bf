import numpy as np
import pytest

from tests.rows.linear_problems import converted, tensor


@pytest.fixture(params=["numpy", "torch"])
def place(request):
    """Moves a dictionary's arrays to a library."""
    change = tensor if request.param == "torch" else np.asarray
    return lambda arguments: converted(arguments, change)
