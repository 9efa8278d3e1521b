"""An estimate, on the high side, of the squared error of `remainder_series.py`.

The series fails where three or more conditions bind and are close to linearly dependent. Let M be
Q with each variable weighted by how much its condition binds. Two things show that dependence:

- the eigenvalues m of M, as the sum of (m^3 - m^4)^2, which weighs the negative ones most;
- each triple whose correlations have a small determinant, as the sum of M_ik^2 M_jk^2 (1 - det)^16.

Both are divided by the number of variables, whose errors partly cancel. The two weights were set
to cover the errors of 25,000 simulated rows. They only decide when to sample, and
`benchmarks/probit_accuracy.py` checks the outcome on other rows.
"""

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, load, repeat, sqrt, store
from pymc_simplex._perturbed.probit.kernels.lane_matrices import add, multiply_transposed
from pymc_simplex._perturbed.probit.kernels.site_errors import SiteErrors, Slopes

_OF_EIGENVALUES, _OF_TRIPLES = 5e-4, 2e-2


@inline
def _eigenvalues(weighted: np.ndarray, size: int, matrices: np.ndarray) -> tuple[Lanes, np.ndarray]:
    """Return the trace of N^2, for N = M^3 - M^4, and its derivative 2 N (3 M^2 - 4 M^3)."""
    square, cube, gap = matrices[0], matrices[1], matrices[2]
    multiply_transposed(weighted, weighted, size, square)
    multiply_transposed(square, weighted, size, cube)
    multiply_transposed(square, square, size, gap)
    trace, rate, derivative = repeat(0.0), square, cube
    for i in range(size):
        for j in range(size):
            entry = load(cube, (i, j, 0)) - load(gap, (i, j, 0))
            trace += entry * entry
            store(gap, (i, j, 0), entry)
            store(rate, (i, j, 0), 6.0 * load(square, (i, j, 0)) - 8.0 * load(cube, (i, j, 0)))
    multiply_transposed(gap, rate, size, derivative)
    return trace, derivative


@inline
def _triples(
    correlation: np.ndarray, weighted: np.ndarray, size: int, i: int, j: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the triples' terms that skip the edge ij, and all terms' slopes in its M and Q."""
    q, m = load(correlation, (i, j, 0)), load(weighted, (i, j, 0))
    terms = of_m = of_q = repeat(0.0)
    for k in range(size):
        if k != i and k != j:
            q_i, q_j = load(correlation, (i, k, 0)), load(correlation, (j, k, 0))
            m_i, m_j = load(weighted, (i, k, 0)), load(weighted, (j, k, 0))
            skipping, beside = m_i * m_i * m_j * m_j, m_i * m_i + m_j * m_j
            dependence = q * q + q_i * q_i + q_j * q_j - 2.0 * q * q_i * q_j
            cubed = dependence * dependence * dependence
            to_the_15th = cubed * (cubed * cubed) * (cubed * cubed)
            terms += skipping * to_the_15th * dependence
            of_m += beside * to_the_15th * dependence
            of_q += (skipping + m * m * beside) * to_the_15th * (q - q_i * q_j)
    return terms, 2.0 * m * of_m, 32.0 * of_q


@nonallocating
def squared_error(errors: SiteErrors, size: int, slopes: Slopes, matrices: np.ndarray) -> Lanes:
    """Return the estimate and write its derivatives. `matrices` is scratch for five."""
    correlation, weights, weighted = errors.correlation, matrices[0, 0], matrices[1]
    for i in range(size):
        odds_against = exp(2.0 * load(errors.score, (i, 0)) - 2.0)
        store(weights, (i, 0), 1.0 / sqrt(sqrt(1.0 + odds_against)))
        store(slopes.shift, (i, 0), repeat(0.0))
        for j in range(i + 1):
            entry = load(weights, (i, 0)) * load(correlation, (i, j, 0)) * load(weights, (j, 0))
            store(weighted, (i, j, 0), entry)
            store(weighted, (j, i, 0), entry)
    trace, of_weighted = _eigenvalues(weighted, size, matrices[2:])
    of_trace, of_terms = _OF_EIGENVALUES / size, _OF_TRIPLES / size
    estimate = of_trace * trace
    for i in range(size):
        for j in range(i):
            terms, of_m, of_q = _triples(correlation, weighted, size, i, j)
            estimate += of_terms * terms
            of_m = of_terms * of_m + 2 * of_trace * load(of_weighted, (i, j, 0))
            of_q = of_terms * of_q + of_m * load(weights, (i, 0)) * load(weights, (j, 0))
            store(slopes.correlation, (i, j, 0), 0.5 * of_q)
            store(slopes.correlation, (j, i, 0), 0.5 * of_q)
            of_log_weight = of_m * load(weighted, (i, j, 0))
            add(slopes.shift, (i, 0), of_log_weight)
            add(slopes.shift, (j, 0), of_log_weight)
    for i in range(size):
        squared = load(weights, (i, 0)) * load(weights, (i, 0))
        log_weight_per_shift = (
            0.5 * (squared * squared - 1.0) / sqrt(load(errors.cavity_share, (i, 0)))
        )
        store(slopes.shift, (i, 0), load(slopes.shift, (i, 0)) * log_weight_per_shift)
        store(slopes.correlation, (i, i, 0), repeat(0.0))
    return estimate
