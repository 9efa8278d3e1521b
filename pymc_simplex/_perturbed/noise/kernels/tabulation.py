"""Making the tables that `table.py` reads. Each row of an array belongs to one noise."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._perturbed.noise.kernels.table import ORDER

PIECE_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(ORDER)
#: Turns a piece's samples into coefficients, from the highest power down.
TO_POWERS = np.ascontiguousarray(np.linalg.inv(np.vander(PIECE_NODES)))


@kernel
def sample_points(
    breakpoints: np.ndarray, width: np.ndarray, knots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss nodes of each piece between sorted breakpoints, with their weights."""
    noises, count = breakpoints.shape
    pieces = knots.shape[1] - 1
    points = np.empty((noises, (count + 1) * pieces * ORDER))
    weights = np.empty_like(points)
    for i in range(pieces * ORDER):
        piece, node = divmod(i, ORDER)
        half = (knots[0, piece + 1] - knots[0, piece]) / 2
        odds = math.exp(knots[0, piece] + half * (1 + PIECE_NODES[node]))
        for noise in range(noises):
            for segment in range(count + 1):
                if segment == 0:
                    slope = width[noise] / odds
                    point = breakpoints[noise, 0] - slope
                elif segment == count:
                    slope = width[noise] * odds
                    point = breakpoints[noise, -1] + slope
                else:
                    below, above = breakpoints[noise, segment - 1], breakpoints[noise, segment]
                    rest = (above - below) / (1 + odds)
                    slope = rest * odds / (1 + odds)
                    point = below + rest * odds if odds < 1 else above - rest
                points[noise, segment * pieces * ORDER + i] = point
                weights[noise, segment * pieces * ORDER + i] = slope * half * _WEIGHTS[node]
    return points, weights


@subroutine
def fit(samples: np.ndarray, coefficients: np.ndarray) -> float:
    """Interpolate, and return the size of the last Chebyshev term: a measure of the error."""
    for power in range(ORDER):
        coefficients[power] = 0.0
        for node in range(ORDER):
            coefficients[power] += TO_POWERS[power, node] * samples[node]
    return abs(coefficients[0]) / 2 ** (ORDER - 2)


@kernel
def fit_pieces(
    points: np.ndarray,
    weights: np.ndarray,
    log_cdf: np.ndarray,
    log_pdf: np.ndarray,
    median: np.ndarray,
    width: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the table, each noise's error, and what the gradient in its parameters needs.

    That is, points at which the log CDF is safe to differentiate, and there -F / f, which turns its
    change into the distance that the noise has moved. At any other point the factor is zero.
    """
    noises, size = points.shape
    if log_cdf.shape != points.shape or log_pdf.shape != points.shape:
        raise ValueError("the noise's CDF and density must have the shape of its parameters")
    table, errors = np.empty((points.size // ORDER, 2 * ORDER)), np.zeros(noises)
    safe_points, leverage = np.empty(points.shape), np.empty(points.shape)
    cdf, hazard = np.empty(ORDER), np.empty(ORDER)
    for noise in range(noises):
        mass = 0.0
        for start in range(0, size, ORDER):
            share, has_cdf, has_pdf, is_safe = 0.0, True, True, True
            for node in range(ORDER):
                at = noise, start + node
                # Formulas overflow far to the right, and lose all their digits far to the left.
                is_one = points[at] > median[noise] and not log_cdf[at] > -1
                cdf[node] = 0.0 if is_one else log_cdf[at]
                hazard[node] = log_pdf[at] - cdf[node]
                share += weights[at] * math.exp(log_pdf[at])
                has_cdf &= cdf[node] > -1e12
                has_pdf &= abs(hazard[node]) < 1e12
                is_safe &= not is_one and cdf[node] > -600 and hazard[node] > -600
                is_safe &= weights[at] > 1e-14 * abs(points[at]) + 1e-30 * width[noise]
            row = table[(noise * size + start) // ORDER]
            cdf_error, hazard_error = fit(cdf, row[:ORDER]), fit(hazard, row[ORDER:])
            has_cdf &= cdf_error < 1 or cdf[ORDER - 1] > -30
            has_pdf &= has_cdf and hazard_error < 1
            for power in range(ORDER):
                nothing = -np.inf if power == ORDER - 1 else 0.0
                row[power] = row[power] if has_cdf else nothing
                row[ORDER + power] = row[ORDER + power] if has_pdf else nothing
            is_safe &= has_pdf
            for node in range(ORDER):
                at = noise, start + node
                safe_points[at] = points[at] if is_safe else median[noise]
                leverage[at] = -math.exp(-hazard[node]) if is_safe else 0.0
            if has_pdf:
                mass += share
                errors[noise] += share * (cdf_error + hazard_error)
        errors[noise] += abs(mass - 1)
    return table, errors, safe_points, leverage
