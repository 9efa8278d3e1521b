"""Vector code for the logarithms and exponentials that a mixture takes of rows by components.

PyTensor calls the C library for one number at a time, which is three quarters of the time that a
mixture of Student-t components would take. Graphs that have no mixture are left as they are.
"""

import math

import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_simplex._mixture.kernels.entrywise import EXP, LOG, LOG1P, SOFTPLUS, entrywise
from pymc_simplex._mixture.log_sum import LogSum
from pymc_simplex._ops.kernel_op import KernelOp

#: A mode that includes this tag gets vector code in all of its graph.
VECTOR_CODE = "simplex_vector_code"
CODES = {pt.exp: EXP, pt.log: LOG, pt.log1p: LOG1P, pt.softplus: SOFTPLUS}
# A table of parameters gains less from vector code than it loses by not being fused.
_LEAST_SIZE = 256


class Entrywise(KernelOp):
    """Takes the place of the Op that has a given code in `CODES`, after differentiation."""

    kernel = staticmethod(entrywise)

    def make_node(self, code: int, x: TensorVariable) -> Apply:
        return Apply(self, [pt.as_tensor(code, dtype="int64"), x], [x.type()])


def _everywhere(fgraph: FunctionGraph) -> None:
    for node in fgraph.toposort():
        if isinstance(node.op, Elemwise) and node.op in CODES:
            [x] = node.inputs
            is_small = None not in x.type.shape and math.prod(x.type.shape) < _LEAST_SIZE
            if x.dtype == "float64" and x.type.broadcastable.count(False) >= 2 and not is_small:
                fgraph.replace(node.outputs[0], Entrywise()(CODES[node.op], x), reason=VECTOR_CODE)


def _in_mixtures(fgraph: FunctionGraph) -> None:
    if any(isinstance(node.op, LogSum) for node in fgraph.apply_nodes):
        _everywhere(fgraph)


# After the rewrites that make these functions stable, and before they are fused with others.
for _name, _rewrite, *_tags in [
    ("mixture_vector_code_for_numba", _in_mixtures, "numba"),
    ("mixture_vector_code_for_c", _in_mixtures, "fast_run", "cxx_only"),
    (VECTOR_CODE, _everywhere),
]:
    optdb.register(_name, graph_rewriter(_rewrite), *_tags, position=47)
