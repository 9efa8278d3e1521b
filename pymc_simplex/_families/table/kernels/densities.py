"""The densities of a table's rows at many draws, for the likelihood and the summaries."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.lanes import WIDTH, load, store
from pymc_simplex._compile.linalg import Array, Indices, cholesky, copy, fill, invert_lower
from pymc_simplex._families.gaussian.kernels.rows import Distances, Rows, fill_distances
from pymc_simplex._families.table.kernels.bending import Scales
from pymc_simplex._families.table.kernels.categories import Categories
from pymc_simplex._families.table.kernels.counts import Counts, log_coefficient
from pymc_simplex._families.table.kernels.measurements import (
    Tails,
    log_add_lanes,
    log_regular,
    prepare_rows,
)
from pymc_simplex._sampler.engine.family import plain_int

# Stands in for the log of zero, and unlike minus infinity can be subtracted from itself.
_LOG_ZERO = -1e300
_TABULATED_COUNTS = 256


class Parameters(NamedTuple):
    """Each has a leading axis of draws. Means and covariances are in units of the ranges."""

    means: Array
    covariances: Array
    bends: Array
    dofs: Array
    strays: Array
    probabilities: Array
    count_means: Array
    dispersions: Array


@kernel
def fill_log_terms(
    rows: Rows,
    distances: Distances,
    scales: Scales,
    tails: Tails,
    categories: Categories,
    counts: Counts,
    log_units: Array,
    parameters: Parameters,
    weights: Array,
    draws: Indices,
    components: Indices,
    out: Array,
    log_stray: Array,
) -> None:
    """Fill `out[i, j]` for `components[i, j]` in `draws[i]`, and `log_stray[i]` for them all."""
    size, common = len(scales.bends), np.empty(len(log_units))
    whitener, coefficients = np.empty((size, size)), np.empty(_TABULATED_COUNTS)
    for i, draw in enumerate(draws):
        copy(parameters.bends[draw], scales.bends)
        copy(parameters.dispersions[draw], counts.dispersions)
        tails.dof[0], tails.stray[0] = parameters.dofs[draw], parameters.strays[draw]
        prepare_rows(rows, scales, tails)
        copy(log_units, common)
        for j, r in enumerate(counts.dispersions):
            fill(coefficients, math.nan)
            for row, y in enumerate(counts.values[j]):
                if not 0 <= y < _TABULATED_COUNTS:
                    common[row] += log_coefficient(y, r) if y > 0 else -math.inf
                    continue
                if math.isnan(coefficients[int(y)]):
                    coefficients[int(y)] = log_coefficient(y, r)
                common[row] += coefficients[int(y)]

        fill(log_stray[i], _LOG_ZERO)
        for line, k in enumerate(components[i]):
            terms = out[i, line]
            if k < 0:
                fill(terms, -math.inf)
                continue
            log_weight = math.log(weights[draw, k])
            for row in range(len(terms)):
                terms[row] = common[row] + log_weight
            for a, probability in enumerate(parameters.probabilities[draw, k]):
                categories.log_probabilities[0, a] = math.log(probability)
            copy(parameters.count_means[draw, k], counts.means[0])
            categories.add_log_densities(plain_int(0), terms)
            counts.add_log_densities(plain_int(0), terms)
            if size:
                cholesky(parameters.covariances[draw, k], whitener)
                invert_lower(whitener)
                fill_distances(rows, parameters.means[draw, k], whitener, distances)
                for at in range(0, rows.size, WIDTH):
                    store(
                        log_stray, (i, at), log_add_lanes(load(log_stray, (i, at)), load(terms, at))
                    )
                    regular = log_regular(tails, at, distances.squares, distances.log_peaks)
                    store(terms, at, load(terms, at) + regular)
        log_share = math.log(tails.stray[0])
        for row in range(rows.size):
            log_stray[i, row] += log_share + tails.log_background[row]
