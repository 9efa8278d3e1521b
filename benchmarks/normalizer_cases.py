"""The inputs and the timed job that the sparsemax and entmax benchmarks share."""

from functools import partial

import jax
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.sampling.jax import get_jaxified_graph
from timing import for_accelerators

SHAPES = [(1, 10), (100, 5), (10_000, 10), (1_000, 1_000), (1, 1_000_000)]


def cases(shapes, alpha=2.0):
    """Yield a label, scores and a cotangent: first with few entries on, then with most."""
    rng = np.random.default_rng(0)
    for rows, length in shapes:
        for kind, scale in ("sparse", 1.0), ("dense", length ** (1 - alpha)):
            x, cotangent = rng.normal(size=(2, rows, length))
            yield f"{rows:,} x {length:,}, {kind}", x * scale, cotangent


def in_pytensor(normalize, mode, *parameters):
    """Compile `(x, cotangent, *parameters) -> (p, gradients)`."""
    x, cotangent = pt.dmatrix(), pt.dmatrix()
    p = normalize(x, *parameters)
    gradients = pt.grad(None, [x, *parameters], known_grads={p: cotangent})
    inputs = [x, cotangent, *parameters]
    return pytensor.function(inputs, [p, *gradients], mode=mode, trust_input=True)


def in_jax(normalize):
    """Compile the same job for a JAX function, which JAX differentiates as NumPyro would."""

    @jax.jit
    def value_and_gradients(x, cotangent, *parameters):
        p, pull_back = jax.vjp(normalize, x, *parameters)
        return p, *pull_back(cotangent)

    return lambda *inputs: jax.block_until_ready(value_and_gradients(*inputs))


def jaxified(normalize, *parameters):
    """Translate a PyTensor function of a matrix to JAX."""
    x = pt.dmatrix()
    function = get_jaxified_graph([x, *parameters], [normalize(x, *parameters)])
    return lambda *inputs: function(*inputs)[0]


def jax_jobs(normalize, by_hand, inputs, *parameters):
    """Return the job under JAX, under JAX's graph for accelerators, and written by hand."""

    def job(function):
        return partial(in_jax(function), *jax.device_put(inputs))

    return {
        "JAX": job(jaxified(normalize, *parameters)),
        "accelerators": for_accelerators(lambda: job(jaxified(normalize, *parameters))),
        "by hand": job(by_hand),
    }


def microseconds(seconds):
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"
