"""The density of a table's components, and draws from them, as PyTensor graphs."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._families.table.columns import CATEGORICAL_TYPES, Columns
from pymc_simplex._families.table.likelihood import TAIL_WIDTH, log_background
from pymc_simplex._families.table.scales import bend, unbend

type Variables = dict[str, TensorVariable]


def _answer_table(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return each answer's column and its code, which is NaN for "any other number"."""
    items = columns.items.items()
    codes = [np.append(column.codes, np.nan)[: column.n_answers] for _, column in items]
    return np.repeat(list(columns.items), np.diff(columns.starts)).astype(int), np.hstack(
        [[], *codes]
    )


def split_cells(columns: Columns, rows: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return indicators of the rows' answers, and the cells that are left for a density."""
    positions, codes = _answer_table(columns)
    limits = [c.high if c.type == "count" else np.inf for c in columns.all]
    rows = pt.where(rows > np.array(limits), np.nan, rows)
    cells = rows[:, positions]
    is_level = pt.eq(cells, codes) | (
        pt.eq(cells.astype("float32"), codes.astype("f")) & (codes % 1 > 0)
    )
    has_level = pt.dot(is_level.astype("float64"), np.eye(len(limits))[positions]) > 0
    is_numeric = np.array([c.type not in (*CATEGORICAL_TYPES, "ignored") for c in columns.all])
    rest = pt.where(has_level | ~is_numeric, np.nan, rows)
    return is_level | (np.isnan(codes) & ~pt.isnan(rest[:, positions])), rest


def log_densities(columns: Columns, rows: TensorVariable, variables: Variables) -> TensorVariable:
    """Return the (rows, components) log densities of encoded rows."""
    answers, rest = split_cells(columns, rows)
    result = 0
    if "probability" in variables:
        result += pt.where(answers[:, None], pt.log(variables["probability"]), 0).sum(-1)
    if "count_mean" in variables:
        counts, r = rest[:, None, list(columns.of_type("count"))] - 1, variables["dispersion"]
        is_count = (counts >= 0) & pt.eq(counts, pt.floor(counts))
        y, odds = pt.where(is_count, counts, 0), variables["count_mean"] / r
        terms = pt.gammaln(y + r) - pt.gammaln(r) - pt.gammaln(y + 1)
        terms += y * pt.log(odds) - (y + r) * pt.log1p(odds)
        result += pt.where(is_count, terms, pt.where(pt.isnan(counts), 0, -np.inf)).sum(-1)
    if "mean" in variables:
        result += _log_measurements(
            columns, rest[:, list(columns.of_type("measurement"))], variables
        )
    return result


def _log_measurements(columns: Columns, cells: TensorVariable, variables: Variables) -> Any:
    (low, span, medians), seen = columns.ranges, ~pt.isnan(cells)
    dof, stray, size = variables["dof"], variables["stray"], seen.sum(-1, keepdims=True)
    shares = pt.where(seen, (cells - low) / span, 0.5)
    z, log_slopes = bend(shares, variables["bend"], pt)
    bent = low + span * (z - bend(medians, variables["bend"], pt)[0] + medians)
    # A missing cell is given no residual, a unit variance and no correlations.
    residuals = pt.where(seen[:, None], bent[:, None] - variables["mean"], 0)
    both = seen[:, None, :, None] & seen[:, None, None, :]
    factors = pt.linalg.cholesky(pt.where(both, variables["covariance"], np.eye(len(span))))
    squares = (pt.linalg.solve_triangular(factors, residuals, lower=True, b_ndim=1) ** 2).sum(-1)
    regular = pt.gammaln((dof + size) / 2) - pt.gammaln(dof / 2) - size / 2 * pt.log(dof * np.pi)
    regular -= pt.log(pt.diagonal(factors, axis1=-2, axis2=-1)).sum(-1)
    regular += (seen * log_slopes).sum(-1, keepdims=True) - (dof + size) / 2 * pt.log1p(
        squares / dof
    )
    background = (seen * (log_background(shares, columns.beyond_range, pt) - np.log(span))).sum(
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
    if measured := list(columns.of_type("measurement")):
        rows = rows[..., measured].set(_draw_measurements(columns, variables, draw))
    if counted := list(columns.of_type("count")):
        r, size = variables["dispersion"], len(counted)
        rates = draw(pt.random.gamma, r, scale=variables["count_mean"] / r, width=size)
        rows = rows[..., counted].set(
            1 + draw(pt.random.poisson, pt.minimum(rates, 1e15), width=size)
        )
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
    (low, span, medians), dof, bends = columns.ranges, variables["dof"], variables["bend"]
    noise = draw(pt.random.normal, width=len(span))
    noise /= pt.sqrt(draw(pt.random.gamma, dof / 2, scale=2 / dof, width=1))
    bent = variables["mean"] + (
        pt.linalg.cholesky(variables["covariance"]) * noise[..., None, :]
    ).sum(-1)
    regular = unbend((bent - low) / span - medians + bend(medians, bends, pt)[0], bends, pt)
    level = draw(pt.random.uniform, width=len(span))  # The background, by its quantile function.
    beyond = TAIL_WIDTH * (columns.beyond_range / 2 / pt.minimum(level, 1 - level) - 1)
    inside = (level - columns.beyond_range / 2) / (1 - columns.beyond_range)
    stray = pt.where(beyond > 0, pt.where(level < 0.5, -beyond, 1 + beyond), inside)
    return low + span * pt.where(
        draw(pt.random.uniform, width=1) < variables["stray"], stray, regular
    )
