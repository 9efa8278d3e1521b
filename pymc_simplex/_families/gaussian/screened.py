"""Normal components that tell their mixture to leave out wild cells and copies of rows."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from pymc_simplex._families.copies import is_copy
from pymc_simplex._families.gaussian.screening import Screen
from pymc_simplex._mixture.hooks import counted_rows


class _Screened:
    def __init__(self, *arguments: Any, screen: Screen, is_vector: bool, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.screen, self.is_vector = screen, is_vector


class ScreenedNormalRV(_Screened, NormalRV):
    """A normal distribution with a `Screen`."""

    __props__ = (*NormalRV.__props__, "screen", "is_vector")


class ScreenedMvNormalRV(_Screened, MvNormalRV):
    """A multivariate normal distribution with a `Screen`."""

    __props__ = (*MvNormalRV.__props__, "screen", "is_vector")


def with_screen(normal: TensorVariable, screen: Screen | None, is_vector: bool) -> TensorVariable:
    """Give a `Normal` or `MvNormal` distribution a screen, if there is one."""
    if screen is None:
        return normal
    kind = ScreenedMvNormalRV if normal.owner.op.ndim_supp else ScreenedNormalRV
    op = kind(**normal.owner.op._props_dict(), screen=screen, is_vector=is_vector)
    return op.make_node(*normal.owner.inputs).outputs[1]


@counted_rows.register(ScreenedNormalRV)
@counted_rows.register(ScreenedMvNormalRV)
def _screened_rows(op: _Screened, value: TensorVariable) -> TensorVariable:
    rows, (low, high) = value[..., None] if op.is_vector else value, np.transpose(op.screen.fences)
    is_left_out = (rows < low) | (rows > high)
    if op.screen.drops_copies and rows.ndim == 2:
        is_left_out |= is_copy(rows)[:, None]
    return pt.where(is_left_out[..., 0] if op.is_vector else is_left_out, np.nan, value)
