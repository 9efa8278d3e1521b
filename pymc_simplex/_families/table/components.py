"""`TableComponents`, and the step method that samples their mixture."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_simplex._families.step import SplitMerge
from pymc_simplex._families.table.column_types import ColumnTypes, describe_columns
from pymc_simplex._families.table.distribution import TableRV, table_distribution
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._families.table.scaling import scale_prior
from pymc_simplex._families.table.variables import add_table_variables
from pymc_simplex._families.variables import Dimensions, warn_of_copies
from pymc_simplex._mixture.random_variable import SparseMixtureRV
from pymc_simplex._sampler.choice import register_compiled_step
from pymc_simplex._tables.frames import read_frame

_log = logging.getLogger("pymc_simplex")


class TableComponents:
    """Add K components for a table of mixed columns, and return them as a mixture's `comp_dists`.

    Within a component, the measurements, the counts and the ranks of ordered levels follow one
    multivariate Student's t, on scales that run from linear to logarithmic. They may be rounded,
    and a few rows may be stray. Each category column has its own probabilities. Missing cells are
    marginalised. In a `SparseMixture` with `SparseWeights`,
    `pm.sample` uses `TableSplitMerge`, and the summaries join overlapping components into clusters.

    Parameters
    ----------
    name : str
        The prefix of the new variables. Numeric columns add `_mean`, `_covariance`, `_rate`,
        `_pooling`, `_sharpness`, `_bend`, `_dof` and `_stray`. Categories and point masses add
        `_probability`.
    frame : DataFrame or array_like
        Sets the columns' types and the prior's scale. Pass it as `observed` too.
    shape : int, optional
        K, the most components that the mixture may use.
    dims : str, optional
        The model's dimension for the components, which may stand in for `shape`.
    column_types : dict or list, optional
        Overrides the types that follow from the frame, by label or by position:
        ``"measurement"``, ``"count"``, ``"binary"``, ``"category"``, ``"ordered"`` or
        ``"ignored"``.

    Raises
    ------
    ValueError
        If a column looks like an identifier, a date or free text. The message names it.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> frame = {"height": [1.6, 1.9, 1.7, 1.8], "eyes": ["blue", "brown", None, "grey"]}
    >>> with pm.Model():
    ...     components = ps.TableComponents("c", frame, shape=5)
    ...     y = ps.SparseMixture("y", ps.SparseWeights("w", shape=5), components, observed=frame)
    >>> ps.TableComponents.column_types(components)
    {'height': 'measurement', 'eyes': 'category'}
    """

    def __new__(
        cls,
        name: str,
        frame: Any,
        *,
        shape: int | Sequence[int] | None = None,
        dims: str | Sequence[str] | None = None,
        column_types: ColumnTypes = None,
    ) -> TensorVariable:
        """Add the variables, and build the components from them."""
        table = read_frame(frame)
        columns = describe_columns(table, column_types)
        encoded = columns.encode(table)
        warn_of_copies(columns.find_copies(encoded))
        prior = scale_prior(columns, encoded)
        _log.info("Column types: %s", columns.types)
        axes = Dimensions(name, shape, dims, prior.n_columns)
        variables = add_table_variables(name, prior, axes)
        return table_distribution(
            prior, pm.modelcontext(None).name_for(name), variables, (axes.cap,)
        )

    @staticmethod
    def column_types(components: TensorVariable) -> dict[Any, str]:
        """Return the type that each column was given."""
        return components.owner.op.prior.columns.types

    @staticmethod
    def encode(components: TensorVariable, frame: Any) -> np.ndarray:
        """Turn a table into the numbers that the model holds, as `pm.Data` and `pm.logp` need.

        Numbers stay as they are, and text becomes the position of its category. `pm.Data` refuses
        missing cells at first, but `pm.set_data` takes them once the mixture is in the model.
        """
        return components.owner.op.prior.columns.encode(frame, may_be_encoded=True)

    @staticmethod
    def decode(components: TensorVariable, rows: Any) -> pd.DataFrame:
        """Turn such numbers, for instance predictive draws, back into a table."""
        columns = components.owner.op.prior.columns
        return columns.restore(np.reshape(np.asarray(rows), (-1, len(columns.all))))


@register_compiled_step
class TableSplitMerge(SplitMerge):
    """What `GaussianSplitMerge` is, for a mixture of `TableComponents`.

    `pm.sample` picks it. Set the work of a draw with ``table_split_merge={"sweeps": 50}``.
    """

    name = "table_split_merge"
    components_name = "TableComponents"

    @staticmethod
    def find_prior(model: pm.Model, rv: TensorVariable) -> tuple[TablePrior, str] | None:
        node = rv.owner.inputs[2].owner
        if not (isinstance(node.op, TableRV) and isinstance(rv.owner.op, SparseMixtureRV)):
            return None
        variables = [model.named_vars.get(f"{node.op.prefix}_{name}") for name in node.op.names]
        is_unaltered = rv.ndim == 2 and variables == node.inputs[2:]
        return (node.op.prior, node.op.prefix) if is_unaltered else None
