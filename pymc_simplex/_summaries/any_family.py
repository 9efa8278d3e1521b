"""Mixtures of any family, and those that differ by row, evaluated through the model's graph."""

from collections.abc import Iterator

import numpy as np

from pymc_simplex._mixture import can_marginalise
from pymc_simplex._summaries.formula import Values
from pymc_simplex._summaries.graph import MixtureGraph
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, Tile, make_tiles

# A call of a function that is not compiled costs about as much as this many rows do.
_ROWS_PER_CALL, _MOST_UNCOMPILED_ROWS = 2_000, 10**6


class GraphDraws(MixtureDraws):
    """A mixture whose log terms come from a compiled function, one draw at a time."""

    def __init__(self, graph: MixtureGraph, posterior: Values, size: int, fitted: DataRows) -> None:
        self._graph, self._posterior = graph, posterior
        self._fitted_constants = fitted.constants
        compiled = _is_worth_compiling(size, len(fitted.table))
        if graph.weights_per_row:
            points = (self._point(draw, fitted) for draw in range(size))
            weights = np.array(
                [graph.mean_weights(point, compiled=compiled)[0] for point in points]
            )
        else:
            (weights,) = graph.mean_weights.at_every_draw(posterior, fitted.constants)
        super().__init__(np.broadcast_to(weights, (size, weights.shape[1])))

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        if len(rows) == 0:
            return
        table, picks = self._to_evaluate(rows)
        value = self._graph.as_value(table)
        if not can_marginalise(self._graph.components, value):
            raise ValueError(
                "these components can marginalise a whole row but not some of its features, and "
                f"{np.count_nonzero(np.isnan(table).any(axis=1))} rows have NaN"
            )
        compiled = _is_worth_compiling(len(self.counts), len(table))
        groups = [] if rows.groups is None else [rows.groups]
        formula = self._graph.log_terms(bool(np.isnan(table).any()), bool(groups))
        if self._graph.per_row and rows.constants is not self._fitted_constants:
            try:
                formula(self._point(0, rows), value, np.arange(1), *groups)
            except (ValueError, AssertionError) as error:
                raise ValueError(
                    "the weights or components differ by row, and don't fit the data's "
                    f"{len(value)} rows; use pm.set_data to give them the new rows' predictors"
                ) from error

        def fill(draws: np.ndarray, components: np.ndarray, out: np.ndarray) -> None:
            for draw, line, terms in zip(draws, components, out[..., : len(rows)], strict=True):
                on = line >= 0
                (result,) = formula(
                    self._point(draw, rows), value, line[on], *groups, compiled=compiled
                )
                terms[on], terms[~on] = result[:, picks], -np.inf

        yield from make_tiles(fill, slice(None), len(rows), draws, components)

    def _point(self, draw: int, rows: DataRows) -> Values:
        return {name: draws[draw] for name, draws in self._posterior.items()} | dict(rows.constants)

    def _to_evaluate(self, rows: DataRows) -> tuple[np.ndarray, np.ndarray | slice]:
        """Return the table to evaluate, and where to find `rows` in the result."""
        if self._graph.per_row or rows.groups is not None:
            return rows.table, rows.chosen
        distinct, picks = np.unique(rows.values, axis=0, return_inverse=True)
        return (distinct, picks) if 2 * len(distinct) < len(rows) else (rows.values, slice(None))


def _is_worth_compiling(draws: int, rows: int) -> bool:
    return draws * (rows + _ROWS_PER_CALL) > _MOST_UNCOMPILED_ROWS
