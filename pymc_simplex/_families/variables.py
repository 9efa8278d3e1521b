"""What the families share in adding their variables to a model."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable


class ArrayTransform(Transform):
    """A transform that the compiled step can apply too, with NumPy in place of PyTensor as `xp`."""

    def pack(self, value: Any, xp: Any = np) -> Any:
        """Turn a variable into unconstrained coordinates."""
        raise NotImplementedError

    def unpack(self, coordinates: Any, xp: Any = np) -> Any:
        """Undo `pack`."""
        raise NotImplementedError

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.pack(value, pt).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.unpack(value, pt).astype(value.dtype)


class Dimensions:
    """The named axes of a family's variables, which are added to the model if they are new."""

    def __init__(self, name: str, shape: Any, dims: Any, n_features: int) -> None:
        self._model = pm.modelcontext(None)
        self._lengths: dict[str, int] = {}
        given = [dims] if isinstance(dims, str) else list(dims or [])
        name = self._model.name_for(name)
        names = [*given, *[f"{name}_component", f"{name}_feature"][len(given) :]]
        self.component, self.feature = names[:2]
        if shape is None and self.component not in self._model.dim_lengths:
            raise ValueError(
                "give the number of components as shape=, or as dims= with coordinates"
            )
        cap, *rest = np.atleast_1d(self._length(self.component) if shape is None else shape)
        if rest not in ([], [n_features]) or len(given) > 2 or cap < 1 or cap != int(cap):
            raise ValueError(
                f"shape must be K or (K, {n_features}) with K at least 1, and dims one or two "
                f"names; got shape={shape} and dims={dims}"
            )
        self.cap = int(cap)
        self.add(self.component, range(self.cap))

    def add(self, dim: str, labels: Sequence[Any]) -> str:
        """Add an axis, or check the length of the model's axis of that name."""
        if dim not in self._model.dim_lengths:
            self._model.add_coord(dim, labels)
        elif self._length(dim) != len(labels):
            raise ValueError(f"dimension {dim!r} has length {self._length(dim)}, not {len(labels)}")
        self._lengths[dim] = len(labels)
        return dim

    def add_second(self, dim: str) -> str:
        """Add a copy of an axis, for the columns of a matrix."""
        return self.add(f"{dim}_bis", self._model.coords.get(dim) or range(self._lengths[dim]))

    def __call__(self, *dims: str) -> dict[str, Any]:
        """Return the keywords that give a variable these axes."""
        return {"dims": dims or None, "shape": tuple(self._lengths[dim] for dim in dims)}

    def _length(self, dim: str) -> int:
        return int(self._model.dim_lengths[dim].eval(mode="FAST_COMPILE"))


def column_coordinates(labels: Sequence[Any] | None, size: int) -> Sequence[Any]:
    """Name columns by their labels as text, or by position if those are missing or repeat."""
    names = list(map(str, labels or ()))
    return names if len(set(names)) == size else range(size)


def warn_of_copies(is_copy: np.ndarray) -> None:
    """Say that a model takes every row as evidence, if some are copies."""
    if len(rows := np.flatnonzero(is_copy).tolist()):
        warnings.warn(
            f"{len(rows)} rows, such as {rows[:5]}, are exact copies of earlier ones. A model "
            "counts each as new evidence, so they may make clusters of their own. Drop them first, "
            "as with DataFrame.drop_duplicates, or use an estimator, which counts them once.",
            stacklevel=3,
        )


def mixed_by_column(
    name: str,
    parameter: Any,
    log_joint: Callable[..., TensorVariable],
    draw: Callable[..., TensorVariable],
    log_probabilities: np.ndarray,
    start: Any,
    **kwargs: Any,
) -> TensorVariable:
    """Add a (components, columns) variable whose prior picks one of a few options for each column.

    `log_probabilities` and `log_joint(value, parameter)` are (columns, options), and the options
    are summed out. `draw(options, parameter)` draws the value given each column's option.
    """

    def dist(parameter: TensorVariable, size: Any) -> TensorVariable:
        options = pm.Categorical.dist(np.exp(log_probabilities))
        return draw(options, parameter).astype(pytensor.config.floatX)

    def logp(value: TensorVariable, parameter: TensorVariable) -> TensorVariable:
        return pt.logsumexp(log_joint(value, parameter), axis=-1).sum()

    def support_point(rv: TensorVariable, size: Any, parameter: Any) -> TensorVariable:
        return pt.broadcast_to(start, kwargs["shape"]).astype(rv.dtype)

    functions = {"dist": dist, "logp": logp, "support_point": support_point}
    return pm.CustomDist(name, parameter, signature="(a)->(k,d)", **functions, **kwargs)
