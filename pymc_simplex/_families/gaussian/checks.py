"""Refusing data that no Gaussian can fit."""

import numpy as np

from pymc_simplex._families.cleaning import find_limits, without_outliers
from pymc_simplex._tables.numbers import Table

_FEW_ROWS = 20  # Among so few, a measurement may have two values by chance.
_NAMED = 10  # cells in a message


def refuse_flat_columns(table: Table) -> None:
    """Raise unless each column has a spread to model."""
    rows, features = table.values.shape
    if rows < 2 or features < 1:
        raise ValueError(f"data needs at least 2 rows and 1 feature, got {rows} and {features}")
    for j, column in enumerate(table.values.T):
        numbers, description = column[~np.isnan(column)], table.describe(j)
        if len(numbers) == 0:
            raise ValueError(f"{description} has only missing values; drop it")
        span = np.ptp(numbers)
        if span <= 4 * np.spacing(abs(numbers).max()):
            raise ValueError(f"{description} is constant, so it has no variance to model; drop it")
        if not 1e-100 < span < 1e100:
            raise ValueError(f"{description} spans {span:.0e}, too extreme to square; rescale it")


def refuse_two_valued_columns(table: Table) -> None:
    """Raise for a yes/no column, whose two values Gaussians take for clusters or for no spread."""
    for j, column in enumerate(table.values.T):
        is_two_valued = len(np.unique(column[~np.isnan(column)])) == 2
        if is_two_valued and len(np.unique(table.values, axis=0)) > _FEW_ROWS:
            raise ValueError(
                f"{table.describe(j)} has only two values, which a Gaussian can't describe; "
                "BayesianClustering and TableComponents take such columns as they are"
            )


def refuse_outlying_cells(table: Table) -> None:
    """Raise for cells that would stretch the prior, and take a component each."""
    values = table.values
    is_outlying = np.isnan(without_outliers(values, find_limits(values))) & ~np.isnan(values)
    if len(cells := np.argwhere(is_outlying).tolist()):
        named = [f"{values[i, j]:g} in row {i} of {table.describe(j)}" for i, j in cells[:_NAMED]]
        more = f" and {len(cells) - _NAMED} more" * (len(cells) > _NAMED)
        raise ValueError(
            f"some cells lie far from all others: {', '.join(named)}{more}. If they are errors, "
            "set them to NaN in the data and in `observed`, as SparseGaussianMixture does. If they "
            'are real, transform the column, use TableComponents, or pass prior="malsiner-walli"'
        )


def refuse_collinear_columns(table: Table) -> None:
    """Raise if the rows lie in a hyperplane, onto which a covariance matrix would collapse."""
    size, features = np.count_nonzero(~np.isnan(table.values).all(axis=1)), table.values.shape[1]
    if size <= features:
        raise ValueError(
            f"{size} rows are too few for covariance matrices of {features} features, since the "
            'columns must be collinear; use fewer columns, or covariance_type="diag"'
        )
    rows = table.values[~np.isnan(table.values).any(axis=1)]
    if len(rows) <= features:
        return
    spread = np.nanstd(table.values, axis=0)
    triangle = np.linalg.qr((rows - rows.mean(axis=0)) / spread, mode="r")
    _, singular_values, directions = np.linalg.svd(triangle)
    # Loose enough to see through rounding to float32.
    if singular_values[-1] > 1e-6 * singular_values[0]:
        return
    involved = np.flatnonzero(abs(directions[-1]) > 1e-3).tolist()
    if len(involved) > 1:
        raise ValueError(
            f"{' and '.join(map(table.describe, involved))} are collinear, so every covariance "
            'would be singular; drop one of them, or use covariance_type="diag" or '
            "BayesianClustering"
        )
