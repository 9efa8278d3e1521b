"""The draws of a mixture of `TableComponents`."""

from collections.abc import Iterator, Mapping

import numpy as np

from pymc_simplex._families.table.columns import Columns, Parts
from pymc_simplex._families.table.likelihood import RowDensities, stack_parameters
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, Tile, make_tiles, row_blocks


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

    def coordinates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Spread rounded numbers over their steps, or there would be a gap between any two."""
        (shares, answers, counts), starts = self.columns.split(values), self.columns.starts
        shares = shares + self.columns.steps * np.random.default_rng(0).random(shares.shape)
        indicators = np.zeros((len(values), starts[-1] + 1))
        np.put_along_axis(indicators, answers, 1, axis=1)
        return np.hstack([shares, counts]), indicators[:, :-1], starts
