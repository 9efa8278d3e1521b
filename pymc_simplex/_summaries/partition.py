"""One partition of the rows that stands for the whole posterior."""

import numpy as np
import pymc as pm
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy

from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.kernels.partition import improve_partition
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import evenly_spread

# Large data sets make do with fewer draws and starts; their posterior is tight anyway.
_ASSIGNMENTS, _FEWEST_DRAWS, _MOST_DRAWS = 2 * 10**7, 200, 2_000
_SEARCH_WORK, _MOST_STARTS = 10**7, 16


def point_partition(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Find the partition of the fitted rows with the least expected variation of information.

    The expectation is over assignments drawn from up to 2,000 draws, whatever their count. The
    search is greedy, from several starts, and is linear in the rows.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`. `count` says which clusters the blocks take their numbers from, and
        does not limit the number of blocks.

    Returns
    -------
    Dataset
        `label` is each row's block, numbered after the cluster that it overlaps most. A cluster
        may have no block, and a block that matches none is numbered from `count` up.
        `uncertainty` is the probability that most of the rows in the row's component belong to
        another block. A stray row has the label -1, and its uncertainty is the probability that
        it is not stray. `expected_vi` is the partition's expected loss in bits.
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    wanted = np.clip(_ASSIGNMENTS // len(fit.rows), _FEWEST_DRAWS, _MOST_DRAWS)
    draws = evenly_spread(fit.size, wanted)
    rng = np.random.default_rng(0)
    assignments = fit.mixture.assignments(fit.rows, draws, fit.mixture.components_on(draws), rng)
    strays = fit.mixture.stray_probability(fit.rows)
    kept = strays <= 0.5
    assignments, membership = assignments[:, kept], labelling.rough_membership[:, kept]
    # In the draws in which one of the other rows is stray, the background is one more component.
    assignments[assignments < 0] = assignments.max() + 1

    extra = evenly_spread(len(draws), np.clip(_SEARCH_WORK // assignments.size, 1, _MOST_STARTS))
    loss, blocks, overlaps = least_loss(
        assignments, [membership.argmax(axis=0), *assignments[extra]]
    )
    misplaced = sum(
        home[components] != blocks
        for home, components in zip(overlaps.argmax(axis=2), assignments, strict=True)
    )
    labels, uncertainty = np.full(len(kept), -1), 1 - strays
    labels[kept], uncertainty[kept] = _numbered(blocks, membership), misplaced / len(draws)
    return xr.Dataset(
        {
            "label": (fit.unit, labels),
            "uncertainty": (fit.unit, uncertainty),
            "expected_vi": loss,
        },
        fit.coords(fit.index),
        {"count": labelling.count},
    )


def least_loss(
    assignments: np.ndarray, starts: list[np.ndarray]
) -> tuple[float, np.ndarray, np.ndarray]:
    """Search from each start, given (draws, rows) assignments, and keep the best result.

    Returns its expected loss in bits, its labels, and its (draws, components, blocks) overlaps.
    """
    draws, size = assignments.shape
    width = 1 + int(max(assignments.max(), np.max(starts)))
    # Unsigned indices spare the kernel the test for a negative one.
    by_row = np.ascontiguousarray(assignments.T, np.uint16)
    f = xlogy(np.arange(size + 2), np.arange(size + 2)) / np.log(2)

    def search(start: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        labels, overlaps = start.astype(np.int64), np.zeros((draws, width, width), np.int32)
        improve_partition(labels, by_row, overlaps, f)
        against_draws = (f[overlaps.sum(axis=2)].sum() - 2 * f[overlaps].sum()) / draws
        return max(0.0, (f[np.bincount(labels)].sum() + against_draws) / size), labels, overlaps

    return min(map(search, starts), key=lambda result: result[0])


def _numbered(blocks: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """Give each block the number of the cluster that it overlaps most, one to one."""
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    overlaps = np.array([np.bincount(blocks, cluster) for cluster in membership])
    clusters, matched = linear_sum_assignment(overlaps, maximize=True)
    numbers = np.full(len(sizes), -1)
    numbers[matched] = clusters
    spare = [block for block in np.argsort(-sizes) if numbers[block] < 0]
    numbers[spare] = len(membership) + np.arange(len(spare))
    return numbers[blocks]
