"""Fit mlogit's Game data, in which 91 students ranked six gaming platforms.

mlogit's rank-ordered logit has a greatest log-likelihood of -516.552, with `own` at 0.9634.
"""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import optimize
from timing import print_header, print_row

import pymc_simplex as ps

PLATFORMS = ["Xbox", "PlayStation", "PSPortable", "GameCube", "GameBoy", "PC"]


def read(path):
    """Return features (students, platforms, coefficients), with ownership first, and the ranks."""
    data = pd.read_csv(path)
    own, ranks = (data[[f"{kind}.{name}" for name in PLATFORMS]] for kind in ("own", "ch"))
    traits = data[["hours", "age"]]
    traits = np.c_[np.ones(len(data)), (traits - traits.mean()) / traits.std()]
    # Each trait has a coefficient for every platform but the PC.
    by_platform = np.kron(traits[:, None], np.eye(6)[:, :5])
    return np.concatenate([own.to_numpy()[..., None], by_platform], axis=-1), ranks


def fit(features, ranks, noise):
    """Return the greatest log-likelihood, and the coefficient of ownership there."""
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=features.shape[-1])
        ps.PerturbedRanking("order", (features * beta).sum(-1), noise, observed_ranks=ranks)
    loss, (value,) = -model.observedlogp, model.value_vars
    function = pytensor.function([value], [loss, pt.grad(loss, value)])
    best = optimize.minimize(function, np.zeros(features.shape[-1]), jac=True)
    return -best.fun, best.x[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="Game from the R package mlogit, as a CSV file")
    data = read(parser.parse_args().path)
    print_header("Noise", "Greatest log-likelihood", "Coefficient of `own`")
    noises = {
        "Gumbel, in closed form": "gumbel",
        "Gumbel, by quadrature": pm.Gumbel.dist(0, np.ones(6)),
        "normal": "normal",
    }
    for name, noise in noises.items():
        log_likelihood, own = fit(*data, noise)
        print_row(name, f"{log_likelihood:.3f}", f"{own:.4f}")
