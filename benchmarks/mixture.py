"""A whole mixture model's log density and gradient: SparseMixture against pm.Mixture and NumPyro.

    python benchmarks/mixture.py

Every contender has the same priors on the same unconstrained vector, and their results are
checked to be equal. The weights are a sparsemax, so that some components can be off.
"""

import argparse
import warnings
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro_dist
import optax
import pymc as pm
import pytensor.tensor as pt
from pymc.sampling.jax import get_jaxified_logp
from timing import best_seconds, for_accelerators, print_header, print_row

import pymc_simplex as ps

jax.config.update("jax_enable_x64", True)


class Case(NamedTuple):
    rows: int
    components: int
    features: int
    on: int
    scale: str  # "fixed", "shared" or "each"


CASES = [
    Case(500, 5, 2, 5, "fixed"),
    Case(500, 5, 1, 5, "each"),
    Case(500, 5, 2, 5, "each"),
    Case(10_000, 5, 1, 5, "shared"),
    Case(10_000, 10, 2, 10, "fixed"),
    Case(10_000, 10, 8, 10, "shared"),
    Case(10_000, 10, 8, 10, "each"),
    Case(100_000, 20, 3, 20, "shared"),
    Case(100_000, 7, 4, 7, "each"),
    Case(1_000_000, 5, 1, 5, "each"),
    Case(1_000_000, 10, 2, 10, "shared"),
    Case(10_000, 10, 1, 3, "each"),
    Case(10_000, 10, 8, 3, "shared"),
    Case(100_000, 20, 2, 3, "each"),
]


def cholesky_factors(xp, free):
    """Turn square matrices of free numbers into lower triangular ones with a positive diagonal."""
    size = free.type.shape[-1] if xp is pt else free.shape[-1]
    return free * np.tri(size, k=-1) + xp.exp(free) * np.eye(size)


def make_point(case, rng):
    logits = np.where(np.arange(case.components) < case.on, 0.0, -1.0)
    point = {
        "logits": logits + rng.uniform(0, 0.5 / case.components, case.components),
        "mean": 2 * rng.normal(size=(case.components, case.features)),
    }
    if case.scale != "fixed":
        batch = (case.components,) if case.scale == "each" else ()
        point["scale"] = 0.2 * rng.normal(size=(*batch, case.features, case.features))
    return point


def pymc_model(mixture, data, point):
    features = data.shape[1]
    with pm.Model() as model:
        free = {name: pm.Normal(name, shape=value.shape) for name, value in point.items()}
        chol = cholesky_factors(pt, free["scale"]) if "scale" in free else np.eye(features)
        if features == 1:
            components, data = pm.Normal.dist(free["mean"][:, 0], chol[..., 0, 0]), data[:, 0]
        else:
            components = pm.MvNormal.dist(free["mean"], chol=chol)
        mixture("y", ps.sparsemax(free["logits"]), components, observed=data)
    return model


def pymc_function(model, mode, point):
    function = model.logp_dlogp_function(ravel_inputs=True, mode=mode, initial_point=point)
    compiled = function._pytensor_function  # What NUTS calls, set as NUTS sets it.
    compiled.trust_input = True
    return partial(compiled, np.concatenate([value.ravel() for value in point.values()]))


def jax_function(logp, *arguments):
    function, arguments = jax.jit(jax.value_and_grad(logp)), jax.device_put(arguments)
    return lambda: jax.block_until_ready(function(*arguments))


def numpyro_function(data, point):
    features = data.shape[1]

    def logp(free, data):
        chol = cholesky_factors(jnp, free["scale"]) if "scale" in free else np.eye(features)
        if features == 1:
            components, data = numpyro_dist.Normal(free["mean"][:, 0], chol[..., 0, 0]), data[:, 0]
        else:
            components = numpyro_dist.MultivariateNormal(free["mean"], scale_tril=chol)
        w = optax.projections.projection_simplex(free["logits"])
        choice = numpyro_dist.Categorical(logits=jnp.log(jnp.where(w > 0, w, 1e-300)))
        prior = sum(numpyro_dist.Normal().log_prob(value).sum() for value in free.values())
        return prior + numpyro_dist.MixtureSameFamily(choice, components).log_prob(data).sum()

    return jax_function(logp, point, data)


def flat(result):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result)])


def contenders(case):
    rng = np.random.default_rng(case.rows + case.components)
    point, data = make_point(case, rng), 2 * rng.normal(size=(case.rows, case.features))
    ours, stock = (pymc_model(mixture, data, point) for mixture in (ps.SparseMixture, pm.Mixture))

    def under_jax():
        return jax_function(get_jaxified_logp(ours), list(point.values()))

    functions = {
        "ours": pymc_function(ours, "NUMBA", point),
        "ours, C": pymc_function(ours, "CVM", point),
        "ours, JAX": under_jax(),
        "ours, accelerators": for_accelerators(under_jax),
        "Numba": pymc_function(stock, "NUMBA", point),
        "C": pymc_function(stock, "CVM", point),
        "NumPyro": numpyro_function(data, point),
    }
    expected = flat(functions["Numba"]())
    for name, function in functions.items():
        np.testing.assert_allclose(flat(function()), expected, 1e-8, 1e-8 * case.rows, err_msg=name)
    return functions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="positions")
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    print_header(
        *("N", "K", "D", "on", "covariance", "ours, Numba", "ours, C", "ours, JAX"),
        *(
            "ours, JAX for accelerators",
            "pm.Mixture, Numba",
            "pm.Mixture, C",
            "NumPyro",
            "speed-up",
        ),
    )
    for case in (CASES[position] for position in parser.parse_args().cases):
        seconds = best_seconds(contenders(case), rounds=3)
        speed_up = min(seconds["Numba"], seconds["C"], seconds["NumPyro"]) / seconds["ours"]
        microseconds = (f"{1e6 * value:,.{int(value < 1e-4)}f}" for value in seconds.values())
        print_row(f"{case.rows:,}", *case[1:], *microseconds, f"{speed_up:.1f}x")


if __name__ == "__main__":
    main()
