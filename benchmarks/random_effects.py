"""Measure `RandomEffects`: against bayesm, on planted segments, and as the people grow.

`camera` and `segments` need `Rscript` and the R package bayesm, which also holds the data.
"""

import argparse
import io
import subprocess
import time
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from timing import print_header, print_row

import pymc_simplex as ps

CAMERA = """
library(bayesm); data(camera)
lines <- function(i) with(camera[[i]], data.frame(
    person=i, task=rep(seq_along(y), each=5), option=1:5, choice=1 * (rep(y, each=5) == 1:5), X))
write.csv(do.call(rbind, lapply(seq_along(camera), lines)), row.names=FALSE)
"""
BAYESM = """
library(bayesm); data(camera); set.seed(0)
log <- capture.output(seconds <- system.time(fit <- rhierMnlRwMixture(
    list(p=5, lgtdata=camera), list(ncomp=1), list(R={sweeps}, keep=5, nprint=0)))[1])
moments <- function(draw) with(draw[[1]], c(mu, sqrt(diag(crossprod(solve(rooti))))))
write.csv(cbind(seconds, t(sapply(fit$nmix$compdraw, moments))), row.names=FALSE)
"""


def run_r(program):
    text = subprocess.check_output(["Rscript", "-e", program], text=True)
    return pd.read_csv(io.StringIO(text))


def choice_model(attributes, person, chosen, noise="gumbel", **options):
    with pm.Model() as model:
        b = ps.RandomEffects("b", person, shape=attributes.shape[-1], **options)
        utility = (pm.Data("attributes", attributes) * b[:, None]).sum(axis=-1)
        ps.PerturbedCategorical("choice", utility, noise, observed=pm.Data("chosen", chosen))
    return model


def camera_model(**options):
    roles = {"situation": "task", "option": "option", "choice": "choice", "person": "person"}
    data = ps.read_choices(run_r(CAMERA), **roles)
    return choice_model(data["attributes"].values, data["person"], data["chosen"].values, **options)


def sample(model, draws, **options):
    """Return the tree, and the CPU seconds of the whole call of `pm.sample`."""
    start, quiet = time.process_time(), {"quiet": True, "compute_convergence_checks": False}
    idata = pm.sample(draws, model=model, cores=1, random_seed=0, **quiet, **options)
    return idata, time.process_time() - start


def camera(options):
    """Compare one normal population with bayesm's, tuning included."""
    model = camera_model(max_segments=1)
    sample(model, 1, tune=0, chains=1)  # This fills the cache of compiled code.
    idata, seconds = sample(model, 1000, chains=options.chains)
    ours = np.concatenate([idata.posterior["b_mean"], idata.posterior["b_sd"]], axis=-1)
    table = run_r(BAYESM.format(sweeps=5_000 * options.chains))
    theirs = table.to_numpy()[None, len(table) // 10 :, 1:]
    print_header("Sampler", "CPU s", "ESS a second: worst mean", "worst sd")
    for name, draws, cost in [
        ("RandomEffects", ours, seconds),
        ("bayesm", theirs, table.iat[0, 0]),
    ]:
        worst = az.ess(draws, chain_axis=0, draw_axis=1).reshape(2, -1).min(axis=1)
        print_row(name, f"{cost:.1f}", *(worst / cost).round(1))
    gaps = abs(ours.mean((0, 1)) - theirs.mean((0, 1))) / theirs.std((0, 1))
    print("Largest gaps in a mean and an sd, in posterior sds:", gaps.reshape(2, -1).max(axis=1))


def segments(options):
    """Tell whether the chains agree on `camera` when it may have segments."""
    model = camera_model()
    idata, seconds = sample(model, 1000, chains=options.chains)
    counts = ps.count_summary(idata, model=model, warn=False).sel(kind="on")
    r_hats = az.rhat(idata, var_names=["b_mean", "b_sd"]).to_dataset().max()
    print_header("CPU s", "R-hat: count", "worst mean", "worst sd", "Mean count by chain")
    values = [counts["r_hat"], *r_hats.values()]
    print_row(round(seconds), *(f"{x:.3f}" for x in values), counts["trace"].mean("draw").values)


def planted_tastes(rng, count, noise, people=300):
    """Give each person 12 choices among 4 options, with 10 correlated part-worths."""
    spread = 0.5 * (np.eye(10) + 0.15 * rng.standard_normal((10, 10)))
    kinds = rng.choice(count, people, p=rng.dirichlet(np.full(count, 10)))
    b = rng.standard_normal((count, 10))[kinds] + rng.standard_normal((people, 10)) @ spread
    person, attributes = np.arange(people).repeat(12), rng.standard_normal((12 * people, 4, 10))
    utility = np.matvec(attributes, b[person]) + getattr(rng, noise)(size=(len(person), 4))
    return choice_model(attributes, person, utility.argmax(axis=1), noise)


def planted_trajectories(rng, count, people=300):
    """See each person 2 to 8 times at random, around a flat, rising, falling or arched curve."""
    curves = rng.permutation([[0, 0, 0], [0, 3, 0], [3, -3, 0], [0, 8, -8]])[:count]
    kinds = rng.choice(count, people, p=rng.dirichlet(np.full(count, 10)))
    b = curves[kinds] + 0.4 * rng.standard_normal((people, 3))
    person = np.arange(people).repeat(rng.integers(2, 9, people))
    powers = rng.random((len(person), 1)) ** np.arange(3)
    y = rng.normal(np.vecdot(powers, b[person]), 0.5)
    with pm.Model() as model:
        mean = (ps.RandomEffects("b", person, shape=3, scale=5) * pm.Data("t", powers)).sum(axis=1)
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=pm.Data("seen", y))
    return model


def planted(options):
    """Count how often one short chain's most probable count is the planted one."""
    makers = {
        "logit": lambda rng, count: planted_tastes(rng, count, "gumbel"),
        "probit": lambda rng, count: planted_tastes(rng, count, "normal"),
        "trajectories": planted_trajectories,
    }
    print_header("Likelihood", "Right count", "Planted and found, where wrong", "Median CPU s")
    for name in options.kinds or makers:
        wrong, costs = [], []
        for seed in range(options.replicates):
            count = 1 + seed % 4
            model = makers[name](np.random.default_rng(seed), count)
            idata, seconds = sample(model, 150, tune=100, chains=1)
            found = np.bincount((idata.posterior["b_weights"].values[0] > 0).sum(axis=1)).argmax()
            if found != count:
                wrong.append(f"{count} and {found}")
            costs.append(seconds)
        right = f"{options.replicates - len(wrong)} of {options.replicates}"
        print_row(name, right, "; ".join(wrong), f"{np.median(costs):.1f}")


def growth(options):
    """Measure one draw of three planted segments, and the memory that a chain works in."""
    print_header("People", "CPU ms a draw", "Peak MB")
    for people in (1_000, 10_000):
        model = planted_tastes(np.random.default_rng(0), 3, "gumbel", people)
        point = model.initial_point()
        step = ps.RandomEffectsStep(model=model, initial_point=point, rng=0)
        tracemalloc.start()
        point, _ = step.step(point)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        step.stop_tuning()
        start = time.process_time()
        for _ in range(5):
            point, _ = step.step(point)
        print_row(f"{people:,}", round(200 * (time.process_time() - start)), round(peak / 1e6))


def main():
    parts = {part.__name__: part for part in (camera, segments, planted, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--kinds", nargs="*", help="logit, probit or trajectories; all by default")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
