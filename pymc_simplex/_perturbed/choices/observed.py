"""Reading observed choices, and refusing those that would be misread."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.observed import check_observed, known_length
from pymc_simplex._perturbed.observations import (
    NUMBER_THEM,
    RESHAPE,
    as_whole,
    has_blocks,
    on_offer,
    read_values,
    row_by_row,
)


def read_chosen(name: str, observed: Any, logits: TensorVariable, unsized: TensorVariable) -> Any:
    """Return choices as PyMC should get them. `unsized` has only its parameters' shape."""
    observed, choices = read_values(observed, NUMBER_THEM)
    subject, options = f"the choices observed for {name!r}", known_length(logits.shape[-1])
    if choices is not None and options is not None:
        _refuse_indicators(subject, choices, logits, options)
    check_observed(name, pt.as_tensor(observed), unsized)
    if choices is None or options is None:
        return observed
    if (wrong := choices[(choices < 0) | (choices >= options)]).size:
        raise ValueError(f"{subject} must be from 0 to {options - 1}, got {wrong[0]:g}")
    if (offered := on_offer(logits)) is not None:
        offered, rows = row_by_row(subject, offered, choices[..., None])
        is_absent = (rows == np.arange(options)) & ~offered
        if is_absent.any():
            row, option = np.argwhere(is_absent)[0]
            raise ValueError(
                f"{subject} have option {option} in row {row}, where its logit is -inf"
            )
    return as_whole(observed)


def _refuse_indicators(
    subject: str, choices: np.ndarray, logits: TensorVariable, options: int
) -> None:
    is_binary, count = np.isin(choices, (0, 1)).all(), choices.size
    if logits.ndim == 1 and choices.ndim == 1 and count > 1:
        has_flags = is_binary and count == options > 4
        if has_flags or has_blocks(choices, options):
            raise ValueError(f"the logits are one row of {options} options. {RESHAPE}")
    is_one_hot = is_binary and choices.shape[-1:] == (options,) and (choices.sum(-1) == 1).all()
    if is_one_hot and options > 1 and choices.ndim >= max(logits.ndim, 2):
        raise ValueError(f"{subject} are one-hot rows; turn them into numbers with argmax(axis=-1)")
