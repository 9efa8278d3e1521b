"""ESS a second for the priors of the mixture comparison: SparseMixture against pm.Mixture.

    python benchmarks/mixture_comparison.py [--rows 500 10000] [--sampler nutpie]

Both get the same data, priors, sampler and seeds. The seconds are those of tuning and drawing,
without compiling. The ESS is that of the heaviest weight, which does not depend on the labels.
"""

import argparse
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from timing import print_header, print_row

import pymc_simplex as ps

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from compare_priors import PRIORS, build_model, simulate


def measure(model, options):
    """Return the ESS, the seconds, and the number of gradients with those of tuning."""
    idata = pm.sample(
        options.draws, tune=options.tune, chains=options.chains, cores=1, model=model,
        nuts_sampler=options.sampler, random_seed=0, discard_tuned_samples=False, quiet=True,
        compute_convergence_checks=False,
    )  # fmt: skip
    gradients = sum(idata[group]["n_steps"].sum() for group in idata if "sample_stats" in group)
    ess = az.ess(idata.posterior["w"].values.max(-1))
    return np.array([ess, idata.posterior.attrs["sampling_time"], gradients])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 10_000])
    parser.add_argument("--sampler", choices=["nutpie", "pymc"], default="nutpie")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--tune", type=int, default=400)
    parser.add_argument("--chains", type=int, default=4)
    options = parser.parse_args()

    print_header(
        "N", "Prior", "ESS", "ESS, pm.Mixture", "Seconds", "Seconds, pm.Mixture",
        "ESS a second, ratio", "Gradients a second, ratio",
    )  # fmt: skip
    for rows in options.rows:
        data, results = simulate(1.25, rows), []

        def report(name, ours, stock, rows=rows):
            ess, _, gradients = (ours / ours[1]) / (stock / stock[1])
            print_row(
                rows, name, f"{ours[0]:.0f}", f"{stock[0]:.0f}", f"{ours[1]:.2f}",
                f"{stock[1]:.2f}", f"{ess:.1f}x", f"{gradients:.1f}x",
            )  # fmt: skip

        for name, weights in PRIORS.items():
            ours, stock = (
                build_model(data, weights, mixture=m) for m in (ps.SparseMixture, pm.Mixture)
            )
            for rv in stock.free_RVs:  # SparseMixture suits the weights' coordinates to its rows.
                stock.rvs_to_transforms[rv] = ours.rvs_to_transforms[ours[rv.name]]
            results.append([measure(model, options) for model in (ours, stock)])
            report(name, *results[-1])
        report("all", *np.sum(results, axis=0))


if __name__ == "__main__":
    main()
