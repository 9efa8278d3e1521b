"""Vector code for the logarithms and exponentials that a mixture takes of rows by components.

PyTensor calls the C library for one number at a time, which would be most of a mixture's time
unless it is a plain Gaussian one.
"""

from collections.abc import Iterable

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable, ancestors
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.special import Softmax

from pymc_simplex._mixture.gaussian import GaussianMixture
from pymc_simplex._mixture.kernels.entrywise import EXP, LOG, LOG1P, SOFTPLUS, entrywise
from pymc_simplex._mixture.log_sum import LogSum
from pymc_simplex._ops.kernel_op import KernelOp

#: A mode that includes this tag gets vector code in all of its graph.
VECTOR_CODE = "simplex_vector_code"
CODES = {pt.exp: EXP, pt.log: LOG, pt.log1p: LOG1P, pt.softplus: SOFTPLUS}


class Entrywise(KernelOp):
    """Takes the place of the Op that has a given code in `CODES`, after differentiation."""

    kernel = staticmethod(entrywise)

    def make_node(self, code: int, x: TensorVariable) -> Apply:
        return Apply(self, [pt.as_tensor(code, dtype="int64"), x], [x.type()])


def _replacement(result: TensorVariable) -> TensorVariable | None:
    op, inputs = result.owner.op, result.owner.inputs
    if op in CODES and inputs[0].dtype == result.dtype:
        return Entrywise()(CODES[op], *inputs)
    if isinstance(op, Softmax) and result.ndim == 2 and op.axis == (1,):
        size = inputs[0].shape[1]
        log_sums, shares, _ = LogSum()(pt.ones((1, size)), pt.arange(size), inputs[0].T)
        return pt.where(pt.isinf(log_sums)[:, None], np.nan, shares.T)
    return None


def _is_table(variable: Variable) -> bool:
    kind = variable.type
    is_tensor = isinstance(kind, TensorType)
    return is_tensor and kind.dtype == "float64" and kind.broadcastable.count(False) >= 2


def _replace_behind(fgraph: FunctionGraph, ends: Iterable[Variable]) -> None:
    for variable in list(ancestors(ends)):
        if variable.owner and _is_table(variable) and (new := _replacement(variable)) is not None:
            fgraph.replace(variable, new, reason=VECTOR_CODE)


def _in_mixtures(fgraph: FunctionGraph) -> None:
    mixtures = (node for node in fgraph.toposort() if isinstance(node.op, LogSum | GaussianMixture))
    _replace_behind(fgraph, [variable for node in mixtures for variable in node.inputs])


def _everywhere(fgraph: FunctionGraph) -> None:
    _replace_behind(fgraph, fgraph.outputs)


# After the rewrites that make these functions stable, and before they are fused with others.
for _name, _rewrite, *_tags in [
    ("mixture_vector_code_for_numba", _in_mixtures, "numba"),
    ("mixture_vector_code_for_c", _in_mixtures, "fast_run", "cxx_only"),
    (VECTOR_CODE, _everywhere),
]:
    optdb.register(_name, graph_rewriter(_rewrite), *_tags, position=47)
