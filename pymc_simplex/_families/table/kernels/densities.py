"""The densities of a table's rows at many draws, for the likelihood and the summaries."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, store
from pymc_simplex._compile.linalg import Array, Indices, cholesky, copy, fill, invert_lower
from pymc_simplex._families.gaussian.kernels.rows import Distances, Rows, fill_distances
from pymc_simplex._families.table.kernels.categories import add_log_answers
from pymc_simplex._families.table.kernels.measurements import (
    Tails,
    log_add_lanes,
    log_regular,
    prepare_rows,
)
from pymc_simplex._families.table.kernels.warping import Scales

# Stands in for the log of zero, and unlike minus infinity can be subtracted from itself.
_LOG_ZERO = -1e300


class Parameters(NamedTuple):
    """Each has a leading axis of draws. Means and covariances are in units of the ranges."""

    means: Array
    covariances: Array
    warps: Array
    dofs: Array
    strays: Array
    probabilities: Array
    count_means: Array  # These two have columns only in trees that release 0.2 stored.
    dispersions: Array


@kernel
def fill_log_terms(
    rows: Rows,
    distances: Distances,
    scales: Scales,
    tails: Tails,
    answers: np.ndarray,
    counts: Array,
    log_units: Array,
    parameters: Parameters,
    weights: Array,
    draws: Indices,
    components: Indices,
    out: Array,
    log_stray: Array,
) -> None:
    """Fill `out[i, j]` for `components[i, j]` in `draws[i]`, and `log_stray[i]` for them all."""
    size, n_answers = len(scales.warps), parameters.probabilities.shape[2]
    whitener, log_probabilities = np.empty((size, size)), np.empty(n_answers + 1)
    log_probabilities[n_answers] = 0.0  # of a gap
    for i, draw in enumerate(draws):
        copy(parameters.warps[draw], scales.warps)
        tails.dof[0], tails.stray[0] = parameters.dofs[draw], parameters.strays[draw]
        prepare_rows(rows, scales, tails)
        fill(log_stray[i], _LOG_ZERO)
        for line, k in enumerate(components[i]):
            terms = out[i, line]
            if k < 0:
                fill(terms, -math.inf)
                continue
            log_weight = math.log(weights[draw, k])
            for row in range(len(terms)):
                terms[row] = log_units[row] + log_weight
            for a in range(n_answers):
                log_probabilities[a] = math.log(parameters.probabilities[draw, k, a])
            add_log_answers(answers, log_probabilities, terms)
            for j in range(len(counts)):
                mean, dispersion = (
                    parameters.count_means[draw, k, j],
                    parameters.dispersions[draw, j],
                )
                _add_log_negative_binomial(counts[j], mean, dispersion, terms)
            if size:
                cholesky(parameters.covariances[draw, k], whitener)
                invert_lower(whitener)
                fill_distances(rows, parameters.means[draw, k], whitener, distances)
                for at in range(0, rows.size, WIDTH):
                    term = load(terms, at)
                    store(log_stray, (i, at), log_add_lanes(load(log_stray, (i, at)), term))
                    store(terms, at, term + log_regular(rows, tails, distances, at))
        log_share = math.log(tails.stray[0])
        for row in range(rows.size):
            log_stray[i, row] += log_share + tails.log_background[row]


@nonallocating
def _add_log_negative_binomial(counts: Array, mean: float, r: float, out: Array) -> None:
    """Add log P(y), with P(y) = Gamma(y + r) / (Gamma(r) y!) * odds^y / (1 + odds)^(y + r)."""
    constant = -r * math.log1p(mean / r) - math.lgamma(r)
    per_unit = -math.log1p(r / max(mean, 1e-300))
    for row in range(len(counts)):
        y = counts[row]
        if y >= 0:
            out[row] += constant + y * per_unit + math.lgamma(y + r) - math.lgamma(y + 1)
        elif y < 0:
            out[row] = -math.inf
