"""The density of a table's components, and draws from them, as PyTensor graphs."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.likelihood import TAIL_WIDTH, log_background
from pymc_simplex._families.table.scales import unwarp, warp

type Variables = dict[str, TensorVariable]


def _answer_table(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return each answer's column and its code, which is NaN for "any other number"."""
    items = columns.items.items()
    codes = [np.append(column.codes, np.nan)[: column.n_answers] for _, column in items]
    return np.repeat(list(columns.items), np.diff(columns.starts)).astype(int), np.hstack(
        [[], *codes]
    )


def _equals(cells: TensorVariable, codes: np.ndarray) -> TensorVariable:
    """Compare as `Column.find_levels` does."""
    in_single_precision = pt.eq(cells.astype("float32"), codes.astype("f"))
    return pt.eq(cells, codes) | (in_single_precision & (codes % 1 > 0))


def log_densities(columns: Columns, rows: TensorVariable, variables: Variables) -> TensorVariable:
    """Return the (rows, components) log densities of encoded rows."""
    positions, codes = _answer_table(columns)
    is_level = _equals(rows[:, positions], codes)
    has_level = pt.dot(is_level.astype("float64"), np.eye(len(columns.all))[positions]) > 0
    rest, result = pt.where(has_level | ~columns.is_measured, np.nan, rows), 0
    if "probability" in variables:
        answers = is_level | (np.isnan(codes) & ~pt.isnan(rest[:, positions]))
        result += pt.where(answers[:, None], pt.log(variables["probability"]), 0).sum(-1)
    for j, column in columns.of_type("ordered").items():
        is_rank = _equals(rows[:, j, None], column.codes)
        rest = rest[:, j].set(
            pt.where(is_rank.any(-1), (is_rank * np.arange(len(column.codes))).sum(-1), np.nan)
        )
    if "mean" in variables:
        result += _log_measurements(columns, rest[:, list(columns.measured)], variables)
    return result


def _log_measurements(columns: Columns, cells: TensorVariable, variables: Variables) -> Any:
    (low, span, medians), seen = columns.ranges, ~pt.isnan(cells)
    dof, stray, size = variables["dof"], variables["stray"], seen.sum(-1, keepdims=True)
    shares = pt.where(seen, (cells - low) / span, 0.5)
    z, log_slopes = warp(shares, variables["bend"], pt)
    warped = low + span * (z - warp(medians, variables["bend"], pt)[0] + medians)
    # A missing cell is given no residual, a unit variance and no correlations.
    residuals = pt.where(seen[:, None], warped[:, None] - variables["mean"], 0)
    both = seen[:, None, :, None] & seen[:, None, None, :]
    factors = pt.linalg.cholesky(pt.where(both, variables["covariance"], np.eye(len(span))))
    squares = (pt.linalg.solve_triangular(factors, residuals, lower=True, b_ndim=1) ** 2).sum(-1)
    if columns.is_rounded:
        deviations = seen * columns.spreads * span * pt.exp(log_slopes)
        precisions = pt.diagonal(pt.linalg.inv(variables["covariance"]), axis1=-2, axis2=-1)
        squares += deviations**2 @ precisions.T
    regular = pt.gammaln((dof + size) / 2) - pt.gammaln(dof / 2) - size / 2 * pt.log(dof * np.pi)
    regular -= pt.log(pt.diagonal(factors, axis1=-2, axis2=-1)).sum(-1)
    regular += (seen * log_slopes).sum(-1, keepdims=True) - (dof + size) / 2 * pt.log1p(
        squares / dof
    )
    background = (seen * (log_background(shares, columns, pt) - np.log(span))).sum(
        -1, keepdims=True
    )
    return pt.logaddexp(pt.log1p(-stray) + regular, pt.log(stray) + background)


class _Stream:
    """Draws from one generator after another."""

    def __init__(self, rng: Any, batch: tuple[Any, ...]) -> None:
        self.rng, self._batch = rng, batch

    def __call__(self, law: Any, *parameters: Any, width: int, **named: Any) -> TensorVariable:
        size = *self._batch, width
        self.rng, draw = law(*parameters, **named, size=size, rng=self.rng, return_next_rng=True)
        return draw


def draw_rows(
    columns: Columns, variables: Variables, batch: tuple[Any, ...], rng: Any
) -> list[Any]:
    """Return the next generator and encoded rows. The components are the last axis of `batch`."""
    draw, rows = _Stream(rng, batch), pt.full((*batch, len(columns.all)), np.nan)
    if measured := list(columns.measured):
        rows = rows[..., measured].set(_draw_measurements(columns, variables, draw))
    for j, column in columns.of_type("ordered").items():
        ranks = pt.clip(rows[..., j], 0, column.high).astype("int64")
        rows = rows[..., j].set(pt.as_tensor(column.codes)[ranks])
    if counted := list(columns.of_type("count")):
        rows = rows[..., counted].set(pt.maximum(rows[..., counted], 0))
    if items := list(columns.items):
        # Each item's probabilities sum to one, so item j's part of their running sum is (j, j + 1).
        levels = draw(pt.random.uniform, width=len(items)) + np.arange(len(items))
        running = variables["probability"].cumsum(-1)[:, None]
        answers = pt.clip(
            (running < levels[..., None]).sum(-1), columns.starts[:-1], columns.starts[1:] - 1
        )
        codes = pt.as_tensor(_answer_table(columns)[1])[answers]
        rows = rows[..., items].set(pt.where(pt.isnan(codes), rows[..., items], codes))
    return [draw.rng, rows]


def _draw_measurements(columns: Columns, variables: Variables, draw: _Stream) -> TensorVariable:
    (low, span, medians), dof, warps = columns.ranges, variables["dof"], variables["bend"]
    noise = draw(pt.random.normal, width=len(span))
    noise /= pt.sqrt(draw(pt.random.gamma, dof / 2, scale=2 / dof, width=1))
    warped = variables["mean"] + (
        pt.linalg.cholesky(variables["covariance"]) * noise[..., None, :]
    ).sum(-1)
    regular = unwarp((warped - low) / span - medians + warp(medians, warps, pt)[0], warps, pt)
    level = draw(pt.random.uniform, width=len(span))  # The background, by its quantile function.
    beyond = TAIL_WIDTH * (columns.beyond_range / 2 / pt.minimum(level, 1 - level) - 1)
    inside = (level - columns.beyond_range / 2) / (1 - columns.beyond_range)
    stray = pt.where(beyond > 0, pt.where(level < 0.5, -beyond, 1 + beyond), inside)
    shares = pt.where(draw(pt.random.uniform, width=1) < variables["stray"], stray, regular)
    steps = np.array([column.step for column in columns.measured.values()])
    rounded = steps * pt.round(span * shares / np.where(steps, steps, 1))
    return low + pt.where(steps > 0, rounded, span * shares)
