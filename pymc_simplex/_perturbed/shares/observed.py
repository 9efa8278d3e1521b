"""Reading observed shares, and refusing those that would be misread."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import check_observed, known_length
from pymc_simplex._perturbed.observations import (
    RESHAPE,
    check_column_order,
    check_width,
    on_offer,
    read_values,
    row_by_row,
)


def rounding_allowance(options: Any) -> Any:
    """Return how far from one the sum of shares may be: what rounding to two decimals can do."""
    return pt.minimum(0.005 * options, 0.1) + 1e-6


def read_shares(name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable) -> Any:
    """Return shares as PyMC should get them."""
    subject, options = f"the shares observed for {name!r}", known_length(unsized.shape[-1])
    check_column_order(subject, observed)
    observed, shares = read_values(observed, "pass only the columns of shares")
    if shares is None or options is None:
        return observed
    check_width(subject, shares, options, options, f"the logits have {options} options")
    check_observed(name, pt.as_tensor(observed), unsized)
    offered = on_offer(logits)
    offered, rows = row_by_row(subject, np.ones(1, bool) if offered is None else offered, shares)
    faults = [
        (np.isnan(rows), "a missing value in row {}"),
        (rows < -1e-9, "a negative value in row {}"),
        (rows < 0, "a value just below zero in row {}; round them, so that zeros are exact"),
        ((rows > 0) & ~offered, "a positive value in row {} where the logit is -inf"),
    ]
    for is_wrong, fault in faults:
        if is_wrong.any():
            raise ValueError(f"{subject} have {fault.format(is_wrong.any(-1).argmax())}")
    sums, allowance = rows.sum(-1), rounding_allowance(options).eval(mode="FAST_COMPILE")
    if not (is_off := abs(sums - 1) > allowance).any():
        return observed
    if (abs(sums / 100 - 1) <= allowance).all():
        raise ValueError(f"{subject} are percentages; divide them by 100")
    fault = f"{subject} sum to {sums[is_off][0]:g} in row {is_off.argmax()}, not to 1"
    if shares.ndim == 1 and options > 20 and shares.max() <= 1 < sums[0]:
        raise ValueError(f"{fault}. {RESHAPE}")
    raise ValueError(
        f"{fault}. If they are amounts, divide each row by its total; "
        "if a good is left out, add a column for the rest."
    )
