"""The log-probability of orders, with the options along the last axis."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.normalizer import as_matrix, broadcast_rows
from pymc_simplex._perturbed.argmax.kernels.race import LOG_RANKING
from pymc_simplex._perturbed.argmax.race import Race
from pymc_simplex._perturbed.noise.description import IndependentNoise
from pymc_simplex._perturbed.noise.kernels.formulas import GUMBEL
from pymc_simplex._perturbed.rankings.kernels.ranking import ranking
from pymc_simplex._perturbed.rankings.plackett_luce import PlackettLuce
from pymc_simplex._perturbed.rankings.ranks import Ties
from pymc_simplex._perturbed.scores import checked, is_common, located, standardized

_ALL = np.iinfo(np.int32).max


class Ranking(Race):
    """Observes orders of shape (rows, places), padded with -1."""

    kernel = staticmethod(ranking)


def log_ranking(
    x: TensorVariable, noise: IndependentNoise, order: TensorVariable, top: int | None
) -> TensorVariable:
    """Return the log-probability of an order whose entries after the first `top` are the worst."""
    x, order = broadcast_rows(located(x, noise), order.astype("int64"))
    if top is None and is_common(noise, GUMBEL):
        log_p, _ = PlackettLuce()(as_matrix(standardized(x, noise)), as_matrix(order))
    else:
        log_p = Ranking(LOG_RANKING).of(x, noise, as_matrix(order), _ALL if top is None else top)
        log_p = log_p.squeeze(1)
    return checked(log_p.reshape(tuple(x.shape)[:-1]), noise, -np.inf)


def log_tied_ranking(
    x: TensorVariable, noise: IndependentNoise, order: TensorVariable, top: int | None, ties: Ties
) -> TensorVariable:
    """Do as `log_ranking` does, but sum over its orders where a row is the one that was tied."""
    orders, tied_rows = as_matrix(order), np.repeat(ties.rows, ties.counts)
    rows = orders.shape[0]

    def with_copies(tensor: TensorVariable) -> TensorVariable:
        """Add a copy of a tied row for each of its orders, unless all rows are alike."""
        if all(tensor.type.broadcastable[:-1]):
            return as_matrix(tensor)
        matrix = as_matrix(broadcast_rows(tensor, order)[0])
        return pt.concatenate([matrix, matrix[tied_rows]])

    fields = {name: with_copies(getattr(noise, name)) for name in ("location", "scale", "which")}
    all_orders = pt.concatenate([orders, ties.orders])
    log_p = log_ranking(with_copies(x), noise._replace(**fields), all_orders, top)
    # Each tied row gathers its orders in a line, which is padded with its first.
    starts, way = np.cumsum(ties.counts) - ties.counts, np.arange(ties.counts.max())
    is_counted = way < ties.counts[:, None]
    lines = log_p[rows:][starts[:, None] + way * is_counted] + np.where(is_counted, 0, -np.inf)
    is_observed = pt.eq(orders[ties.rows], ties.orders[starts]).all(-1)
    sums = pt.where(is_observed, pt.logsumexp(lines, axis=-1), log_p[ties.rows])
    return log_p[:rows][ties.rows].set(sums).reshape(tuple(order.shape)[:-1])
