"""Time the correlated probit's value and gradient beside a GHK in JAX of the same error.

GHK gets the fewest Sobol points, in powers of two, at which its RMS error is no more than ours. If
65,536 are not enough, it gets those, and the ratio is a lower bound. The errors include the
reference's own, which is about 2e-5 up to eight options and 1e-4 beyond.

    python benchmarks/probit_speed.py [--options 4 7 20] [--seed 0]
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
from choices import ours, theirs
from jax.scipy.special import ndtr, ndtri
from probit_accuracy import COVARIANCES, normalized, reference, tolerance
from scipy import stats
from timing import best_seconds, print_header, print_row

import pymc_simplex as ps

KINDS = "default prior", "nests, .5 to .95", "AR(1), to +-.9999", "three factors"
ROWS, DRAWS = 32, 2 ** np.arange(4, 17)


def ghk_weights(x, covariance, chosen, draws):
    options = x.shape[1]
    points = jnp.asarray(stats.qmc.Sobol(options - 1, seed=0).random(draws).T)
    identity = np.eye(options)
    differences = jnp.array([np.delete(identity - identity[i], i, axis=0) for i in range(options)])
    factors = jnp.linalg.cholesky(differences @ covariance @ differences.mT)[chosen]
    bounds = -jnp.einsum("nik,nk->ni", differences[chosen], x)

    def step(state, i):
        means, weights = state
        mass = ndtr((bounds[:, i, None] - means[:, i]) / factors[:, i, i, None])
        draw = ndtri(jnp.maximum(mass * points[i], 1e-300))
        return (means + factors[:, :, i, None] * draw[:, None], weights * mass), None

    start = jnp.zeros((len(x), options - 1, draws)), jnp.ones((len(x), draws))
    (_, weights), _ = jax.lax.scan(step, start, jnp.arange(options - 1), unroll=options <= 8)
    return weights


def ghk(x, covariance, chosen, draws):
    return jnp.log(ghk_weights(x, covariance, chosen, draws).mean(1))


def time_probit(rng, kind, options):
    x, covariance = rng.normal(size=(ROWS, options)), normalized(COVARIANCES[kind](rng, options))
    chosen = (x + rng.multivariate_normal(np.zeros(options), covariance, ROWS)).argmax(1)
    aim = tolerance(options) / 50
    exact = [reference(x[i], covariance, chosen[i], aim)[0] for i in range(ROWS)]

    own = ours(
        lambda x, c: pm.logp(ps.PerturbedCategorical.dist(x, pm.MvNormal.dist(0, c)), chosen),
        x,
        covariance,
    )
    own_error = np.sqrt(np.mean((own()[0] - exact) ** 2))
    weights = jax.jit(partial(ghk_weights, draws=DRAWS[-1]))
    sums = [np.cumsum(weights(x[[i]], covariance, chosen[[i]]))[DRAWS - 1] for i in range(ROWS)]
    with np.errstate(divide="ignore"):
        errors = np.sqrt(np.mean((np.log(np.array(sums) / DRAWS).T - exact) ** 2, axis=1))
    enough = errors <= own_error
    rule = enough.argmax() if enough.any() else -1

    # GHK costs the same in every row, and is fastest on as many as fit in the cache.
    rows = np.clip(2**14 // DRAWS[rule], 1, ROWS)
    other = theirs(partial(ghk, chosen=chosen[:rows], draws=DRAWS[rule]), x[:rows], covariance)
    mine, yours = best_seconds({"ours": own, "theirs": other}, rounds=3).values()
    mine, yours = 1e6 * mine / ROWS, 1e6 * yours / rows
    print_row(
        *(options, kind, f"{mine:,.1f}", f"{own_error:.0e}"),
        *(DRAWS[rule], f"{yours:,.0f}", f"{errors[rule]:.0e}"),
        f"{'' if enough.any() else 'over '}{yours / mine:,.0f}x",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--options", type=int, nargs="+", default=[4, 7, 20])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    columns = "µs a row", "RMS error"
    print_header("Options", "Covariance", *columns, "GHK's points", *columns, "Speed over GHK")
    for options in arguments.options:
        rng = np.random.default_rng([arguments.seed, options])
        for kind in KINDS:
            time_probit(rng, kind, options)
