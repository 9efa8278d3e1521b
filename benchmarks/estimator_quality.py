"""How well the estimator and scikit-learn's mixtures recover known clusters, on default settings.

python benchmarks/estimator_quality.py [familiar] [further] [simulated] [--thyroid thyroid.csv]
"""

import argparse
import warnings

import labelled_data
import numpy as np
from scipy.stats import ortho_group
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.preprocessing import scale
from timing import print_header, print_row

import pymc_simplex as ps

CAP, PEER_SEEDS = 15, range(5)


def variational(X, seed):
    mixture = BayesianGaussianMixture(n_components=CAP, max_iter=1000, random_state=seed)
    return mixture.fit_predict(X)


def by_bic(X, seed):
    fits = (GaussianMixture(count, random_state=seed).fit(X) for count in range(1, CAP + 1))
    return min(fits, key=lambda mixture: mixture.bic(X)).predict(X)


# The peers start from k-means, which depends on units, so they are given standardised data.
PEERS = {"`BayesianGaussianMixture`": variational, "`GaussianMixture` by BIC": by_bic}


def fit_ours(X):
    return ps.SparseGaussianMixture(progressbar=False, random_state=0).fit(X)


def compare_on(data_sets):
    print_header("Data (rows x features, classes)", "`SparseGaussianMixture`", *PEERS)
    scores = []
    for name, X, classes in data_sets:
        try:
            ours = fit_ours(X)
            score, note = adjusted_rand_score(classes, ours.labels_), f"{ours.n_clusters_}"
            note += "" if ours.converged_ else ", not converged"
        except ValueError as error:
            score, note = 0.0, f"refused: {error}"
        row = [(score, note)]
        for peer in PEERS.values():
            runs = [peer(scale(X), seed) for seed in PEER_SEEDS]
            counts = sorted({len(set(labels)) for labels in runs})
            note = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]}-{counts[-1]}"
            row.append((np.mean([adjusted_rand_score(classes, labels) for labels in runs]), note))
        scores.append([score for score, _ in row])
        title = f"{name} ({len(X)} x {X.shape[1]}, {len(set(classes))})"
        print_row(title, *(f"{score:.3f} ({note})" for score, note in row))
    print_row("mean", *(f"{mean:.3f}" for mean in np.mean(scores, axis=0)))


def simulate(count, rng):
    """Draw clusters of unequal size and shape, 3 to 5 typical deviations from a neighbour."""
    features, gap = rng.choice([2, 3, 5]), rng.uniform(3, 5)
    centres = np.zeros((1, features))
    while len(centres) < count:
        direction = rng.normal(size=features)
        centre = rng.choice(centres) + gap * direction / np.linalg.norm(direction)
        if np.linalg.norm(centres - centre, axis=1).min() > 0.999 * gap:
            centres = np.vstack([centres, centre])
    clusters = []
    for centre in centres:
        size = int(np.exp(rng.uniform(np.log(30), np.log(300))))
        axes = rng.uniform(0.6, 1.4, (features, 1)) * ortho_group.rvs(features, random_state=rng)
        clusters.append(centre + rng.normal(size=(size, features)) @ axes)
    return np.vstack(clusters)


def compare_counts(repeats):
    print_header(f"True count: wrong, of {repeats}", "`SparseGaussianMixture`", *PEERS)
    wrong = np.zeros((8, 1 + len(PEERS)), int)
    for count, tally in enumerate(wrong, start=1):
        for repeat in range(repeats):
            X = simulate(count, np.random.default_rng([count, repeat]))
            theirs = [len(set(peer(scale(X), 0))) for peer in PEERS.values()]
            tally += np.not_equal([fit_ours(X).n_clusters_, *theirs], count)
        print_row(count, *tally)
    print_row("all", *(f"{rate:.1%}" for rate in wrong.mean(axis=0) / repeats))


def main():
    parts = ["familiar", "further", "simulated"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--thyroid", help="the thyroid data of R's mclust, as CSV")
    parser.add_argument("--repeats", type=int, default=5, help="simulations of each count")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # The tables say which fits did not converge.
    for part in args.parts or parts:
        if part == "simulated":
            compare_counts(args.repeats)
        elif part == "further":
            compare_on(labelled_data.further())
        else:
            compare_on(labelled_data.familiar(args.thyroid))
        print()


if __name__ == "__main__":
    main()
