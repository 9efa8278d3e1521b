"""A batch of a table's components as a PyMC distribution over encoded rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.formulas import Variables, draw_rows, log_densities
from pymc_simplex._families.table.likelihood import RowDensities, stack_parameters
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._mixture.hooks import encode_rows, marginalises_gaps
from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._sampler.engine.state import padded_length


class TableRV(SymbolicRandomVariable):
    """Its inputs are a generator, the size, and the variables that `names` lists.

    The size ends with the number of components.
    """

    name = "table"
    _print_name = ("TableComponents", "\\operatorname{TableComponents}")
    prior: TablePrior
    prefix: str
    names: tuple[str, ...]


def table_distribution(prior: TablePrior, prefix: str, variables: Variables, size: Any) -> Any:
    """Build the components from the model's variables, by their names without the prefix."""
    rng, size = normalize_rng_param(None), normalize_size_param(size)
    inner = {name: variable.type() for name, variable in variables.items()}
    cores = (",".join(f"{name}{i}" for i in range(x.ndim)) for name, x in inner.items())
    next_rng, rows = draw_rows(prior.columns, inner, tuple(size), rng)
    op = TableRV(
        inputs=[rng, size, *inner.values()],
        outputs=[next_rng, pt.specify_shape(rows, (*rows.type.shape[:-1], prior.n_columns))],
        extended_signature=f"[rng],[size],({'),('.join(cores)})->[rng],(c)",
    )
    op.prior, op.prefix, op.names = prior, prefix, tuple(variables)
    return op(rng, size, *variables.values())


class TableLogDensities(KernelOp):
    """The (rows, components) log densities, from encoded rows and the variables in `names`."""

    __props__ = ("columns", "names")
    is_inlined_in_jax = True

    def __init__(self, columns: Columns, names: tuple[str, ...]) -> None:
        self.columns, self.names = columns, names

    def make_node(self, rows: TensorVariable, *variables: TensorVariable) -> Apply:
        shape = rows.type.shape[0], variables[0].type.shape[0]
        return Apply(self, [rows, *variables], [pt.dmatrix(shape=shape)])

    def infer_shape(self, node: Apply, input_shapes: Any) -> list[Any]:
        return [(input_shapes[0][0], input_shapes[1][0])]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [
            log_densities(self.columns, inputs[0], dict(zip(self.names, inputs[1:], strict=True)))
        ]

    def entry_point(self, node: Apply) -> Callable[..., Any]:
        return self._evaluate

    def _evaluate(self, rows: np.ndarray, *values: np.ndarray) -> np.ndarray:
        variables = {name: value[None] for name, value in zip(self.names, values, strict=True)}
        cap, parameters = len(values[0]), stack_parameters(self.columns, variables)
        # One component in each of `cap` draws, so that each has a stray term of its own.
        out, alone = aligned_zeros(cap, 1, padded_length(len(rows))), np.arange(cap)[:, None]
        densities = RowDensities(self.columns, self.columns.split(rows))
        log_stray = densities.fill(parameters, np.ones((1, cap)), np.zeros(cap, int), alone, out)
        with np.errstate(invalid="ignore"):
            logps = np.where(out[:, 0] == -np.inf, -np.inf, np.logaddexp(out[:, 0], log_stray))
        return np.ascontiguousarray(logps[:, : len(rows)].T)


@register_funcify_and_cache_key(TableLogDensities)
def _in_numba(op: TableLogDensities, node: Apply, **kwargs: Any) -> tuple[Any, None]:
    """Call back to Python, which lays out the rows for the kernel."""
    evaluate = op.entry_point(node)

    @numba_njit
    def table_log_densities(*inputs: np.ndarray) -> np.ndarray:
        with numba.objmode(result="float64[:, ::1]"):
            result = evaluate(*inputs)
        return result

    return table_log_densities, None


@_logprob.register(TableRV)
def _table_logp(
    op: TableRV, values: Sequence[TensorVariable], rng: Any, size: Any, *variables: Any, **_: Any
) -> TensorVariable:
    value, cap = pt.atleast_Nd(values[0].astype("float64"), n=2), variables[0].shape[0]
    rows = value.reshape((-1, op.prior.n_columns))
    logps = TableLogDensities(op.prior.columns, op.names)(rows, *variables)
    logps = logps.reshape((*tuple(value.shape)[:-1], cap))
    return logps[..., 0, :] if value.type.broadcastable[-2] else pt.diagonal(logps, 0, -2, -1)


@_change_dist_size.register(TableRV)
def _resize(op: TableRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    _, size, *variables = rv.owner.inputs
    new_size = (*new_size, *size) if expand else new_size
    return table_distribution(
        op.prior, op.prefix, dict(zip(op.names, variables, strict=True)), new_size
    )


@_support_point.register(TableRV)
def _typical_row(op: TableRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    row = [column.codes[0] if column.levels else column.median for column in op.prior.columns.all]
    return pt.broadcast_to(np.array(row), rv.shape)


@encode_rows.register(TableRV)
def _encode(op: TableRV, data: Any) -> np.ndarray:
    return op.prior.columns.encode(data, may_be_encoded=True)


@marginalises_gaps.register(TableRV)
def _takes_gaps(op: TableRV) -> bool:
    return True
