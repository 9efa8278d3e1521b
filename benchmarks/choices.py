"""Time rankings, shares and the inverse beside what one would write in JAX.

Each time is for the value and the gradient. A peer gets the smallest of a few rules that reaches
our error, or the promised one, and else the largest. Compiling is timed on its own.

    python benchmarks/choices.py [ranking shares inverse growth]
"""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from jax.scipy.special import log_ndtr, logsumexp, ndtr
from numpy.polynomial import legendre
from timing import best_seconds, print_header, print_row

import pymc_simplex as ps

jax.config.update("jax_enable_x64", True)
CHECKED = 12  # The rows on which errors are measured.
GROWTH = [6, 25, 100, 400]


def ours(build, *arrays):
    inputs = [pt.tensor(shape=array.shape) for array in arrays]
    result = build(*inputs)
    function = pytensor.function(inputs, [result, *pt.grad(result.sum(), inputs)])
    return partial(function, *arrays)


def theirs(function, *arrays):
    @jax.jit
    def both(*arrays):
        result, pullback = jax.vjp(function, *arrays)
        return result, pullback(jnp.ones_like(result))

    return partial(lambda *a: jax.block_until_ready(both(*a)), *map(jnp.asarray, arrays))


def compare(job, peer_name, build, peer, sizes, arrays, exact, promise=0):
    """`peer(size, rows)` is the peer's function for a rule of this size, on those rows."""

    def error(result):
        return np.sqrt(np.mean((np.asarray(result)[:CHECKED] - exact) ** 2))

    def compiled(make):
        start = time.process_time()
        function = make()
        return function, error(function()[0]), time.process_time() - start

    own, own_error, own_wait = compiled(lambda: ours(build, *arrays))
    for size in sizes:
        few = jax.jit(peer(size, np.s_[:CHECKED]))(arrays[0][:CHECKED], *arrays[1:])
        if error(few) <= max(own_error, promise):
            break
    other, other_error, other_wait = compiled(lambda: theirs(peer(size, np.s_[:]), *arrays))
    mine, yours = best_seconds({"ours": own, "theirs": other}, rounds=3).values()
    print_row(
        job,
        *(f"{1e3 * mine:.3g}", f"{own_error:.0e}", f"{own_wait:.1f}"),
        peer_name.format(size),
        *(f"{1e3 * yours:.3g}", f"{other_error:.0e}", f"{other_wait:.1f}"),
        f"{yours / mine:.1f}x" if np.isfinite(other_error) else "the peer fails",
    )


def spectral_rule(nodes):
    """Return Gauss nodes and weights, and the matrix that takes a running integral on them."""
    points, weights = legendre.leggauss(nodes)
    basis = np.linalg.inv(legendre.legvander(points, nodes - 1))
    return points, weights, legendre.legval(points, legendre.legint(basis, lbnd=-1))


def thurstone(x, order, places, nodes):
    """Chain running integrals by a spectral rule, on one grid that spans each row's scores."""
    points, weights, running = spectral_rule(nodes)
    x = jnp.take_along_axis(x, order, 1)
    low, high = jax.lax.stop_gradient((x.min(1) - 6.5, x.max(1) + 6.5))
    half = (high - low)[:, None] / 2
    t = low[:, None] + half * (1 + points)
    below = ndtr(t[:, None] - x[:, places:, None]).prod(1)

    def step(below, score):
        density = half * jnp.exp(-((t - score[:, None]) ** 2) / 2) / np.sqrt(2 * np.pi) * below
        return density @ running, density @ weights

    return jnp.log(jax.lax.scan(step, below, x[:, :places].T, reverse=True)[1][0])


def logistic_chain(x, order, places, nodes):
    """Do the same for a whole order under logistic noise, on nodes that widen into the tails."""
    points, weights, running = spectral_rule(nodes)
    x = jnp.take_along_axis(x, order, 1)
    t = jax.lax.stop_gradient(x.mean(1, keepdims=True)) + 3 * np.sinh(2.9 * points)

    def step(below, score):
        odds = jnp.exp(score[:, None] - t)
        density = 8.7 * np.cosh(2.9 * points) * odds / (1 + odds) ** 2 * below
        return density @ running, density @ weights

    return jnp.log(jax.lax.scan(step, jnp.ones_like(t), x[:, :places].T, reverse=True)[1][0])


def plackett_luce(x, order):
    x = jnp.take_along_axis(x, order, 1)
    x = x - jax.lax.stop_gradient(x.max(1, keepdims=True))
    return (x - jnp.log(jnp.exp(x)[:, ::-1].cumsum(1))[:, ::-1]).sum(1)


def time_ranking(rows, options, places, noise="normal"):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, options))
    order = np.argsort(-x - rng.normal(size=x.shape))
    if noise == "gumbel":
        name, sizes, peer = (
            "closed form",
            [0],
            lambda _, rows: partial(plackett_luce, order=order[rows]),
        )
    else:
        name, sizes = "spectral rule, {} nodes", [48, 64, 96, 128, 192, 256]

        def peer(nodes, rows):
            chain = thurstone if noise == "normal" else logistic_chain
            return partial(chain, order=order[rows], places=places, nodes=nodes)

    # The check is against our value for each row alone, which the tests hold to 1e-8.
    ranking = partial(ps.PerturbedRanking.dist, noise=noise, top=places)
    exact = pt.stack([pm.logp(ranking(x[i]), order[i, :places]) for i in range(CHECKED)])
    exact = exact.eval(mode="FAST_COMPILE")
    job = f"{noise} ranking, {places} of {options}, {rows} rows"
    compare(
        job, name, lambda x: pm.logp(ranking(x), order[:, :places]), peer, sizes, (x,), exact, 1e-8
    )


def projected_normal(x, sigma, y, nodes):
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    on = y > 0
    precisions, count = on / sigma**2, on.sum(1)
    precision = precisions.sum(1, keepdims=True)
    mean = (precisions * (x - y)).sum(1, keepdims=True) / precision
    log_on = -(on * jnp.log(sigma) + precisions * (x - y - mean) ** 2 / 2).sum(1)
    z = ((mean + points / jnp.sqrt(precision))[:, None] - x[..., None]) / sigma[:, None]
    log_off = jnp.where(on[..., None], 0, jnp.log(ndtr(jnp.where(on[..., None], 0, z)))).sum(1)
    constant = np.log(count) - count / 2 * np.log(2 * np.pi) - jnp.log(precision[:, 0]) / 2
    return log_on + constant + logsumexp(log_off + np.log(weights), axis=1)


def time_shares(rows, options, spread):
    rng = np.random.default_rng(0)
    x, sigma = spread * rng.normal(size=(rows, options)), spread * rng.uniform(0.7, 1.4, options)
    y = pm.draw(ps.PerturbedSparsemax.dist(x, sigma), random_seed=0, mode="FAST_COMPILE")
    compare(
        f"shares, {rows} x {options}, {(y == 0).mean():.0%} zeros",
        "Gauss-Hermite, {} nodes",
        lambda x, sigma: pm.logp(ps.PerturbedSparsemax.dist(x, sigma), y),
        lambda nodes, rows: partial(projected_normal, y=y[rows], nodes=nodes),
        [16, 32, 64],
        (x, sigma),
        projected_normal(x[:CHECKED], sigma, y[:CHECKED], 150),
        1e-10,
    )


def newton(p, steps):
    """Take Newton's steps on a shared grid. Only the last is differentiated, which is exact."""
    grid, spacing = np.linspace(-7, 7.5, 64, retstep=True)

    def step(x, p):
        z = (x.max() + grid) - x[:, None]
        log_cdf = log_ndtr(z)
        hazards = jnp.exp(-(z**2) / 2 - log_cdf) / np.sqrt(2 * np.pi)
        densities = hazards * jnp.exp(log_cdf.sum(0)) * spacing
        found = densities.sum(1)
        coupling = densities @ hazards.T / found[:, None]
        jacobian = jnp.diag(coupling.sum(1)) - coupling + 1
        x = x + jnp.linalg.solve(jacobian, jnp.log(p / p.sum() / found))
        return x - x.mean()

    def solve(p):
        fixed = jax.lax.stop_gradient(p)
        return step(jax.lax.fori_loop(1, steps, lambda _, x: step(x, fixed), 0 * fixed), p)

    return jax.vmap(solve)(p)[:, 0]


def time_inverse(rows, options):
    x = np.random.default_rng(0).normal(size=(rows, options))
    compare(
        f"inverse, {rows} x {options}",
        "{} Newton steps",
        lambda p: ps.inverse_perturbed_argmax(p)[:, 0],
        lambda steps, _: partial(newton, steps=steps),
        [5, 7, 10],
        (ps.log_perturbed_argmax(x).exp().eval(mode="FAST_COMPILE"),),
        (x[:, 0] - x.mean(1))[:CHECKED],
        1e-9,
    )


def time_growth():
    """Print the milliseconds for one whole order, among 32, as the options grow."""
    rng, x, order = np.random.default_rng(0), pt.matrix(), pt.lmatrix()
    print_header("Noise, ms a row", *(f"{options} options" for options in GROWTH))
    for noise in ["normal", "gumbel", "logistic", "laplace"]:
        log_p = pm.logp(ps.PerturbedRanking.dist(x, noise), order).sum()
        function, calls = pytensor.function([x, order], [log_p, pt.grad(log_p, x)]), {}
        for options in GROWTH:
            scores = rng.normal(size=(32, options))
            seen = pm.draw(ps.PerturbedRanking.dist(scores, noise), 1, 0, mode="FAST_COMPILE")
            calls[options] = partial(function, scores, seen)
        print_row(noise, *(f"{1e3 * t / 32:.2g}" for t in best_seconds(calls, rounds=2).values()))


JOBS = {
    "ranking": (
        time_ranking,
        [
            (500, 6, 6),
            (200, 20, 3),
            (100, 20, 20),
            (30, 100, 100),
            (5000, 6, 6, "gumbel"),
            (500, 6, 6, "logistic"),
            (100, 20, 20, "logistic"),
        ],
    ),
    "shares": (time_shares, [(1500, 6, 0.07), (1500, 6, 0.4)]),
    "inverse": (time_inverse, [(500, 4), (20, 50)]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=[*JOBS, "growth"])
    names = parser.parse_args().jobs or [*JOBS, "growth"]
    if compared := [JOBS[name] for name in names if name in JOBS]:
        columns = "ms", "RMS error", "Compiling, s"
        print_header("Job", *columns, "Peer, in JAX", *columns, "Speed over the peer")
    for run, cases in compared:
        for case in cases:
            run(*case)
    if "growth" in names:
        print()
        time_growth()
