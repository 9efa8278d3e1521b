"""A tree of `RandomEffects`, read as a mixture whose rows are the groups' coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._effects import Effects
from pymc_simplex._summaries.fit import Fit, flat, read_group, read_posterior
from pymc_simplex._summaries.mixture import GaussianDraws
from pymc_simplex._summaries.tiles import DataRows, Tile, evenly_spread, make_tiles, row_blocks
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.numbers import read_numbers

#: Marks the posterior that `score_groups` returns.
SCORED = "scored_groups"
_SUMMED_DRAWS = 32  # of each group's vector, by which it is summed out


@dataclass(frozen=True, kw_only=True)
class DrawnRows(DataRows):
    """Groups, whose `table` holds the posterior means of their coefficients.

    Attributes
    ----------
    vectors : ndarray
        (draws, groups, coefficients), without the shift that the covariates give.
    places : ndarray
        For each draw of the fit, its place in `vectors`, or -1 if it has none.
    are_summed_out : bool
        Whether a group belongs to a segment by its rows, instead of by its vector in that draw.
    """

    vectors: np.ndarray
    places: np.ndarray
    are_summed_out: bool = False

    def have(self, draws: np.ndarray) -> np.ndarray:
        return self.places[draws] >= 0

    def summed_out(self) -> Self:
        return replace(self, are_summed_out=True)


class EffectDraws(GaussianDraws):
    """Segments, to which a group belongs by its own coefficients in the same draw."""

    treats_equal_rows_alike = False

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        if not isinstance(rows, DrawnRows):
            yield from super().tiles(rows, draws, components)
            return
        chosen = np.arange(len(rows.table))[rows.chosen]
        log_terms = self._summed_log_terms if rows.are_summed_out else self._log_terms
        for block in row_blocks(len(chosen)):
            fill = partial(log_terms, rows, chosen[block])
            yield from make_tiles(fill, block, len(chosen[block]), draws, components)

    def _log_terms(
        self,
        rows: DrawnRows,
        groups: np.ndarray,
        draws: np.ndarray,
        on: np.ndarray,
        out: np.ndarray,
    ) -> None:
        means, covariances = self.moments(draws, on)
        whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
        vectors = rows.vectors[rows.places[draws, None], groups]
        white = (vectors[:, None] - means[:, :, None]) @ whiteners.mT
        with np.errstate(divide="ignore"):
            log_peaks = np.log(self.weights[draws[:, None], on] * (on >= 0))
        log_peaks += np.log(np.linalg.diagonal(whiteners) / np.sqrt(2 * np.pi)).sum(axis=-1)
        out[..., : len(groups)] = log_peaks[..., None] - np.vecdot(white, white) / 2

    def _summed_log_terms(
        self,
        rows: DrawnRows,
        groups: np.ndarray,
        draws: np.ndarray,
        on: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Sum out the vectors by importance sampling, up to a factor for each draw and group.

        In draw s, a group's vector b_s has a density proportional to p(rows | b) p_s(b), where p_s
        is that draw's population. So for a segment of any draw,

            p(rows | segment)  is proportional to  sum over s of p(b_s | segment) / p_s(b_s).
        """
        sources = evenly_spread(len(self.counts), _SUMMED_DRAWS)
        own = np.empty((len(sources), self.counts[sources].max(), len(groups)))
        self._log_terms(rows, groups, sources, self.components_on(sources), own)
        vectors = DataRows(np.concatenate(rows.vectors[rows.places[sources, None], groups]))
        probabilities, log_densities = self.probabilities(vectors, draws, on)
        log_ratios = log_densities.reshape(-1, *own.shape[::2]) - np.logaddexp.reduce(own, axis=1)
        ratios = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
        sums = np.einsum("dksg,dsg->dkg", probabilities.reshape(*on.shape, -1, len(groups)), ratios)
        with np.errstate(divide="ignore"):
            out[..., : len(groups)] = np.log(sums)


def effects_fit(idata: xr.DataTree, effects: Effects) -> Fit:
    """Read the segments. The groups come from the tree, so the model may have other data."""
    posterior, name = read_posterior(idata), effects.rv.name
    if SCORED in posterior.attrs:
        raise ValueError(
            "this tree holds scored groups; for their segments, call membership(idata, scored)"
        )
    if missing := [rv.name for rv in effects.free_RVs if rv.name not in posterior]:
        raise ValueError(f"the posterior lacks {missing}; is it the result of sampling this model?")
    parts = effects.weights, effects.segments["mean"], effects.segments["covariance"]
    components = EffectDraws(*(flat(posterior, rv.name) for rv in parts))
    features = posterior.get_index(posterior[name].dims[-1]).tolist()

    def read_groups(tree: xr.DataTree) -> tuple[DataRows, pd.Index]:
        own = read_posterior(tree)
        vectors, places = flat(own, name), np.full(len(components.counts), -1)
        means = vectors.mean(axis=0, dtype=float)
        if effects.slope is not None:
            shifts = stored_covariates(tree, name) - stored_covariates(idata, name).mean(axis=0)
            vectors = vectors - shifts @ flat(own, effects.slope.name)
        chains, draws = (posterior.indexes[x].get_indexer(own[x]) for x in ("chain", "draw"))
        if min(*chains, *draws) < 0:
            raise ValueError("the groups were scored with draws that this posterior lacks")
        places[(chains[:, None] * posterior.sizes["draw"] + draws).ravel()] = range(len(vectors))
        return DrawnRows(means, vectors=vectors, places=places), own.get_index(own[name].dims[2])

    rows, index = read_groups(idata)

    def new_rows(data: Any) -> tuple[DataRows, pd.Index]:
        if data is None:
            return rows, index
        if isinstance(data, xr.DataTree):
            return read_groups(data)
        table = read_numbers(match_columns(data, features))
        return DataRows(table.values), table.index

    return Fit(
        posterior=posterior,
        count_prior=lambda: effects.count_prior,
        count_is_fixed=lambda: effects.count_prior[-1] == 1,
        longer_advice="Sample for longer.",
        cap_advice="Raise max_segments.",
        components=components,
        rows=rows,
        new_rows=new_rows,
        unit="group",
        index=index,
        row_index=None,
        features=features,
        gaussians=lambda: components,
        weights_name=effects.weights.name,
    )


def stored_covariates(tree: xr.DataTree, name: str) -> np.ndarray:
    """Return the (groups, covariates) table with which these effects were sampled."""
    return read_group(tree, "constant_data")[f"{name}_covariates"].values
