"""A linear map that JAX is given together with its transpose.

`jax.custom_vjp` would do for gradients, but it rules out `jax.jvp` and `jax.hessian`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

type Arrays = Sequence[jax.Array]
type Function = Callable[..., Arrays]

_primitive = Primitive("simplex_linear_map")
_primitive.multiple_results = True


def linear_map(maps: tuple[Function, Function], fixed: Arrays, x: Arrays, like: Arrays) -> Arrays:
    """Return `maps[0](*fixed, *x)`, which is shaped `like` this. `maps[1]` is its transpose."""
    types = tuple(ShapedArray(array.shape, array.dtype) for array in like)
    return _primitive.bind(*fixed, *x, maps=maps, split=len(fixed), types=types)


def _evaluate(*arrays: jax.Array, maps: Any, **_: Any) -> Arrays:
    return maps[0](*arrays)


def _transpose(cotangents: Any, *arrays: Any, maps: Any, split: int, **_: Any) -> Any:
    return [None] * split + maps[1](*arrays[:split], *map(ad.instantiate_zeros, cotangents))


def _differentiate(arrays: Any, tangents: Any, **parameters: Any) -> Any:
    function = partial(_evaluate, **parameters)
    return jax.jvp(function, [*arrays], [*map(ad.instantiate_zeros, tangents)])


def _batch(batch: Any, arrays: Any, axes: Any, maps: Any, split: int, types: Any) -> Any:
    if all(axis is None for axis in axes):
        return _primitive.bind(*arrays, maps=maps, split=split, types=types), [None] * len(types)
    pairs, size = zip(arrays, axes, strict=True), batch.size
    stacked = [batching.bdim_at_front(array, axis, size) for array, axis in pairs]
    types = tuple(ShapedArray((size, *kind.shape), kind.dtype) for kind in types)
    results = _primitive.bind(*stacked, maps=tuple(map(jax.vmap, maps)), split=split, types=types)
    return results, [0] * len(types)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, types, **__: types)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate))
ad.primitive_transposes[_primitive] = _transpose
ad.primitive_jvps[_primitive] = _differentiate
batching.fancy_primitive_batchers[_primitive] = _batch
