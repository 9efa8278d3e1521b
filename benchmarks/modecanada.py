"""Fit mlogit's ModeCanada data, where the modes on offer vary, under several noises."""

import argparse
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize
from timing import print_header, print_row

import pymc_simplex as ps

MODES = ["car", "air", "train", "bus"]
ATTRIBUTES = ["cost", "ivt", "ovt", "freq"]


def read(path):
    """Return features (travellers, modes, coefficients), what was on offer, and the choices."""
    wide = pd.read_csv(path).pivot(index="case", columns="alt")
    attributes = np.stack([wide[name][MODES] for name in ATTRIBUTES], axis=-1)
    offered = ~np.isnan(attributes[..., 0])
    attributes = (attributes - np.nanmean(attributes, (0, 1))) / np.nanstd(attributes, (0, 1))
    constants = np.broadcast_to(np.eye(4)[:, 1:], (len(wide), 4, 3))
    features = np.concatenate([constants, np.nan_to_num(attributes)], axis=-1)
    return features, offered, np.nanargmax(wide["choice"][MODES], axis=1)


def build_model(features, offered, chosen, noise):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 5, shape=features.shape[-1])
        logits = pm.math.where(offered, (features * beta).sum(-1), -np.inf)
        if noise is None:
            pm.Categorical("mode", logit_p=logits, observed=chosen)
        else:
            ps.PerturbedCategorical("mode", logits, noise, observed=chosen)
    return model


def maximum_log_likelihood(model):
    loss, (beta,) = -model.observedlogp, model.value_vars
    function = pm.compile([beta], [loss, pm.pytensorf.gradient(loss, [beta])])
    return -optimize.minimize(function, model.initial_point()["beta"], jac=True).fun


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="ModeCanada from the R package mlogit, as a CSV file")
    parser.add_argument("--draws", type=int, default=300)
    arguments = parser.parse_args()
    data = read(arguments.path)
    print_header("Model", "Maximum log-likelihood", "CPU s", "Least ESS", "R-hat", "Divergences")
    noises = {"`pm.Categorical`": None, "Gumbel": "gumbel", "normal": "normal"}
    for name, noise in noises.items():
        model = build_model(*data, noise)
        best = maximum_log_likelihood(model)
        start = time.process_time()
        with model:
            idata = pm.sample(
                arguments.draws, tune=300, chains=2, cores=1, random_seed=1, progressbar=False
            )
        seconds = time.process_time() - start
        ess, r_hat = float(az.ess(idata)["beta"].min()), float(az.rhat(idata)["beta"].max())
        divergences = int(idata.sample_stats["diverging"].sum())
        print_row(name, f"{best:.3f}", f"{seconds:.0f}", f"{ess:.0f}", f"{r_hat:.2f}", divergences)
