import gc
import os
import signal

import pytensor
import pytest
from hypothesis import settings
from pytensor.compile.inner_function import HasInnerFunction, link_only_mode

# So that NumPyro runs its chains on separate devices.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
# The workers fill the cores, so threads of BLAS and OpenMP would only spin.
os.environ["OMP_NUM_THREADS"] = "1"
# A shell ignores Ctrl-C in a background job, and some tests need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# On a new machine, most of the tests' time goes on compiling, and these settings cut it. First,
# compiling makes millions of small objects, which the garbage collector would keep scanning.
gc.set_threshold(200_000)
# PyTensor would record a stack trace for every variable of every graph.
pytensor.config.traceback__limit = 0
# The C back end runs only small graphs here, so its code needs no optimising.
pytensor.config.cmodule__remove_gxx_opt = True
pytensor.config.gcc__cxxflags += " -g0"
# PyTensor compiles the inner graphs of Ops such as softmax to C, even in FAST_COMPILE mode.
_PYTHON, _link_mode = (
    link_only_mode(pytensor.compile.FAST_COMPILE.linker),
    HasInnerFunction.link_mode,
)
HasInnerFunction.link_mode = lambda op, impl: _PYTHON if impl == "py" else _link_mode(op, impl)

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Leave the C back end and the graphs for accelerators to the slow tests.

    Both take long to compile, and neither runs a kernel that the other tests don't.
    """
    for item in items:
        parameters = item.name.partition("[")[2]
        if any(name in parameters for name in ("CVM", "JAX, accelerator", "definitions")):
            item.add_marker(pytest.mark.slow)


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
