"""Time every public name beside its best peer, with its peak memory, and rank the gaps.

    python benchmarks/surface.py --list
    python benchmarks/surface.py PerturbedRanking plot --rows 3000
    python benchmarks/surface.py SparseMixture --back-ends C JAX

The sizes are small, usual and ten times usual, and differ from those of the other benchmarks, on
which the code was tuned. The speed-up is that of Numba, the default back end. The step methods
have no peer here, since a draw's cost says little by itself; sparse_weights.py and
gaussian_count.py compare their effective draws.
"""

import argparse
import warnings
from functools import partial

import entmax
import jax
import jax.numpy as jnp
import latent_classes
import matplotlib.pyplot as plt
import mixture
import numpy as np
import optax
import perturbed
import pymc as pm
import pytensor.tensor as pt
import summaries
from choices import newton, projected_normal, thurstone
from probit_speed import ghk
from pymc.sampling.jax import get_jaxified_logp
from sklearn.cluster import HDBSCAN
from sklearn.mixture import BayesianGaussianMixture
from stepmix import StepMix
from timing import best_seconds, print_header, print_row

import pymc_simplex as ps

MODES = {"Numba": "NUMBA", "C": "CVM", "JAX": "JAX"}
ROWS = (30, 3_000, 30_000)
K = 9


def normalizer(build, peer, peer_name):
    """Time the value and a pullback of `build(x)`, beside a JAX function."""

    def job(rows, modes):
        x, _, cotangent = perturbed.sample(rows, K)
        ours = {
            name: perturbed.in_pytensor(lambda x, _: build(x), x, cotangent, MODES[name])
            for name in modes
        }
        return ours | {peer_name: perturbed.in_jax(peer, x, cotangent)}

    return job


def by_row(problem, peer_name, options=K):
    """Time a number for each row of scores, and its gradient, beside a JAX function.

    `problem(x, order)` returns both functions of the scores, given an order of the noisy scores.
    """

    def job(rows, modes):
        (x, _, noise), ones = perturbed.sample(rows, options), np.ones(rows)
        build, peer = problem(x, np.argsort(-x - noise))
        ours = {
            name: perturbed.in_pytensor(lambda x, _: build(x), x, ones, MODES[name])
            for name in modes
        }
        theirs = perturbed.in_jax(peer, x, ones)
        # The peers' rules are coarse, so this shows only that both sides do the same job.
        assert np.median(abs(ours["Numba"]()[0] - theirs()[0])) < 0.02
        return ours | {peer_name: theirs}

    return job


def independent_choices(_, order):
    return (
        lambda x: pm.logp(ps.PerturbedCategorical.dist(x), order[:, 0]),
        partial(perturbed.gauss_hermite, chosen=order[:, 0]),
    )


def correlated_choices(x, order):
    places = np.arange(x.shape[1])
    covariance = 0.5 ** abs(places[:, None] - places)
    noise = pm.MvNormal.dist(0, covariance)
    return (
        lambda x: pm.logp(ps.PerturbedCategorical.dist(x, noise), order[:, 0]),
        partial(ghk, covariance=covariance, chosen=order[:, 0], draws=64),
    )


def rankings(_, order):
    return (
        lambda x: pm.logp(ps.PerturbedRanking.dist(x, top=4), order[:, :4]),
        partial(thurstone, order=order, places=4, nodes=64),
    )


def shares(x, _):
    sigma = np.full(K, 0.2)
    y = pm.draw(ps.PerturbedSparsemax.dist(x / 5, sigma), random_seed=0)
    return (
        lambda x: pm.logp(ps.PerturbedSparsemax.dist(x / 5, sigma), y),
        lambda x: projected_normal(x / 5, sigma, y, nodes=32),
    )


def inverses(*_):
    return (
        lambda x: ps.inverse_perturbed_argmax(pt.special.softmax(x, axis=-1))[:, 0],
        lambda x: newton(jax.nn.softmax(x), steps=7),
    )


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
        return on_each_back_end(model, point, modes)

    def job(rows, modes):
        stock = contenders(pm.Mixture, rows, ["Numba", "JAX"])
        ours = contenders(ps.SparseMixture, rows, modes)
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


def shared_classes(make_problem):
    """Time the log density and gradient of a latent class model, beside one written by hand."""

    def job(rows, modes):
        rng = np.random.default_rng(0)
        problem = make_problem(rows, rng)
        shapes = {"logits": (latent_classes.CLASSES,), **problem.shapes}
        point = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
        by_hand = latent_classes.pytensor_model(problem, point)
        return on_each_back_end(latent_classes.our_model(problem, point, False), point, modes) | {
            "by hand, Numba": mixture.pymc_function(by_hand, "NUMBA", point),
            "by hand, JAX": latent_classes.in_jax(problem, point),
        }

    return job


def on_each_back_end(model, point, modes):
    return {
        name: mixture.jax_function(get_jaxified_logp(model), list(point.values()))
        if name == "JAX"
        else mixture.pymc_function(model, MODES[name], point)
        for name in modes
    }


def draws(ours, peer_name, peer):
    def job(rows, modes):
        functions = {name: pm.compile([], ours(rows), mode=MODES[name]) for name in modes}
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


def prior(ours, stock_name, stock, sizes):
    """No peer has this density, so PyMC's nearest one shows what such a prior usually costs."""

    def job(rows, modes):
        size = sizes[ROWS.index(rows)]
        with pm.Model() as model:
            ours("x", shape=size)
        with pm.Model() as other:
            stock(size)
        return on_each_back_end(model, model.initial_point(), modes) | {
            stock_name: mixture.pymc_function(other, "NUMBA", other.initial_point())
        }

    return job


def summary(function):
    """Time a summary, beside the membership loop that it would need in NumPy."""

    def job(rows, _):
        model, idata, by_hand = summaries.made_up_fit("Gaussian", rows)
        some = idata.isel(draw=slice(50))
        ours = partial(function, some, model=model)
        return {"Numba": ours, "NumPy membership": partial(by_hand, 50 * summaries.CHAINS)}

    return job


def plot(name):
    return lambda rows, _: summaries.plot_job(name, rows)


def measurements(rows):
    rng = np.random.default_rng(0)
    return rng.normal(rng.normal(0, 4, (4, 3))[rng.integers(4, size=rows)])


def answers(rows):
    rng = np.random.default_rng(0)
    return rng.binomial(1, rng.beta(0.5, 0.5, (4, 11))[rng.integers(4, size=rows)])


def counts(rows):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.choice([3, 20, 90], rows))


def mixed_table(rows):
    return np.column_stack([measurements(rows), answers(rows), counts(rows)])


def estimator(ours, make_table, peers):
    def job(rows, _):
        fits = {"Numba": ours(random_state=0, progressbar=False).fit} | peers
        return {name: partial(fit, make_table(rows)) for name, fit in fits.items()}

    return job


def search_with_stepmix(X):
    options = {"measurement": "binary", "n_init": 3, "random_state": 0, "progress_bar": 0}
    return min((StepMix(k, **options).fit(X) for k in range(1, 7)), key=lambda fit: fit.bic(X))


def step_method(make_step, make_components, make_data, tune=100):
    """Time ten draws of a step method, after tuning."""

    def job(rows, _):
        data = make_data(rows)
        with pm.Model() as model:
            w = ps.SparseWeights("w", shape=K)
            ps.SparseMixture("y", w, make_components("c", data, shape=K), observed=data)
            step, point = make_step(w), model.initial_point()

        def advance(draws):
            for _ in range(draws):
                point.update(step.step(point)[0])

        step.setup_chain(np.random.default_rng(0), tune, 0)
        advance(tune)
        step.stop_tuning()
        return {"Numba": partial(advance, 10)}

    return job


def vague_poissons(name, _, shape):
    return pm.Poisson.dist(pm.LogNormal(name, 3, 3, shape=shape))


VARIATIONAL = {
    "BayesianGaussianMixture": BayesianGaussianMixture(n_components=15, random_state=0).fit
}
JOBS = {
    "sparsemax": normalizer(ps.sparsemax, jax.vmap(optax.projections.projection_simplex), "optax"),
    "entmax": normalizer(ps.entmax, entmax.by_bisection, "bisection in JAX"),
    "perturbed_argmax": normalizer(ps.perturbed_argmax, perturbed.shared_grid, "a grid in JAX"),
    "log_perturbed_argmax": normalizer(
        ps.log_perturbed_argmax, lambda x: jnp.log(perturbed.shared_grid(x)), "a grid in JAX"
    ),
    "inverse_perturbed_argmax": by_row(inverses, "Newton's method in JAX"),
    "PerturbedCategorical": by_row(independent_choices, "Gauss-Hermite in JAX"),
    "PerturbedCategorical, correlated": by_row(correlated_choices, "GHK in JAX", options=5),
    "PerturbedRanking": by_row(rankings, "a spectral rule in JAX"),
    "PerturbedSparsemax": by_row(shares, "Gauss-Hermite in JAX"),
    "ProbitCovariance": prior(
        ps.ProbitCovariance,
        "pm.LKJCholeskyCov",
        lambda size: pm.LKJCholeskyCov("x", 2, size - 1, pm.HalfNormal.dist(), compute_corr=False),
        (3, 6, 20),
    ),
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
    "SparseMixture, groups": shared_classes(latent_classes.grouped_regressions),
    "Independent": shared_classes(latent_classes.binary_items),
    "SparseWeights": prior(
        ps.SparseWeights,
        "pm.Dirichlet",
        lambda size: pm.Dirichlet("x", np.ones(size)),
        (4, 20, 200),
    ),
    "GaussianComponents, GaussianSplitMerge": step_method(
        lambda _: ps.GaussianSplitMerge(), ps.GaussianComponents, measurements
    ),
    "TableComponents, TableSplitMerge": step_method(
        lambda _: ps.TableSplitMerge(), ps.TableComponents, mixed_table
    ),
    "NutsWithJumps": step_method(lambda _: ps.NutsWithJumps(), vague_poissons, counts),
    "JumpMoves": step_method(ps.JumpMoves, vague_poissons, counts),
    **{name.split(",")[0]: summary(function) for name, function in summaries.SUMMARIES.items()},
    "cluster_weights": summary(ps.cluster_weights),
    "stray_probability": summary(partial(ps.stray_probability, level="cluster")),
    **{name: plot(name) for name in ps.__all__ if name.startswith("plot")},
    "SparseGaussianMixture": estimator(ps.SparseGaussianMixture, measurements, VARIATIONAL),
    "BayesianClustering, measurements": estimator(
        ps.BayesianClustering, measurements, VARIATIONAL | {"HDBSCAN": HDBSCAN(15, copy=True).fit}
    ),
    "BayesianClustering, answers": estimator(
        ps.BayesianClustering, answers, {"StepMix, 1 to 6 classes": search_with_stepmix}
    ),
}


def measure(name, job, sizes, modes):
    """Return the worst ratio to the best peer, the smallest size apart, and a row of the table."""
    ratios, megabytes, times, peer = [], [], {mode: [] for mode in modes}, "none"
    for rows in sizes:
        contenders = job(rows, modes)
        seconds = best_seconds(contenders, seconds_each=0.06, rounds=3, most_seconds=2)
        if peers := seconds.keys() - MODES.keys():
            peer = min(peers, key=seconds.get)
            ratios.append(seconds[peer] / seconds["Numba"])
        for mode in MODES.keys() & seconds.keys():
            times[mode].append(f"{float(f'{1e3 * seconds[mode]:.2g}'):g}")
        megabytes.append(f"{summaries.peak_megabytes(contenders['Numba']):.1f}")
    speed_ups = [f"{ratio:.{2 if ratio < 0.95 else 1}f}" for ratio in ratios]
    columns = (" / ".join(column) for column in (*times.values(), megabytes, [peer], speed_ups))
    return min(ratios[1:] or ratios, default=np.inf), (name, *columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=[""], help="whole names, or starts of names")
    parser.add_argument("--rows", type=int, nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--list", action="store_true", help="print the names of the jobs")
    parser.add_argument("--back-ends", nargs="+", choices=["C", "JAX"], default=[], help="as well")
    options, names = parser.parse_args(), []
    modes = ["Numba", *options.back_ends]
    for given in options.jobs:
        found = [given] if given in JOBS else [name for name in JOBS if name.startswith(given)]
        names += found or parser.error(f"no job starts with {given!r}; --list names them")
    if options.list:
        print(*names, sep="\n")
        return
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    print_header("Job", *(f"{mode}, ms" for mode in modes), "Peak MB", "Best peer", "Speed-up")
    gaps = {}
    for name in names:
        gaps[name], row = measure(name, JOBS[name], options.rows, modes)
        print_row(*row)
    if behind := [name for name in sorted(gaps, key=gaps.get) if gaps[name] < 2]:
        print("\nUnder twice the speed of the best peer, worst first:", "; ".join(behind))


if __name__ == "__main__":
    main()
