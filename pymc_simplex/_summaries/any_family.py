"""Mixtures of any family, and those that differ by row, evaluated through the model's graph."""

from collections.abc import Iterator

import numpy as np

from pymc_simplex._summaries.graph import MixtureGraph, Values
from pymc_simplex._summaries.mixture import DataRows, MixtureDraws, Tile, sweep


class GraphDraws(MixtureDraws):
    """A mixture whose log terms come from a compiled function, one draw at a time."""

    def __init__(self, graph: MixtureGraph, posterior: Values, size: int, fitted: DataRows) -> None:
        self._graph, self._posterior = graph, posterior
        self._fitted_constants = fitted.constants
        if graph.weights_per_row:
            points = (self._point(draw, fitted) for draw in range(size))
            weights = np.array([graph.mean_weights(point, hot=True)[0] for point in points])
        else:
            (weights,) = graph.mean_weights.at_every_draw(posterior, fitted.constants)
        super().__init__(np.broadcast_to(weights, (size, weights.shape[1])))

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        if len(rows) == 0:
            return
        table, picks = self._to_evaluate(rows)
        gaps = np.isnan(table)
        blank = gaps.all(axis=1)
        partial = bool(gaps[~blank].any())
        if partial and self._graph.gaussian is None:
            raise ValueError(
                "only Gaussian components can marginalise some of a row's features; "
                f"{np.count_nonzero(gaps[~blank].any(axis=1))} rows have NaN"
            )
        value = self._graph.as_value(np.where(blank[:, None], 0, table))
        log_terms = self._graph.log_terms(partial)
        if self._graph.per_row and rows.constants is not self._fitted_constants:
            self._check_row_count(rows, value)
        (blank_rows,) = np.nonzero(blank)

        def fill(draws: np.ndarray, components: np.ndarray, out: np.ndarray) -> None:
            for draw, line, terms in zip(draws, components, out[..., : len(rows)], strict=True):
                on = line >= 0
                result, log_weights = log_terms(self._point(draw, rows), value, line[on], hot=True)
                if len(blank_rows):
                    result[:, blank_rows] = np.broadcast_to(log_weights, result.shape)[
                        :, blank_rows
                    ]
                terms[on], terms[~on] = result[:, picks], -np.inf

        yield from sweep(fill, slice(None), len(rows), draws, components)

    def _check_row_count(self, rows: DataRows, value: np.ndarray) -> None:
        try:
            self._graph.log_terms(False)(self._point(0, rows), value, np.arange(1))
        except (ValueError, AssertionError) as error:
            raise ValueError(
                f"the weights or components differ by row, and don't fit the data's {len(value)} "
                "rows; use pm.set_data to give them the new rows' predictors"
            ) from error

    def _point(self, draw: int, rows: DataRows) -> Values:
        return {name: draws[draw] for name, draws in self._posterior.items()} | dict(rows.constants)

    def _to_evaluate(self, rows: DataRows) -> tuple[np.ndarray, np.ndarray | slice]:
        """Return the table to evaluate, and where to find `rows` in it."""
        if self._graph.per_row:
            return rows.table, rows.chosen
        distinct, picks = np.unique(rows.values, axis=0, return_inverse=True)
        return (distinct, picks) if 2 * len(distinct) < len(rows) else (rows.values, slice(None))
