import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(params=["NUMBA", "CVM", "JAX"])
def mode(request):
    """Each PyTensor back end in turn."""
    return request.param
