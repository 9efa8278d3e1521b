"""Outcomes, covariates and survey weights, beside StepMix's BCH and two-step estimators.

    python benchmarks/outcomes.py bakk|shapes|weights|speed [--replicates N]

`bakk` runs the two designs of Bakk and Kuha (2018), `shapes` outcomes that are not normal,
`weights` samples that favour some classes or answers, and `speed` times an answer with intervals.
"""

import argparse
import itertools
import time
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from stepmix import StepMix, datasets

import pymc_simplex as ps

PROB = 0.95
DESIGNS = {"response": datasets.data_bakk_response, "covariate": datasets.data_bakk_covariate}
TRUTH = {"response": np.array([-1, 1, 0]), "covariate": np.array([-1, 1])}
PEERS = {"StepMix two-step": {"n_steps": 2}, "StepMix BCH": {"n_steps": 3, "correction": "BCH"}}


def cluster(answers, n_clusters=3, **weights):
    clustering = ps.BayesianClustering(n_clusters=n_clusters, progressbar=False, random_state=0)
    return clustering.fit(answers.astype(bool), **weights)


def matched(probabilities, classes):
    """Give the cluster that stands for each true class."""
    return linear_sum_assignment(np.eye(3)[classes].T @ probabilities, maximize=True)[1]


def records(table, truth, **labels):
    """Compare the mean, lower and upper columns of `table` with the truth."""
    mean, lower, upper = (np.asarray(table[name]) for name in ("mean", "lower", "upper"))
    return pd.DataFrame(
        labels
        | {
            "quantity": np.arange(len(truth)),
            "error": mean - truth,
            "covers": np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper)),
            "width": upper - lower,
        }
    )


def report(results, keys):
    """Print the root mean square, over the quantities, of their biases and of their errors."""

    def summary(rows):
        biases = rows.groupby("quantity")["error"].mean()
        return pd.Series(
            {
                "tables": len(rows) // len(biases),
                "bias": np.sqrt((biases**2).mean()),
                "rmse": np.sqrt((rows["error"] ** 2).mean()),
                "coverage": rows["covers"].mean(),
                "width": rows["width"].mean(),
            }
        )

    print(pd.concat(results).groupby(keys, sort=False).apply(summary).round(3).to_string())


def our_effects(design, clustering, y, classes):
    order = matched(ps.membership(clustering.idata_).values, classes)
    if design == "response":
        draws = ps.cluster_outcomes(clustering.idata_, y).posterior["mean"].isel(cluster=order)
    else:
        result = ps.cluster_regression(clustering.idata_, y, order[0])
        draws = result.posterior["slope"].isel(cluster=order[1:])
    return ps.summary_table(draws, PROB)


def stepmix(design, **settings):
    # The two-step estimator takes a Newton step in each round of EM, while BCH has one round.
    steps = 1 if settings["n_steps"] == 2 else 20
    newton = {"method": "newton-raphson", "intercept": True, "max_iter": steps, "lr": 1}
    structural = (
        {"structural": "gaussian_unit"}
        if design == "response"
        else {"structural": "covariate", "structural_params": newton}
    )
    quiet = {"verbose": 0, "progress_bar": 0, "random_state": 0}
    return StepMix(3, measurement="binary", **structural, **quiet, **settings)


def peer_effects(design, settings, answers, y, classes):
    model = stepmix(design, **settings).fit(answers, y)
    order = matched(model.predict_proba_class(answers), classes)
    parameters = model.get_parameters()["structural"]
    if design == "response":
        mean = parameters["means"][order, 0]
    else:
        mean = parameters["beta"][order[1:], 1] - parameters["beta"][order[0], 1]
    return {"mean": mean, "lower": np.nan, "upper": np.nan}


def bakk(replicates):
    """A learned count other than three has no effects to compare, and so lowers `tables`."""
    results = []
    for design, rows, separation, seed in itertools.product(
        DESIGNS, (500, 2000), (0.7, 0.8, 0.9), range(replicates)
    ):
        answers, y, classes = DESIGNS[design](rows, separation, random_state=seed)
        tables = {name: peer_effects(design, x, answers, y, classes) for name, x in PEERS.items()}
        for name, n_clusters in {"known count": 3, "learned count": None}.items():
            if (clustering := cluster(answers, n_clusters)).n_clusters_ == 3:
                tables[name] = our_effects(design, clustering, y, classes)
        cell = {"design": design, "rows": rows, "separation": separation}
        results += [records(x, TRUTH[design], **cell, method=name) for name, x in tables.items()]
    report(results, ["design", "rows", "separation", "method"])


def shapes(replicates):
    results, means = [], np.array([1.0, 3.0, 2.0])
    for seed in range(replicates):
        answers, _, classes = datasets.data_bakk_response(2000, 0.8, random_state=seed)
        rng, mean = np.random.default_rng(seed), means[classes]
        outcomes = {
            "skewed": mean * rng.lognormal(-0.5, 1, 2000),
            "unequal spreads": rng.normal(mean, np.array([0.5, 1, 4])[classes]),
            "mostly zero": 3 * rng.exponential(mean) * (rng.random(2000) < 1 / 3),
            "two modes": rng.normal(mean + 3 * rng.choice([-1, 1], 2000) * (classes == 2)),
            "yes or no": 4.0 * (rng.random(2000) < mean / 4),
            "gaps": np.where(rng.random(2000) < mean / 5, np.nan, rng.normal(mean)),
        }
        idata = cluster(answers).idata_
        order = matched(ps.membership(idata).values, classes)
        draws = ps.cluster_outcomes(idata, outcomes).posterior["mean"].isel(cluster=order)
        results += [
            records(ps.summary_table(draws.sel(outcome=name), PROB), means, outcome=name)
            for name in outcomes
        ]
    report(results, ["outcome"])


def survey(scheme, seed, rows=2000):
    """Sample rows of a large population, with chances inverse to their weights."""
    answers, y, classes = datasets.data_bakk_response(50 * rows, 0.8, random_state=seed)
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 1 if scheme == "noise" else 0.3, len(y))
    if "class" in scheme:
        weights *= np.array([1, 2, 4])[classes]
    if "answers" in scheme:
        weights *= (1 + 2 * answers[:, 0]) / (1 + answers[:, 3])
    chosen = rng.choice(len(y), rows, p=1 / weights / (1 / weights).sum())
    return answers[chosen], y[chosen], classes[chosen], weights[chosen]


def weights(replicates):
    results, counts = [], []
    profiles = datasets.bakk_measurements(3, 6, 0.8).T.ravel()
    schemes = ["noise", "class", "answers", "class and answers"]
    for scheme, seed in itertools.product(schemes, range(replicates)):
        answers, y, classes, weight = survey(scheme, seed)
        clustering = cluster(answers, None, sample_weight=weight)
        counts.append({"weights": scheme, "count": clustering.n_clusters_})
        if clustering.n_clusters_ != 3:
            continue
        order = matched(ps.membership(clustering.idata_).values, classes)
        table = ps.cluster_table(clustering.idata_, extra=y, prob=PROB).isel(cluster=order)
        for name, part, truth in [
            ("shares", table["weight"], np.full(3, 1 / 3)),
            ("profiles", table["probability"][:, table["value"] == "True"], profiles),
            ("outcome", table["location"], TRUTH["response"]),
        ]:
            stats = pd.DataFrame(part.values.reshape(-1, 3), columns=table["stat"].values)
            results.append(records(stats, truth, weights=scheme, result=name))
    print(pd.DataFrame(counts).value_counts(sort=False).to_string())
    report(results, ["weights", "result"])


def speed(replicates):
    """StepMix's bootstrap gets 200 repetitions, as many as our fewest draws."""
    for design, generate in DESIGNS.items():
        answers, y, classes = generate(2000, 0.8, random_state=0)
        our_effects(design, cluster(answers), y, classes)  # loads the kernels
        start = time.process_time()
        clustering = cluster(answers)
        fitted = time.process_time()
        our_effects(design, clustering, y, classes)
        print(f"{design}: fit {fitted - start:.2f} s, effects {time.process_time() - fitted:.2f} s")
        for name, settings in PEERS.items():
            start = time.process_time()
            model = stepmix(design, **settings).fit(answers, y)
            model.bootstrap(answers, y, n_repetitions=200, progress_bar=False)
            print(f"  {name} and its bootstrap: {time.process_time() - start:.1f} s", flush=True)


def main():
    parts = {part.__name__: part for part in (bakk, shapes, weights, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--replicates", type=int, default=100, help="tables for each design")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # Hard tables warn in both packages, and count all the same.
    parts[options.part](options.replicates)


if __name__ == "__main__":
    main()
