"""Time the value and gradient of sparsemax beside optax and a sort in PyTensor."""

from functools import partial

import jax
import numba
import numpy as np
import optax
import pytensor.tensor as pt
from normalizer_cases import SHAPES, cases, in_pytensor, jax_jobs, microseconds
from timing import best_seconds, print_header, print_row

from pymc_simplex import sparsemax

REPEATS = 1000


def by_sorting(x):
    """The textbook algorithm. The sort only finds the support, so no gradient passes through it."""
    ordered = pt.sort(x)[:, ::-1]
    threshold = ((ordered.cumsum(1) - 1) / pt.arange(1, x.shape[1] + 1)).max(1, keepdims=True)
    on = x > threshold
    return on * (x - ((on * x).sum(1, keepdims=True) - 1) / on.sum(1, keepdims=True))


def from_compiled_code(function, x, cotangent):
    graph = function.vm.jit_fn

    @numba.njit
    def repeat(x, cotangent):
        for _ in range(REPEATS):
            graph(x, cotangent)

    return partial(repeat, x, cotangent)


def main():
    on_host = {
        "Numba": in_pytensor(sparsemax, "NUMBA"),
        "C": in_pytensor(sparsemax, "CVM"),
        "sort": in_pytensor(by_sorting, "NUMBA"),
    }
    in_optax = jax.vmap(optax.projections.projection_simplex)
    print_header(
        *("Rows x K", "Numba", "C", "JAX", "JAX for accelerators", "optax", "PyTensor sort"),
        *("Numba against the faster peer", "JAX against optax"),
    )
    for label, *inputs in cases(SHAPES):
        jobs = {name: partial(function, *inputs) for name, function in on_host.items()}
        jobs |= jax_jobs(sparsemax, in_optax, inputs)
        expected = jobs["by hand"]()
        for job in jobs.values():
            np.testing.assert_allclose(job(), expected, atol=1e-11, rtol=0)
        times = best_seconds(jobs, seconds_each=0.1, rounds=3)
        columns = "Numba", "C", "JAX", "accelerators", "by hand", "sort"
        print_row(
            label,
            *(microseconds(times[name]) for name in columns),
            f"{min(times['by hand'], times['sort']) / times['Numba']:.1f}x",
            f"{times['by hand'] / times['JAX']:.1f}x",
        )
    _, *inputs = next(cases(SHAPES))
    floor = best_seconds({"2x": partial(in_pytensor(lambda x: 2 * x, "NUMBA"), *inputs)})["2x"]
    print(f"\nThe same call for `2 * x` on one row of 10 takes {microseconds(floor)} µs.")
    inside = best_seconds({n: from_compiled_code(on_host[n], *inputs) for n in ("Numba", "sort")})
    ours, sort = (f"{1e6 * seconds / REPEATS:.2f} µs" for seconds in inside.values())
    print(f"Called from compiled code, as nutpie does: {ours}, and {sort} for the sort.")


if __name__ == "__main__":
    main()
