"""Time the correlated probit's value and gradient beside GHK in JAX.

python benchmarks/probit_speed.py
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
from choices import CHECKED, compare
from jax.scipy.special import ndtr, ndtri
from probit_accuracy import reference, wishart
from scipy import stats

import pymc_simplex as ps


def ghk(x, covariance, chosen, draws):
    options = x.shape[1]
    points = stats.qmc.Sobol(options - 1, seed=0).random(draws).T
    identity = np.eye(options)
    differences = np.array([np.delete(identity - identity[i], i, axis=0) for i in range(options)])
    factors = jnp.linalg.cholesky(differences @ covariance @ differences.mT)[chosen]
    bounds = -jnp.einsum("nik,nk->ni", differences[chosen], x)

    def step(state, i):
        means, weights = state
        mass = ndtr((bounds[:, i, None] - means[:, i]) / factors[:, i, i, None])
        draw = ndtri(jnp.maximum(mass * jnp.asarray(points)[i], 1e-300))
        return (means + factors[:, :, i, None] * draw[:, None], weights * mass), None

    start = jnp.zeros((len(x), options - 1, draws)), jnp.ones((len(x), draws))
    (_, weights), _ = jax.lax.scan(step, start, jnp.arange(options - 1), unroll=options <= 8)
    return jnp.log(weights.mean(1))


def time_probit(rows, options):
    rng = np.random.default_rng(0)
    x, covariance = rng.normal(size=(rows, options)), wishart(rng, options, 2 * options)
    covariance /= 2 * options
    chosen = (x + rng.multivariate_normal(np.zeros(options), covariance, rows)).argmax(1)
    points = stats.qmc.Sobol(options - 1, seed=1).random(2**16) + 2.0**-31
    compare(
        f"correlated probit, {rows} x {options}",
        "GHK, {} Sobol points",
        lambda x, c: pm.logp(ps.PerturbedCategorical.dist(x, pm.MvNormal.dist(0, c)), chosen),
        lambda draws, rows: partial(ghk, chosen=chosen[rows], draws=draws),
        [64, 256, 1024],
        (x, covariance),
        [reference(x[i], covariance, chosen[i], points) for i in range(CHECKED)],
    )


if __name__ == "__main__":
    for case in [(500, 4), (500, 7), (100, 20)]:
        time_probit(*case)
