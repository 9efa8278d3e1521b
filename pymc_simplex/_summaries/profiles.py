"""Draws of what each cluster is like, in each column.

Gaussian components are described by their parameters. Any other cluster is described by its rows,
under the Bayesian bootstrap. For a fitted column, each replicate draws the rows' clusters. Any
other column has had no say in those, so it first gets one, through the two-step estimator.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.basis import flexible_basis
from pymc_simplex._summaries.bootstrap import Bootstrap, Replicates, random_draws
from pymc_simplex._summaries.columns import DataColumn
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.intervals import describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import variances_of
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._summaries.two_step import ClusterLogit

_LARGEST_SQUARED = 1e150


class Profiles(NamedTuple):
    """Draws, which come first, of each cluster's numeric columns and categories, in their order."""

    means: np.ndarray
    spreads: np.ndarray
    probabilities: np.ndarray


def describe_parameters(
    fit: Fit, labelling: Labelling, features: list[int], prob: float
) -> list[np.ndarray] | None:
    """Give the location, spread and covariance of Gaussian components in some of the features."""
    described = []
    for components in labelling.clusters.T[: labelling.count]:  # One at a time saves memory.
        if (moments := fit.gaussian_moments(labelling.draws, components[:, None])) is None:
            return None
        means, covariances = moments
        variances = np.broadcast_to(variances_of(covariances), means.shape)[:, 0, features]
        if covariances.ndim == 3:
            matrix = np.diag(variances.mean(axis=0))
        else:
            matrix = covariances.mean(axis=(0, 1))[np.ix_(features, features)]
        described.append(
            (describe(means[:, 0, features], prob), describe(variances**0.5, prob), matrix)
        )
    return [np.array(part) for part in zip(*described, strict=True)]


def row_profiles(
    fit: Fit,
    columns: list[DataColumn],
    draws: np.ndarray,
    components: np.ndarray,
    count: int,
    survey_weight: np.ndarray | None,
) -> Profiles:
    """Describe the first `count` of each draw's `components` by their rows, in fitted columns."""
    bootstrap = Bootstrap(fit, draws, components, count, survey_weight)
    size = len(fit.rows)
    design = np.hstack([np.empty((size, 0)), *(_terms(column, size) for column in columns)])
    sums = np.concatenate([np.tensordot(bootstrap.assign(x), design, 1) for x in bootstrap])
    return _profiles(columns, sums, bootstrap.rng)


def outcome_profiles(bootstrap: Bootstrap, columns: list[DataColumn]) -> Profiles:
    """Describe the clusters in columns that were not fitted."""
    size = bootstrap.size
    models = [(_outcome_logit(bootstrap, column), _terms(column, size)) for column in columns]
    chains = bootstrap.by_chain

    def sums(batch: Replicates) -> np.ndarray:
        parts = []
        for logit, terms in models:
            coefficients = logit.estimates if batch is chains else logit.draw(batch)
            parts.append((logit.probabilities(coefficients, batch) * batch.masses[:, None]) @ terms)
        return np.concatenate(parts, axis=-1)

    # A cluster that has no row with the outcome, as where a question is skipped, has no estimate.
    totals = bootstrap.pooled(sums(chains))
    is_unseen = np.hstack(
        [
            np.tile(bootstrap.pooled(logit.rows_held(chains)).T < 1 / 2, terms.shape[1])
            for logit, terms in models
        ]
    )
    estimate = _profiles(columns, np.where(is_unseen, np.nan, totals), None)
    draws = _profiles(columns, np.concatenate([sums(x) for x in bootstrap]), bootstrap.rng)
    return _centred(draws, estimate, columns)


def mean_shares(fit: Fit, labelling: Labelling, survey_weight: np.ndarray | None) -> np.ndarray:
    """Return how much of each row, with its `effective_weights`, each cluster holds on average."""
    average = Bootstrap(fit, *random_draws(fit, labelling), labelling.count, survey_weight).average
    return average.probabilities[0] * average.masses


def row_covariances(rows: DataRows, columns: list[DataColumn], shares: np.ndarray) -> np.ndarray:
    """Give each cluster's covariance matrix. Each pair of columns uses the rows that have both."""
    cells = np.reshape([column.for_rows(rows) for column in columns], (-1, len(rows.table))).T
    known = (~np.isnan(cells)).astype(float)
    cells = _clipped(np.nan_to_num(cells - [_centre(column) for column in columns]))

    def covariance(weights: np.ndarray) -> np.ndarray:
        totals, weighted = (weights * known.T) @ known, weights * cells.T
        means = weighted @ known / totals
        return weighted @ cells / totals - means * means.T

    with np.errstate(invalid="ignore"):
        return np.array([covariance(weights) for weights in shares[:, rows.units]])


def _centre(column: DataColumn) -> float:
    cells, _ = column.known()
    return float(np.median(cells)) if len(cells) else 0.0


def _clipped(offsets: np.ndarray) -> np.ndarray:
    """Keep an extreme cell's square finite, so that it is nothing to other clusters."""
    return offsets.clip(-_LARGEST_SQUARED, _LARGEST_SQUARED)


def _terms(column: DataColumn, size: int) -> np.ndarray:
    """Give each unit's cells in each category, or their number, sum and sum of squares."""
    cells, _ = column.known()
    if column.categories is not None:
        return column.unit_sums(cells[:, None] == np.arange(len(column.categories)), size)
    return column.unit_sums(_clipped(cells - _centre(column))[:, None] ** np.arange(3), size)


def _profiles(
    columns: list[DataColumn], sums: np.ndarray, rng: np.random.Generator | None
) -> Profiles:
    """Turn sums of the columns' `_terms` into draws, or without `rng` into their expectations."""
    means, spreads, probabilities = ([sums[..., :0]] for _ in range(3))
    widths = [3 if column.categories is None else len(column.categories) for column in columns]
    for column, block in zip(columns, np.split(sums, np.cumsum(widths), axis=-1), strict=False):
        if column.categories is None:
            with np.errstate(invalid="ignore"):
                first, second = block[..., 1:2] / block[..., :1], block[..., 2:] / block[..., :1]
            means.append(_centre(column) + first)
            spreads.append(np.sqrt(np.maximum(second - first**2, 0)))
        elif column.categories:
            # One more row, spread over the categories, keeps a small cluster from seeming certain.
            prior = 1 / len(column.categories)
            counts = block + (prior if rng is None else rng.standard_gamma(prior, block.shape))
            probabilities.append(counts / counts.sum(axis=-1, keepdims=True))
    return Profiles(*(np.concatenate(x, axis=-1) for x in (means, spreads, probabilities)))


def _outcome_logit(bootstrap: Bootstrap, column: DataColumn) -> ClusterLogit:
    """Regress the clusters on an outcome, flexibly enough to assume nothing of its distribution."""
    is_known = np.bincount(column.known()[1], minlength=bootstrap.size) > 0
    return ClusterLogit(bootstrap, *flexible_basis(column, bootstrap.size), is_known)


def _centred(draws: Profiles, estimate: Profiles, columns: list[DataColumn]) -> Profiles:
    """Move the draws so that their mean is the estimate, and keep them to possible values."""
    cells = [column.cells for column in columns if column.categories is None]
    low, high = ([extreme.reduce(x) for x in cells] for extreme in (np.fmin, np.fmax))
    means = np.clip(draws.means + estimate.means - draws.means.mean(axis=0), low, high)
    spreads = draws.spreads * (estimate.spreads / (draws.spreads.mean(axis=0) + 1e-300))
    probabilities = draws.probabilities * estimate.probabilities / draws.probabilities.mean(axis=0)
    widths = [len(column.categories) for column in columns if column.categories]
    for block in np.split(probabilities, np.cumsum(widths, dtype=int), axis=-1):
        block /= block.sum(axis=-1, keepdims=True)
    return Profiles(means, spreads, probabilities)
