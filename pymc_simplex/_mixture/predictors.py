"""Normal and logit components whose means or utilities are linear in the data, on one kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.pytensorf import resolve_shapes
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV, NormalRV

from pymc_simplex._mixture.gaps import is_complete
from pymc_simplex._mixture.groups import add_by_group, numbered
from pymc_simplex._mixture.kernels.predictors import predictor_gradients, predictor_logps
from pymc_simplex._mixture.linear import Predictor, laid_out, linear_terms, link_of, logits_of
from pymc_simplex._mixture.lookup import LookUp
from pymc_simplex._mixture.parameters import has_density_of
from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.observed import known_value

_NO_CHOICES = pt.constant(np.zeros((0, 0)))


def _logps_by_definition(*inputs: TensorVariable) -> TensorVariable:
    data, coefficients, offsets, choices = inputs
    predictors = offsets[..., None] + (coefficients[..., None] * data).sum(2)
    if choices.type.shape[0] == 0:
        return -(predictors**2).sum(1) / 2
    is_chosen = pt.eq(choices, pt.arange(data.shape[0])[:, None])
    logps = pt.where(is_chosen, pt.special.log_softmax(predictors, axis=1), 0).sum(1)
    return pt.where(is_chosen.any(0) | pt.isnan(choices), logps, -np.inf)


class PredictorLogps(KernelOp):
    """The inputs and output of the kernel `predictor_logps`."""

    kernel = staticmethod(predictor_logps)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        shape = inputs[2].type.shape[0], inputs[0].type.shape[2]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape)])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[2][0], shapes[0][2])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [True], [False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [_logps_by_definition(*inputs)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        in_data, _, _, in_choices = super().pullback(inputs, outputs, cotangents)
        return [in_data, *PredictorGradients()(*inputs, *cotangents), in_choices]


class PredictorGradients(KernelOp):
    """The inputs and outputs of the kernel `predictor_gradients`."""

    kernel = staticmethod(predictor_gradients)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [inputs[1].type(), inputs[2].type()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[1], shapes[2]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 2] * 3 + [[False] * 2, [True] * 2]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        data, coefficients, offsets, choices, cotangents = inputs
        free = [coefficients.copy(), offsets.copy()]
        return pt.grad(
            None, free, known_grads={_logps_by_definition(data, *free, choices): cotangents}
        )


def _evaluate(
    predictor: Predictor, choices: TensorVariable, chosen: TensorVariable
) -> TensorVariable:
    data, coefficients, offsets = predictor
    return PredictorLogps()(data, coefficients[chosen], offsets[chosen], choices)


def _once_for_equal_rows(
    utilities: Predictor, choices: TensorVariable, chosen: TensorVariable
) -> TensorVariable:
    """Evaluate a logit. Surveys and shops put the same options before many people."""
    data = utilities.data
    if isinstance(data, Constant) and isinstance(choices, Constant) and data.data.size:
        cells = np.vstack([*data.data, choices.data]).T.copy()
        rows = cells.view(f"V{cells[0].nbytes}").ravel()
        _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
        if len(firsts) < 0.7 * len(rows):
            distinct = utilities._replace(data=laid_out(data[..., firsts]))
            logps = _evaluate(distinct, laid_out(choices[:, firsts]), chosen)
            return LookUp()(logps, pt.constant(places[None]))
    return _evaluate(utilities, choices, chosen)


def _utilities(batch: TensorVariable) -> TensorVariable | None:
    op, p = batch.owner.op, batch.owner.inputs[-1]
    if has_density_of(op, CategoricalRV):
        return logits_of(p)
    if has_density_of(op, BernoulliRV):
        link, log_odds = link_of(p)
        return log_odds[..., None] * np.arange(2.0) if link == pt.sigmoid else None
    return None


def logit_logps(
    batch: TensorVariable,
    value: TensorVariable,
    groups: TensorVariable | None,
    chosen: TensorVariable,
) -> TensorVariable | None:
    """Return the units' log masses, if `batch` is a logit with linear utilities."""
    logits = _utilities(batch) if value.ndim == 1 else None
    if logits is None or logits.ndim != 3 or not (terms := linear_terms(logits, 0, 1)):
        return None
    shape = resolve_shapes([value.shape[0], batch.shape[-1], logits.shape[2]])
    choices = laid_out(value[None].astype("float64"))
    return add_by_group(_once_for_equal_rows(Predictor.of(terms, shape), choices, chosen), groups)


def _offsets_as_data(predictor: Predictor, counted: TensorVariable) -> Predictor:
    """Make every predictor zero in the (columns, rows) that are not `counted`."""
    data, coefficients, offsets = predictor
    data = pt.concatenate([data, pt.ones((data.shape[0], 1, data.shape[2]))], axis=1)
    return Predictor(
        laid_out(pt.where(counted[:, None], data, 0)),
        pt.concatenate([coefficients, offsets[..., None]], axis=2),
        disconnected_grad(pt.zeros_like(offsets)),
    )


def _triangles(data: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Replace the rows of each group with as many rows as there are terms, keeping every square.

    With the group's data as `Q R`, the sum of squares of `data @ b` is that of `R @ b`. Unlike a
    matrix of cross products, `R` loses no digits when the residuals are small beside the data.
    """
    n_columns, n_terms, _ = data.shape
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, triangles = sizes.cumsum() - sizes, np.zeros((len(sizes), n_columns, n_terms, n_terms))
    for size in np.unique(sizes):
        (members,) = np.nonzero(sizes == size)
        rows = data[..., order[starts[members, None] + np.arange(size)]]
        triangles[members, :, :size] = np.linalg.qr(rows.transpose(2, 0, 3, 1), mode="r")
    return np.ascontiguousarray(triangles.reshape(len(sizes), -1, n_terms).transpose(1, 2, 0))


def _sums_of_squares(
    residuals: Predictor,
    seen: TensorVariable,
    complete: bool,
    groups: TensorVariable | None,
    chosen: TensorVariable,
) -> TensorVariable:
    """Return minus half of each unit's sum of squares, over the cells that are `seen`."""
    data, coefficients, offsets = masked = _offsets_as_data(residuals, seen)
    if isinstance(data, Constant) and isinstance(groups, Constant):
        (_, n_terms, n_rows), (codes, count) = data.data.shape, numbered(groups)
        is_valid = len(codes.data) == n_rows and np.isfinite(data.data).all()
        if is_valid and count.data * n_terms < n_rows:
            repeated = (pt.repeat(each, n_terms, axis=1) for each in (coefficients, offsets))
            triangles = Predictor(pt.constant(_triangles(data.data, codes.data)), *repeated)
            return _evaluate(triangles, _NO_CHOICES, chosen)
    return add_by_group(_evaluate(residuals if complete else masked, _NO_CHOICES, chosen), groups)


def normal_logps(
    batch: TensorVariable,
    value: TensorVariable,
    groups: TensorVariable | None,
    chosen: TensorVariable,
) -> TensorVariable | None:
    """Return the units' log densities, if `batch` is a Normal with linear means and fixed scales.

    If `value` is a table, its columns are independent items, and they are the batch's last axis.
    """
    if not has_density_of(batch.owner.op, NormalRV):
        return None
    mean, sigma = (pt.atleast_Nd(each, n=value.ndim + 1) for each in batch.owner.inputs[2:])
    n_components = batch.shape[-value.ndim]
    if value.ndim == 1:
        value, mean, sigma = value[:, None], mean[..., None], sigma[..., None]
    if mean.ndim != 3 or not sigma.type.broadcastable[0]:
        return None
    # Subtracting any centre first keeps the digits of data that lies far from the origin.
    known = np.ma.masked_invalid(np.asarray(known_value(value)))
    centres = np.ma.filled(known.mean(0 if known.shape[0] > 1 else None), 0).astype("float64")
    if not (terms := linear_terms((value - centres)[:, None] + (centres - mean), 0, 1)):
        return None
    shape = resolve_shapes([value.shape[0], n_components, value.shape[1]])
    scales = pt.broadcast_to(sigma[0].astype("float64"), shape[1:])
    data, coefficients, offsets = Predictor.of(terms, shape)
    residuals = Predictor(data, coefficients / scales[..., None], offsets / scales)
    log_peaks = -pt.log(scales[chosen]) - np.log(2 * np.pi) / 2

    seen = laid_out(~pt.isnan(value.T))
    if groups is None and is_complete(value):
        logps = _evaluate(residuals, _NO_CHOICES, chosen) + log_peaks.sum(1, keepdims=True)
    else:
        peaks = log_peaks @ laid_out(add_by_group(seen.astype("float64"), groups))
        logps = _sums_of_squares(residuals, seen, is_complete(value), groups, chosen) + peaks
    return check_parameters(logps, sigma > 0, msg="sigma > 0")
