"""Time every public function, on every back end, beside its best peer, and rank the gaps.

The sizes are small, usual and ten times usual, and differ from those of the other benchmarks, on
which the code was tuned. Name some jobs to run only those.
"""

import argparse
import warnings
from functools import partial

import entmax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import mixture
import numpy as np
import optax
import perturbed
import pymc as pm
import pytensor.tensor as pt
import summaries
from pymc.sampling.jax import get_jaxified_logp
from sklearn.mixture import BayesianGaussianMixture
from timing import best_seconds, print_header, print_row

import pymc_simplex as ps

MODES = {"Numba": "NUMBA", "C": "CVM", "JAX": "JAX"}
ROWS = (30, 3_000, 30_000)
K = 9


def normalizer(build, peer, peer_name):
    """Time the value and a pullback of `build(x)`, beside a JAX function."""

    def job(rows):
        x, _, cotangent = perturbed.sample(rows, K)
        ours = {
            name: perturbed.in_pytensor(lambda x, _: build(x), x, cotangent, mode)
            for name, mode in MODES.items()
        }
        return ours | {peer_name: perturbed.in_jax(peer, x, cotangent)}

    return job


def choices(rows):
    (x, chosen, _), ones = perturbed.sample(rows, K), np.ones(rows)
    build, peer = perturbed.likelihood(chosen), partial(perturbed.gauss_hermite, chosen=chosen)
    ours = {name: perturbed.in_pytensor(build, x, ones, mode) for name, mode in MODES.items()}
    return ours | {"Gauss-Hermite in JAX": perturbed.in_jax(peer, x, ones)}


def whole_model(parts):
    """Time the log density and gradient of a mixture, beside `pm.Mixture` on Numba and on JAX."""

    def contenders(distribution, rows, modes):
        with pm.Model() as model:
            w, components, y = parts(np.random.default_rng(0), rows)
            distribution("y", w, components, observed=pm.Data("data", y))
        point = {
            name: v + np.cos(np.arange(v.size)).reshape(v.shape) / 9
            for name, v in model.initial_point().items()
        }
        return {
            name: mixture.jax_function(get_jaxified_logp(model), list(point.values()))
            if name == "JAX"
            else mixture.pymc_function(model, MODES[name], point)
            for name in modes
        }

    def job(rows):
        stock = contenders(pm.Mixture, rows, ["Numba", "JAX"])
        ours = contenders(ps.SparseMixture, rows, MODES)
        np.testing.assert_allclose(ours["Numba"]()[1], stock["Numba"]()[1], 1e-8, 1e-8 * rows)
        return ours | {f"pm.Mixture, {name}": function for name, function in stock.items()}

    return job


def flat_weights():
    return pt.special.softmax(pm.Normal("logits", shape=K), axis=-1)


def gaussians(rng, rows):
    chol = mixture.cholesky_factors(pt, pm.Normal("scale", shape=(K, 3, 3)))
    components = pm.MvNormal.dist(pm.Normal("mean", shape=(K, 3)), chol=chol)
    return flat_weights(), components, rng.normal(size=(rows, 3))


def students(rng, rows):
    components = pm.StudentT.dist(4, mu=pm.Normal("mean", shape=K))
    return flat_weights(), components, rng.normal(size=rows)


def poissons(rng, rows):
    return flat_weights(), pm.Poisson.dist(pm.LogNormal("rate", shape=K)), rng.poisson(2, rows)


def experts(rng, rows):
    x = pm.Data("x", rng.normal(size=rows))[:, None]
    w = pt.special.softmax(x * pm.Normal("gate", shape=K), axis=-1)
    return w, pm.Normal.dist(x * pm.Normal("slope", shape=K)), rng.normal(size=rows)


def draws(ours, peer_name, peer):
    def job(rows):
        functions = {name: pm.compile([], ours(rows), mode=mode) for name, mode in MODES.items()}
        return {
            **{name: lambda f=f: jax.block_until_ready(f()) for name, f in functions.items()},
            peer_name: peer(rows),
        }

    return job


def normal_mixture(distribution, rows):
    return distribution.dist(np.full(K, 1 / K), pm.Normal.dist(np.arange(K)), size=rows)


def numpy_race(rows):
    x, rng = perturbed.sample(rows, K)[0], np.random.default_rng(0)
    return lambda: (x + rng.standard_normal(x.shape)).argmax(1)


def weights_prior(rows):
    """No peer has this density; a Dirichlet shows what a prior on weights usually costs."""
    size = {30: 4, 3_000: 20, 30_000: 200}[rows]
    with pm.Model() as ours:
        ps.SparseWeights("w", shape=size)
    with pm.Model() as stock:
        pm.Dirichlet("w", np.ones(size))
    point = ours.initial_point()
    return {
        "Numba": mixture.pymc_function(ours, "NUMBA", point),
        "C": mixture.pymc_function(ours, "CVM", point),
        "JAX": mixture.jax_function(get_jaxified_logp(ours), list(point.values())),
        "pm.Dirichlet": mixture.pymc_function(stock, "NUMBA", stock.initial_point()),
    }


def summary(function):
    """Time a summary, beside the membership loop that it would need in NumPy."""

    def job(rows):
        model, idata, by_hand = summaries.made_up_fit("Gaussian", rows)
        some = idata.isel(draw=slice(50))
        ours = partial(function, some, model=model)
        return {"Numba": ours, "NumPy membership": partial(by_hand, 50 * summaries.CHAINS)}

    return job


def estimator(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(0, 4, (4, 3))[rng.integers(4, size=rows)])
    return {
        "Numba": partial(ps.SparseGaussianMixture(random_state=0, progressbar=False).fit, X),
        "BayesianGaussianMixture": partial(
            BayesianGaussianMixture(n_components=15, random_state=0).fit, X
        ),
    }


JOBS = {
    "sparsemax": normalizer(ps.sparsemax, jax.vmap(optax.projections.projection_simplex), "optax"),
    "entmax": normalizer(ps.entmax, entmax.by_bisection, "bisection in JAX"),
    "perturbed_argmax": normalizer(ps.perturbed_argmax, perturbed.shared_grid, "a grid in JAX"),
    "log_perturbed_argmax": normalizer(
        ps.log_perturbed_argmax, lambda x: jnp.log(perturbed.shared_grid(x)), "a grid in JAX"
    ),
    "PerturbedCategorical": choices,
    "PerturbedCategorical, draws": draws(
        lambda rows: ps.PerturbedCategorical.dist(perturbed.sample(rows, K)[0]), "NumPy", numpy_race
    ),
    "SparseMixture, MvNormal": whole_model(gaussians),
    "SparseMixture, StudentT": whole_model(students),
    "SparseMixture, Poisson": whole_model(poissons),
    "SparseMixture, experts": whole_model(experts),
    "SparseMixture, draws": draws(
        partial(normal_mixture, ps.SparseMixture),
        "pm.Mixture, Numba",
        lambda rows: pm.compile([], normal_mixture(pm.Mixture, rows)),
    ),
    "SparseWeights": weights_prior,
    **{name.split(",")[0]: summary(function) for name, function in summaries.SUMMARIES.items()},
    "cluster_weights": summary(ps.cluster_weights),
    **{name: partial(summaries.plot_job, name) for name in ps.__all__ if name.startswith("plot")},
    "SparseGaussianMixture": estimator,
}


def measure(name, job):
    """Return the worst ratio to the best peer, and a row of the table."""
    ratios, times = [], {mode: [] for mode in MODES}
    for rows in ROWS:
        contenders = job(rows)
        seconds = best_seconds(contenders, seconds_each=0.06, rounds=3 if "C" in contenders else 1)
        peer = min(seconds.keys() - MODES.keys(), key=seconds.get)
        ratios.append(seconds[peer] / seconds["Numba"])
        for mode in MODES.keys() & seconds.keys():
            times[mode].append(f"{float(f'{1e3 * seconds[mode]:.2g}'):g}")
    megabytes = summaries.peak_megabytes(contenders["Numba"])
    speed_ups = " / ".join(f"{ratio:.{2 if ratio < 0.95 else 1}f}" for ratio in ratios)
    columns = (" / ".join(column) for column in times.values())
    return min(ratios[1:]), (name, *columns, f"{megabytes:.1f}", peer, speed_ups)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[""], help="the starts of jobs' names")
    starts = tuple(parser.parse_args().jobs)
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    results = [measure(name, job) for name, job in JOBS.items() if name.startswith(starts)]
    print_header("Job", "Numba, ms", "C, ms", "JAX, ms", "Peak MB", "Best peer", "Speed-up")
    for _, row in sorted(results):
        print_row(*row)


if __name__ == "__main__":
    main()
