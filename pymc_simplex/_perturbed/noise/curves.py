"""A noise's log CDF and log density, as graphs that never raise and never draw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_remove_check_parameter
from pytensor.compile import Mode
from pytensor.graph import Constant, FunctionGraph, graph_replace
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.shape import ShapeFeature

from pymc_simplex._ops.detach import detach

type Curve = Callable[[TensorVariable], TensorVariable]


class Curves(NamedTuple):
    """Functions of values whose first axis runs over points, and the rest over the batch."""

    log_cdf: Curve
    log_pdf: Curve
    #: Whether the parameters are valid, with the shape of their batch.
    valid: TensorVariable


def curves_of(distribution: TensorVariable) -> Curves:
    """Ask PyMC for the curves. Where it has only the CDF, that is differentiated."""
    anonymous, revealed = detach(distribution)

    def log_cdf(value: TensorVariable) -> TensorVariable:
        return pm.logcdf(anonymous, value)

    def log_pdf(value: TensorVariable) -> TensorVariable:
        try:
            return pm.logp(anonymous, value)
        except NotImplementedError:
            log_f = log_cdf(value)
            return log_f + pt.log(pt.grad(log_f.sum(), value))

    def unchecked(curve: Curve) -> Curve:
        def build(value: TensorVariable) -> TensorVariable:
            stand_in = value.type()
            graph = FunctionGraph(outputs=[curve(stand_in)], copy_inputs=False)
            dfs_rewriter(local_remove_check_parameter).rewrite(graph)
            return graph_replace(graph.outputs[0], revealed | {stand_in: value}, strict=False)

        return build

    origin = pt.zeros((1,) * (distribution.ndim + 1), "float64")
    probe = log_cdf(origin)
    valid = pt.ones(tuple(probe.shape)[1:], "bool")
    for variable in ancestors([probe]):
        if variable.owner and isinstance(variable.owner.op, CheckParameterValue):
            valid &= pt.all(variable.owner.inputs[1:])
    graph = FunctionGraph(outputs=[valid], copy_inputs=False, features=[ShapeFeature()])
    valid = graph_replace(rewrite_graph(graph).outputs[0], revealed, strict=False)
    return Curves(unchecked(log_cdf), unchecked(log_pdf), valid)


def is_constant(curves: Curves) -> bool:
    """Tell whether the curves are the same at every call."""
    probe = curves.log_cdf(pt.zeros((1,) * (curves.valid.ndim + 1), "float64"))
    return all(isinstance(variable, Constant) for variable in graph_inputs([probe]))


def evaluate(graphs: Sequence[TensorVariable]) -> list[TensorVariable]:
    """Turn graphs of constants into constants, without the wait for a compiler."""
    # Folding a loop of constants would compile each of its Ops in C.
    mode = Mode("py", "fast_compile").excluding("scan_constant_folding")
    with np.errstate(all="ignore"):
        values = pytensor.function([], list(graphs), mode=mode)()
    return [pt.constant(value) for value in values]
