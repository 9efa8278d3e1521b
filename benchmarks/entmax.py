"""Time the value and gradients of entmax beside the `entmax` package and hand-written JAX."""

import argparse
import pickle
import subprocess
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.tensor as pt
from normalizer_cases import SHAPES, cases, in_pytensor, jax_jobs, microseconds
from timing import best_seconds, print_header, print_row

from pymc_simplex import entmax


def by_bisection(x, alpha=1.5):
    """What one would write in JAX: bisect, then take one Newton step to carry the gradients."""

    def at(z, bend, threshold):
        on = z > threshold
        base = jnp.where(on, z - threshold, 1)
        p = on * base ** (1 / bend)
        return p, p / base / bend

    bend = alpha - 1
    z = bend * (x - jax.lax.stop_gradient(x).max(1, keepdims=True))

    def halve(i, low):
        middle = low + 0.5 ** (i + 1)
        p, _ = at(z, bend, middle)
        return jnp.where(p.sum(1, keepdims=True) > 1, middle, low)

    threshold = jax.lax.fori_loop(0, 50, halve, -jnp.ones((len(x), 1)))
    p, slopes = at(z, bend, threshold)
    step = (p.sum(1, keepdims=True) - 1) / slopes.sum(1, keepdims=True)
    return at(z, bend, threshold + step)[0]


def polished(p, x, alpha):
    """Converge from `p` to the exact result, by Newton's method in extended precision."""
    bend, x = np.longdouble(alpha) - 1, x.astype(np.longdouble)
    z = bend * (x - x.max(1, keepdims=True))
    threshold = -(p.max(1, keepdims=True) ** bend)
    for _ in range(3):
        base, p = z - threshold, np.zeros_like(z)
        np.power(base, 1 / bend, out=p, where=base > 0)
        slopes = np.divide(p, base * bend, out=np.zeros_like(z), where=base > 0)
        threshold += (p.sum(1, keepdims=True) - 1) / slopes.sum(1, keepdims=True)
    return p


def compare(alpha, peer):
    """Print a table for one alpha. Any but 1.5 is a variable, which gets a gradient too."""
    symbols, values = ([], []) if alpha == 1.5 else ([pt.dscalar()], [np.array(alpha)])
    ours = in_pytensor(entmax, "NUMBA", *symbols)
    print(f"\nalpha = {alpha}\n")
    print_header(
        *("Rows x K", "Numba", "`entmax`", "Ratio", "Error", "Error of `entmax`"),
        *("JAX", "JAX for accelerators", "JAX by hand", "JAX against by hand"),
    )
    for label, *arrays in cases(SHAPES, alpha):
        inputs = [*arrays, *values]
        pickle.dump(inputs, peer.stdin)
        peer.stdin.flush()
        theirs, their_time = pickle.load(peer.stdout)
        jobs = jax_jobs(entmax, by_bisection, inputs, *symbols)
        jobs["Numba"] = partial(ours, *inputs)
        times = best_seconds(jobs, seconds_each=0.05, rounds=2)

        results = jobs["Numba"]()
        defined = jobs["accelerators"]()
        for result, in_jax_too, in_torch in zip(results, defined, theirs, strict=True):
            np.testing.assert_allclose(in_jax_too, result, atol=1e-9 * abs(result).max())
            # Above alpha = 2, the package's gradient is rough at the edge of the support.
            np.testing.assert_array_less(
                abs(in_torch - result).mean(),
                (1e-2 if alpha > 2 else 1e-8) * abs(result).mean() + 1e-12,
            )
        exact = polished(results[0], arrays[0], alpha)
        print_row(
            label,
            *map(microseconds, [times["Numba"], their_time]),
            f"{their_time / times['Numba']:.1f}x",
            *(f"{abs(p - exact).max():.0e}" for p in (results[0], theirs[0])),
            *map(microseconds, [times["JAX"], times["accelerators"], times["by hand"]]),
            f"{times['by hand'] / times['JAX']:.1f}x",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has the packages torch and entmax")
    parser.add_argument("--alpha", type=float, nargs="+", default=[1.5, 1.25, 2.5])
    arguments = parser.parse_args()
    # Without -P, this file would hide the package of the same name.
    command = [arguments.python, "-P", Path(__file__).with_name("entmax_in_torch.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
        for alpha in arguments.alpha:
            compare(alpha, peer)


if __name__ == "__main__":
    main()
