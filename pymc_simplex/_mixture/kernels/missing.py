"""Rows with missing features, which are marginalised by grouping rows that miss the same ones."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.linalg import Array
from pymc_simplex._mixture.kernels.gaussian_mixture import Results, gaussian_mixture, new_results


@kernel
def group_by_pattern(x: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return an order of the rows, and the bounds in it of each run with NaN in the same places."""
    n_rows, n_features = x.shape
    order, gaps = np.empty(n_rows, np.intp), np.empty(n_rows, np.intp)
    for row in range(n_rows):
        order[row] = row
    # Each pass moves the rows that lack one feature to the end, and keeps their order. This runs
    # for every gradient, and finishes sooner than `np.argsort` would sort a key for each row.
    for feature in range(n_features):
        n_gaps = 0
        for position in range(n_rows):
            row = order[position]
            order[position - n_gaps] = gaps[n_gaps] = row
            n_gaps += math.isnan(x[row, feature])
        for gap in range(n_gaps):
            order[n_rows - n_gaps + gap] = gaps[gap]
    bounds, n_groups = np.empty(n_rows + 1, np.intp), 0
    for position in range(n_rows):
        row, previous = order[position], order[position - 1]
        differs = position == 0
        for feature in range(n_features):
            differs |= math.isnan(x[row, feature]) != math.isnan(x[previous, feature])
        bounds[n_groups] = position
        n_groups += differs
    bounds[n_groups] = n_rows
    return order, bounds[: n_groups + 1]


@kernel
def incomplete_gaussian_mixture(
    x: Array, w: Array, mean: Array, cov: Array, scale: Array, wanted_bits: np.ndarray
) -> Results:
    """Do as `gaussian_mixture`, with each density taken over the features that are not NaN."""
    results = new_results(x, w, mean, cov, scale, wanted_bits.item())
    rows, log_likelihood, d_x, d_w, d_mean, d_cov = results
    order, bounds = group_by_pattern(x)
    features = np.empty(x.shape[1], np.intp)
    for group in range(len(bounds) - 1):
        members, size = order[bounds[group] : bounds[group + 1]], 0
        for feature in range(x.shape[1]):
            features[size] = feature
            size += not math.isnan(x[members[0], feature])

        part_x, part_scale = np.empty((len(members), size)), np.empty(len(members))
        part_w = np.empty((min(len(w), len(members)), w.shape[1]))
        part_mean, part_cov = np.empty((len(mean), size)), np.empty((len(cov), size, size))
        for member, row in enumerate(members):
            part_scale[member] = scale[min(row, len(scale) - 1)]
            for i in range(size):
                part_x[member, i] = x[row, features[i]]
        for member in range(len(part_w)):
            for k in range(len(mean)):
                part_w[member, k] = w[min(members[member], len(w) - 1), k]
        for i in range(size):
            for k in range(len(mean)):
                part_mean[k, i] = mean[k, features[i]]
            for c in range(len(cov)):
                for j in range(size):
                    part_cov[c, i, j] = cov[c, features[i], features[j]]

        part = gaussian_mixture(part_x, part_w, part_mean, part_cov, part_scale, wanted_bits)

        part_rows, part_total, part_d_x, part_d_w, part_d_mean, part_d_cov = part
        log_likelihood[()] += part_total[()]
        for member in range(len(part_rows)):
            rows[members[member]] = part_rows[member]
        for member in range(len(part_w)):
            for k in range(len(mean)):
                d_w[min(members[member], len(w) - 1), k] += part_d_w[member, k]
        for i in range(size):
            for member in range(len(part_d_x)):
                d_x[members[member], features[i]] = part_d_x[member, i]
            for k in range(len(mean)):
                d_mean[k, features[i]] += part_d_mean[k, i]
            for c in range(len(cov)):
                for j in range(size):
                    d_cov[c, features[i], features[j]] += part_d_cov[c, i, j]
    return results
