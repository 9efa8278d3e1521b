"""Draws of what each cluster is like, in each column.

Gaussian components are described by their parameters. Any other cluster is described by its rows,
under the Bayesian bootstrap. For a fitted column, each replicate draws the rows' clusters. Any
other column has had no say in those, so it first gets one, through the two-step estimator.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.basis import flexible_basis
from pymc_simplex._summaries.bootstrap import Bootstrap, Replicates, effective_weights, random_draws
from pymc_simplex._summaries.columns import DataColumn
from pymc_simplex._summaries.effects_fit import DrawnRows
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.intervals import describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import variances_of
from pymc_simplex._summaries.tiles import evenly_spread
from pymc_simplex._summaries.two_step import ClusterLogit

_LARGEST_SQUARED = 1e150
_COVARIANCE_DRAWS = 100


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
    rows, assigned = fit.rows, map(bootstrap.assign, bootstrap)
    if isinstance(rows, DrawnRows):  # A group has its own cells in each draw.
        features, centres = [x.feature for x in columns], list(map(_centre, columns))
        pairs = zip(chain.from_iterable(assigned), (rows.vectors[t] for t in draws), strict=True)
        sums = [masses[None] @ _powers(x[:, features] - centres) for masses, x in pairs]
    else:
        design = np.hstack([np.empty((len(rows), 0)), *(_terms(x, len(rows)) for x in columns)])
        sums = [np.tensordot(masses, design, 1) for masses in assigned]
    return _profiles(columns, np.concatenate(sums), bootstrap.rng)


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


def row_covariances(
    fit: Fit, labelling: Labelling, columns: list[DataColumn], survey_weight: np.ndarray | None
) -> np.ndarray:
    """Give each cluster's covariance matrix. Each pair of columns uses the rows that have both."""
    rows = fit.rows
    cells = np.reshape([column.for_rows(rows) for column in columns], (-1, len(rows.table))).T
    if not isinstance(rows, DrawnRows):
        shares = mean_shares(fit, labelling, survey_weight)[:, rows.units]
        return _covariances(columns, cells, shares)
    some = evenly_spread(len(labelling.draws), _COVARIANCE_DRAWS)
    draws, weights = labelling.draws[some], effective_weights(rows, survey_weight)
    probabilities, _ = fit.mixture.probabilities(rows, draws, labelling.clusters[some])
    features = {j: x.feature for j, x in enumerate(columns) if x.feature is not None}
    by_draw = []
    for draw, shares in zip(draws, probabilities[:, : labelling.count] * weights, strict=True):
        cells[:, list(features)] = rows.vectors[draw][:, list(features.values())]
        by_draw.append(_covariances(columns, cells, shares + 1e-300))
    return np.mean(by_draw, axis=0)


def _covariances(columns: list[DataColumn], cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
    known = (~np.isnan(cells)).astype(float)
    cells = _clipped(np.nan_to_num(cells - [_centre(column) for column in columns]))

    def covariance(weights: np.ndarray) -> np.ndarray:
        totals, weighted = (weights * known.T) @ known, weights * cells.T
        means = weighted @ known / totals
        return weighted @ cells / totals - means * means.T

    with np.errstate(invalid="ignore"):
        return np.array([covariance(weights) for weights in shares])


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
    return column.unit_sums(_powers(cells[:, None] - _centre(column)), size)


def _powers(offsets: np.ndarray) -> np.ndarray:
    """Turn each column into three: ones, itself and its square."""
    offsets = _clipped(offsets)
    powers = np.stack([np.ones(offsets.shape), offsets, offsets * offsets], axis=-1)
    return powers.reshape(len(offsets), 3 * offsets.shape[1])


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
