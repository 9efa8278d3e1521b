import os

import pytest
from hypothesis import settings

# So that NumPyro runs its chains on separate devices.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(params=["cpu", "gpu"], ids=["kernels", "definitions"])
def jax_device(request, monkeypatch):
    """Have JAX take the graphs for a CPU, then those for an accelerator. Both run on the CPU."""
    monkeypatch.setattr("jax.default_backend", lambda: request.param)
    return request.param


@pytest.fixture(params=["NUMBA", "CVM", "JAX", "JAX, accelerator"])
def mode(request, monkeypatch):
    """Each PyTensor back end in turn."""
    name, _, has_accelerator = request.param.partition(",")
    if has_accelerator:
        monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    return name
