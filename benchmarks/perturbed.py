"""Time perturbed argmax and the probit likelihood beside their peers, with each side's error."""

import argparse
import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import winning
from pymc.sampling.jax import get_jaxified_graph
from scipy import special
from timing import best_seconds, for_accelerators, print_header, print_row

import pymc_simplex as ps

NAMES = ["normal", "gumbel", "logistic", "laplace", "cauchy", "uniform", "exponential"]
NOISES = {name: (lambda x, nu, name=name: name) for name in NAMES} | {
    "normal, a scale for each option": lambda x, nu: pm.Normal.dist(0, SCALES[: x.shape[1]]),
    "`StudentT.dist(4)`": lambda x, nu: pm.StudentT.dist(4),
    "`StudentT.dist(nu)`, with d/d nu": lambda x, nu: pm.StudentT.dist(nu),
    "`Gamma.dist(3, 1)`": lambda x, nu: pm.Gamma.dist(3, 1),
}
SCALES = pt.constant(np.resize([0.7, 1.0, 1.4, 1.2], 50))


def sample(rows, options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, options))
    return x, (x + rng.normal(size=x.shape)).argmax(1), rng.normal(size=x.shape)


def exact(x):
    """Integrate each row on a fine grid, with SciPy's normal CDF."""
    z = (x.max(1, keepdims=True) + np.linspace(-10, 10, 801))[..., None] - x[:, None]
    log_cdf = special.log_ndtr(z)
    terms = np.exp(log_cdf.sum(-1, keepdims=True) - log_cdf - z**2 / 2)
    return terms.sum(1) * 0.025 / np.sqrt(2 * np.pi)


def gauss_hermite(x, chosen, nodes=32):
    nodes, weights = np.polynomial.hermite_e.hermegauss(nodes)
    leads = jnp.take_along_axis(x, chosen[:, None], 1) - x
    cdf = jax.scipy.special.ndtr(leads[..., None] + nodes)
    rivals = jnp.where((jnp.arange(x.shape[1]) == chosen[:, None])[..., None], 1, cdf)
    return jax.nn.logsumexp(jnp.log(rivals).sum(1) + np.log(weights / weights.sum()), axis=-1)


def quantile_rule(x, nodes=100):
    e = special.ndtri(np.arange(1, nodes + 1) / (nodes + 1))
    cdf = jax.scipy.special.ndtr((x[:, :, None] - x[:, None])[..., None] + e)
    return (jnp.exp(jnp.log(cdf).sum(2)) / special.ndtr(e)).mean(-1)


def shared_grid(x):
    """What one would write in JAX for all the probabilities: 48 nodes about the maximum."""
    grid, spacing = np.linspace(-6.5, 7.5, 48, retstep=True)
    z = (jax.lax.stop_gradient(x.max(1, keepdims=True)) + grid)[:, None] - x[..., None]
    log_cdf = jnp.log(jax.scipy.special.ndtr(z))
    terms = jnp.exp(log_cdf.sum(1, keepdims=True) - log_cdf - z**2 / 2)
    return terms.sum(-1) * spacing / np.sqrt(2 * np.pi)


def in_jax(function, x, cotangent):
    @jax.jit
    def both(x):
        result, pullback = jax.vjp(function, x)
        return result, pullback(cotangent)

    return partial(lambda x: jax.block_until_ready(both(x)), jnp.asarray(x))


def in_pytensor(build, x, cotangent, mode="NUMBA"):
    """Compile the value and gradients of `build(logits, nu)`. JAX gets only the forward graph."""
    logits, nu = pt.matrix(shape=x.shape), pt.scalar()
    result = build(logits, nu)
    if mode == "JAX":
        forward = get_jaxified_graph([logits, nu], [result])
        return in_jax(lambda x: forward(x, 4.0)[0], x, cotangent)
    gradients = pt.grad((result * cotangent).sum(), [logits, nu], disconnected_inputs="ignore")
    function = pytensor.function(
        [logits, nu], [result, *gradients], mode=mode, on_unused_input="ignore", trust_input=True
    )
    return partial(function, x, np.array(4.0))


def likelihood(chosen, noise=lambda x, nu: "normal"):
    return lambda x, nu: pm.logp(ps.PerturbedCategorical.dist(x, noise(x, nu)), chosen)


def probabilities(noise=lambda x, nu: "normal"):
    return lambda x, nu: ps.perturbed_argmax(x, noise(x, nu))


def on_each_back_end(build, x, cotangent):
    modes = {"Numba": "NUMBA", "C": "CVM", "JAX": "JAX"}
    job = partial(in_pytensor, build, x, cotangent)
    contenders = {f"ours, {name}": job(mode) for name, mode in modes.items()}
    return contenders | {"ours, JAX for accelerators": for_accelerators(partial(job, "JAX"))}


def report(shape, contenders, expected, timer):
    """Print a row for each contender. The last is the peer."""
    seconds = timer(contenders)
    for name, function in contenders.items():
        error = np.abs(np.asarray(function()[0])[: len(expected)] - expected).max()
        gain = list(seconds.values())[-1] / seconds[name]
        size = "{:,} x {:,}".format(*shape)
        print_row(size, name, f"{1e3 * seconds[name]:.3g}", f"{gain:.1f}x", f"{error:.0e}")


def time_likelihood(timer):
    for shape in [(5000, 4), (1000, 50), (20_000, 7)]:
        (x, chosen, _), ones = sample(*shape), np.ones(shape[0])
        contenders = on_each_back_end(likelihood(chosen), x, ones)
        # With many options, the usual 32 nodes give only three or four digits.
        for nodes in (128, 32) if shape[1] > 10 else (32,):
            peer = partial(gauss_hermite, chosen=chosen, nodes=nodes)
            contenders[f"{nodes} Gauss-Hermite nodes, JAX"] = in_jax(peer, x, ones)
        report(shape, contenders, np.log(exact(x[:100])[np.arange(100), chosen[:100]]), timer)


def time_one_row(timer):
    for options in [4, 50, 1000]:
        x, _, cotangent = sample(1, options)
        logits = pt.matrix()
        alone = pytensor.function([logits], [ps.perturbed_argmax(logits)], trust_input=True)
        contenders = {
            "ours, value only": partial(alone, x),
            "ours, with gradient": in_pytensor(probabilities(), x, cotangent),
            "`winning`, value only": lambda x=x: [winning.race_probabilities(-x[0])[None]],
        }
        report(x.shape, contenders, exact(x), timer)


def time_batches(timer):
    for shape in [(5000, 4), (40, 50), (2, 250)]:
        x, _, cotangent = sample(*shape)
        contenders = on_each_back_end(probabilities(), x, cotangent)
        contenders["48 shared nodes, JAX"] = in_jax(shared_grid, x, cotangent)
        contenders["quantile rule, JAX"] = in_jax(quantile_rule, x, cotangent)
        report(shape, contenders, exact(x[:100]), timer)


def time_noises(timer):
    (logits, weights), chosen, nu = pt.matrices("logits", "weights"), pt.lvector(), pt.scalar()
    inputs = [logits, chosen, weights, nu]

    def compiled(total):
        gradients = pt.grad(total, [logits, nu], disconnected_inputs="ignore")
        return pytensor.function(inputs, [total, *gradients], on_unused_input="ignore")

    jobs = [
        {n: compiled((probabilities(f)(logits, nu) * weights).sum()) for n, f in NOISES.items()},
        {n: compiled(likelihood(chosen, f)(logits, nu).sum()) for n, f in NOISES.items()},
    ]
    columns = [
        timer({name: partial(function, *data, 4.0) for name, function in job.items()})
        for data in (sample(5000, 4), sample(1000, 50))
        for job in jobs
    ]
    for name in NOISES:
        print_row(name, *(f"{1e3 * t[name]:.3g} ({t[name] / t['normal']:.1f}x)" for t in columns))


def time_growth(timer):
    logits, cotangent = pt.matrices("logits", "cotangent")
    for noise in ["normal", "laplace", "cauchy", "uniform"]:
        for normalize in [ps.perturbed_argmax, ps.log_perturbed_argmax]:
            result = normalize(logits, noise)
            gradient = pt.grad(None, logits, known_grads={result: cotangent})
            function = pytensor.function([logits, cotangent], [result, gradient])
            calls = {k: partial(function, *sample(1, k)[::2]) for k in (100, 1000, 10_000)}
            seconds = timer(calls)
            tracemalloc.start()
            calls[10_000]()
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            times = (f"{1e3 * t:.3g}" for t in seconds.values())
            print_row(noise, f"`{normalize.__name__}`", *times, f"{peak:.0f}")


COMPARISON = ["rows x K", "Method", "ms", "Speed over the peer", "Largest error"]
JOBS = [f"{job}, {shape}" for shape in ("5,000 x 4", "1,000 x 50") for job in ("All K", "Chosen")]
TABLES = {
    "likelihood": (time_likelihood, COMPARISON),
    "row": (time_one_row, COMPARISON),
    "batches": (time_batches, COMPARISON),
    "noises": (time_noises, ["Noise", *JOBS]),
    "growth": (time_growth, ["Noise", "Function", "K = 100", "1,000", "10,000", "Peak MB"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=list(TABLES))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    rounds = arguments.rounds
    for table in arguments.tables or TABLES:
        run, titles = TABLES[table]
        print_header(*titles)
        run(partial(best_seconds, seconds_each=0.03 * rounds, rounds=rounds))
        print()
