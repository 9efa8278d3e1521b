"""A whole model's log density and gradient with `groups=` or `Independent`, and written by hand.

    python benchmarks/latent_classes.py
    python benchmarks/latent_classes.py --rows 100000 --models "binary items" --data

Each model is also written out by hand, in its fastest form that we know, and is compiled by
PyTensor (Numba and C) and by JAX, as NumPyro would compile it. All have the same priors on the
same unconstrained vector, and their results are checked to be equal. Every component is on.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from mixture import flat, jax_function, pymc_function
from scipy.special import gammaln
from timing import best_seconds, print_header, print_row

import pymc_simplex as ps

CLASSES, ITEMS, OPTIONS, PREDICTORS, GROUP_SIZE = 5, 12, 4, 3, 10
LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Library(NamedTuple):
    """The functions that the hand-written models need, from PyTensor or from JAX."""

    exp: Callable
    softplus: Callable
    log_softmax: Callable
    logsumexp: Callable
    add_by_group: Callable


PYTENSOR = Library(
    pt.exp,
    pt.softplus,
    pt.special.log_softmax,
    pt.logsumexp,
    lambda rows, ids, count: pt.zeros((count, CLASSES))[ids].inc(rows),
)
JAX = Library(
    jnp.exp,
    jax.nn.softplus,
    jax.nn.log_softmax,
    jax.nn.logsumexp,
    lambda rows, ids, count: jax.ops.segment_sum(rows, ids, count, indices_are_sorted=True),
)


class Problem(NamedTuple):
    shapes: dict  # Of the free variables, besides the logits of the weights.
    y: np.ndarray
    components: Callable  # From the free variables to what SparseMixture takes.
    tables: tuple  # The data, as prepared once for the hand-written model.
    by_hand: Callable  # From a library, the free variables and the tables to (units, classes).
    ids: np.ndarray | None = None
    gate: np.ndarray | None = None  # Predictors of the weights.


def binary_items(rows, rng):
    y = rng.integers(2, size=(rows, ITEMS))
    return Problem(
        {"a": (CLASSES, ITEMS)},
        y,
        lambda a: ps.Independent.dist(pm.Bernoulli.dist(logit_p=a)),
        (y.astype(float),),
        lambda xp, a, y: y @ a.T - xp.softplus(a).sum(-1),
    )


def categorical_items(rows, rng):
    y = rng.integers(OPTIONS, size=(rows, ITEMS))
    return Problem(
        {"a": (CLASSES, ITEMS, OPTIONS)},
        y,
        lambda a: ps.Independent.dist(pm.Categorical.dist(logit_p=a)),
        (np.eye(OPTIONS)[y].reshape(rows, -1),),
        lambda xp, a, y: y @ xp.log_softmax(a, axis=-1).reshape((CLASSES, -1)).T,
    )


def normal_items(rows, rng):
    y = rng.normal(size=(rows, ITEMS))

    def by_hand(xp, a, s, powers):
        precision = xp.exp(-2 * s)
        peaks = (s + a**2 * precision / 2 + LOG_ROOT_TWO_PI).sum(-1)
        return powers[0] @ (a * precision).T - powers[1] @ (precision / 2).T - peaks

    return Problem(
        {"a": (CLASSES, ITEMS), "s": (CLASSES, ITEMS)},
        y,
        lambda a, s: ps.Independent.dist(pm.Normal.dist(a, pt.exp(s))),
        (np.stack([y, y**2]),),
        by_hand,
    )


def grouped_counts(rows, rng):
    y, ids = rng.poisson(3, rows), np.arange(rows) // GROUP_SIZE

    def by_hand(xp, a, y, constant, ids):
        terms = y[:, None] * a - xp.exp(a) - constant[:, None]
        return xp.add_by_group(terms, ids, rows // GROUP_SIZE)

    tables = y.astype(float), gammaln(y + 1), ids
    return Problem({"a": (CLASSES,)}, y, lambda a: pm.Poisson.dist(pt.exp(a)), tables, by_hand, ids)


def regressions(rows, rng, ids=None):
    x, y = rng.normal(size=(rows, PREDICTORS)), rng.normal(size=rows)

    def by_hand(xp, a, s, x, y, *ids):
        terms = -(((y[:, None] - x @ a.T) * xp.exp(-s)) ** 2) / 2 - (s + LOG_ROOT_TWO_PI)
        return xp.add_by_group(terms, *ids, rows // GROUP_SIZE) if ids else terms

    return Problem(
        {"a": (CLASSES, PREDICTORS), "s": (CLASSES,)},
        y,
        lambda a, s: pm.Normal.dist(x @ a.T, pt.exp(s)),
        (x, y) if ids is None else (x, y, ids),
        by_hand,
        ids,
    )


def grouped_regressions(rows, rng):
    return regressions(rows, rng, np.arange(rows) // GROUP_SIZE)


def experts(rows, rng):
    return regressions(rows, rng)._replace(gate=rng.normal(size=(rows, PREDICTORS)))


def grouped_choices(rows, rng):
    x, y = rng.normal(size=(rows, OPTIONS, PREDICTORS)), rng.integers(OPTIONS, size=rows)
    ids = np.arange(rows) // GROUP_SIZE

    def by_hand(xp, a, options, chosen, ids):
        utilities = (options @ a.T).reshape((OPTIONS, rows, CLASSES))
        terms = chosen @ a.T - xp.logsumexp(utilities, axis=0)
        return xp.add_by_group(terms, ids, rows // GROUP_SIZE)

    return Problem(
        {"a": (CLASSES, PREDICTORS)},
        y,
        lambda a: pm.Categorical.dist(logit_p=(x @ a.T).mT),
        (x.swapaxes(0, 1).reshape(-1, PREDICTORS), x[np.arange(rows), y], ids),
        by_hand,
        ids,
    )


MODELS = {
    build.__name__.replace("_", " "): build
    for build in (
        *(binary_items, categorical_items, normal_items),
        *(grouped_counts, grouped_regressions, grouped_choices, experts),
    )
}


def free_variables(point):
    return [pm.Normal(name, shape=value.shape) for name, value in point.items()]


def our_model(problem, point, in_containers):
    with pm.Model() as model:
        logits, *free = free_variables(point)
        w = pt.special.softmax(logits if problem.gate is None else problem.gate @ logits, axis=-1)
        y, ids = problem.y, problem.ids
        if in_containers:
            y, ids = pm.Data("data", y), None if ids is None else pm.Data("ids", ids)
        ps.SparseMixture("y", w, problem.components(*free), observed=y, groups=ids)
    return model


def likelihood_by_hand(xp, problem, logits, free, gate, tables):
    log_weights = xp.log_softmax(logits if gate is None else gate @ logits, axis=-1)
    return xp.logsumexp(log_weights + problem.by_hand(xp, *free, *tables), axis=-1).sum()


def pytensor_model(problem, point):
    with pm.Model() as model:
        logits, *free = free_variables(point)
        tables = map(pt.constant, problem.tables)
        pm.Potential("y", likelihood_by_hand(PYTENSOR, problem, logits, free, problem.gate, tables))
    return model


def in_jax(problem, point):
    def logp(values, gate, tables):
        prior = sum(jax.scipy.stats.norm.logpdf(value).sum() for value in values)
        return prior + likelihood_by_hand(JAX, problem, values[0], values[1:], gate, tables)

    return jax_function(logp, list(point.values()), problem.gate, problem.tables)


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(name, rows, options):
    rng = np.random.default_rng(rows)
    problem = MODELS[name](rows, rng)
    logits = (CLASSES,) if problem.gate is None else (PREDICTORS, CLASSES)
    shapes = {"logits": logits, **problem.shapes}
    point = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
    builders = {
        "ours": lambda: pymc_function(our_model(problem, point, options.data), "NUMBA", point),
        "Numba": lambda: pymc_function(pytensor_model(problem, point), "NUMBA", point),
        "JAX": lambda: in_jax(problem, point),
    }
    if options.c:
        builders["C"] = lambda: pymc_function(pytensor_model(problem, point), "CVM", point)
    functions, results, first_calls = {}, {}, {}
    for contender, build in builders.items():
        start = time.perf_counter()
        functions[contender] = build()
        results[contender] = flat(functions[contender]())
        first_calls[contender] = time.perf_counter() - start
        np.testing.assert_allclose(results[contender], results["ours"], 1e-8, 1e-8 * rows)
    seconds = best_seconds(functions, rounds=10)
    ours = seconds.pop("ours")
    best = min(seconds, key=seconds.get)
    print_row(
        *(name, f"{rows:,}", f"{1e6 * ours:,.0f}", f"{1e6 * seconds[best]:,.0f}", best),
        *(f"{seconds[best] / ours:.1f}x", f"{peak_megabytes(functions['ours']):.1f}"),
        f"{first_calls['ours']:.1f}, {first_calls[best]:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000], help="multiples of 10")
    parser.add_argument("--data", action="store_true", help="hold our observations in pm.Data")
    parser.add_argument("--c", action="store_true", help="also try PyTensor's C back end")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    print_header(
        *("model", "rows", "ours, µs", "best by hand, µs", "which is", "speed-up"),
        *("our memory, MB", "compiling, s (ours, theirs)"),
    )
    for name in options.models:
        for rows in options.rows:
            compare(name, rows, options)


if __name__ == "__main__":
    main()
