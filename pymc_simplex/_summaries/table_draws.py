"""The draws of a mixture of `TableComponents`."""

from collections.abc import Iterator, Mapping

import numpy as np

from pymc_simplex._families.table.columns import Columns, Parts
from pymc_simplex._families.table.likelihood import RowDensities, stack_parameters
from pymc_simplex._families.table.scales import warp
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, Tile, make_tiles, row_blocks

# Two components answer alike if the Bhattacharyya distance between their answers is below this.
# A row of one of two equal components at this distance is drawn into the other 3 times in 10.
_ALIKE = 0.2
# In a wide table most answers are idle, and those do not differ by chance.
_MOST_FREE_ANSWERS = 20


class TableDraws(MixtureDraws):
    """Rows are encoded by `columns`. `values` has the draws of the variables with `prefix`."""

    treats_equal_rows_alike = True

    def __init__(
        self, weights: np.ndarray, columns: Columns, values: Mapping[str, np.ndarray], prefix: str
    ) -> None:
        super().__init__(weights)
        variables = {
            name.removeprefix(f"{prefix}_"): values[name]
            for name in values
            if name.startswith(f"{prefix}_")
        }
        self.columns, self._parameters = columns, stack_parameters(columns, variables)
        self.has_strays = bool(columns.is_measured.any())

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        parts = self.columns.split(rows.values)
        gaps = np.isnan(parts.measurements)
        blocks: list = row_blocks(len(gaps))
        if gaps.any():
            order = np.lexsort(gaps.T)
            blocks = [order[block] for block in blocks]
        for block in blocks:
            yield from self._block_tiles(
                Parts(*(part[block] for part in parts)), block, draws, components
            )

    def _block_tiles(
        self, parts: Parts, block: slice | np.ndarray, draws: np.ndarray, components: np.ndarray
    ) -> Iterator[Tile]:
        densities, size, log_strays = RowDensities(self.columns, parts), len(parts.answers), []

        def fill(draws: np.ndarray, components: np.ndarray, out: np.ndarray) -> None:
            log_strays.append(
                densities.fill(self._parameters, self.weights, draws, components, out)
            )

        background = (lambda _: log_strays.pop()[:, :size]) if self.has_strays else None
        return make_tiles(fill, block, size, draws, components, background)

    def points(self, values: np.ndarray) -> np.ndarray:
        """Return the measurements as they are typically bent, the ordered levels and the counts."""
        shares = self.columns.split(values).measurements
        axes = [*warp(shares, np.median(self._parameters.warps, axis=0))[0].T]
        # Whole numbers are spread over their steps, or there would be a valley between any two.
        rng = np.random.default_rng(0)
        for j, column in self.columns.of_type("ordered").items():
            levels = column.find_levels(values[:, j])
            axes.append(np.where(levels < 0, np.nan, levels) + rng.random(len(values)))
        for j in self.columns.of_type("count"):
            axes.append(np.sqrt(values[:, j] + rng.random(len(values))))
        return np.reshape(axes, (len(axes), len(values))).T

    def may_join(self, components: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Tell, for every draw, which pairs of its components have like unordered categories.

        `sizes` are the components' numbers of rows, which say how much two draws differ by chance.
        """
        distances, free = np.zeros((*components.shape, components.shape[1])), 0
        lines = np.arange(len(components))[:, None]
        for item, column in enumerate(self.columns.items.values()):
            if column.type in ("binary", "category"):
                answers = slice(*self.columns.starts[item : item + 2])
                roots = np.sqrt(self._parameters.probabilities[..., answers][lines, components])
                distances -= np.log(roots @ roots.mT + 1e-300)
                free += column.n_answers - 1
        by_chance = min(free, _MOST_FREE_ANSWERS) / 4 / (sizes + 1)
        return distances <= _ALIKE + by_chance[:, None] + by_chance[..., None]
