"""The Op for the top of an order under Gumbel noise of one scale."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.likelihood_op import LikelihoodOp
from pymc_simplex._perturbed.rankings.kernels.plackett_luce import plackett_luce


class PlackettLuce(LikelihoodOp):
    """Its observations are orders of shape (rows, places), padded with -1."""

    kernel = staticmethod(plackett_luce)

    def definition(self, x: TensorVariable, orders: TensorVariable) -> list[TensorVariable]:
        offered = x > -np.inf
        is_filled = pt.arange(orders.shape[1]) < pt.neq(orders, -1).sum(-1, keepdims=True)
        # These have the axes (rows, places, options).
        picked = pt.eq(orders[..., None], pt.arange(x.shape[1]))
        is_left = offered[:, None] & pt.eq(picked.astype("int32").cumsum(1), picked)
        scores = pt.where(is_filled[..., None], pt.where(is_left, x[:, None], -np.inf), 0)
        log_shares = pt.special.log_softmax(scores, axis=-1)
        is_possible = pt.where(is_filled, (picked & is_left).any(-1), pt.eq(orders, -1)).all(-1)
        log_p = pt.where(is_possible, pt.where(picked, log_shares, 0).sum((1, 2)), -np.inf)
        counted = is_filled[..., None] & is_possible[:, None, None]
        gradient = pt.where(counted, picked - pt.exp(log_shares), 0).sum(1)
        return [pt.where((x < np.inf).all(-1), log_p, np.nan), gradient]
