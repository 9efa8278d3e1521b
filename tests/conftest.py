import os

import pytest
from hypothesis import settings

# So that NumPyro runs its chains on separate devices.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(params=["NUMBA", "CVM", "JAX"])
def mode(request):
    """Each PyTensor back end in turn."""
    return request.param
