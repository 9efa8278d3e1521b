"""`PerturbedRanking`: the distribution of the order of noisy scores."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, _support_point
from pymc.distributions.shape_utils import convert_dims
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._ops.observed import known_length
from pymc_simplex._perturbed.noise.description import as_independent, describe_independent
from pymc_simplex._perturbed.noise.kernels.formulas import GUMBEL
from pymc_simplex._perturbed.random_variable import NoisyScoresRV, as_logits, check_noise_length
from pymc_simplex._perturbed.rankings.likelihood import log_ranking, log_tied_ranking
from pymc_simplex._perturbed.rankings.observed import read_orders
from pymc_simplex._perturbed.rankings.ranks import Ties, orders_from_ranks
from pymc_simplex._perturbed.scores import shifted

MOST_PLACES = 500


class PerturbedRankingRV(NoisyScoresRV):
    name = "perturbed_ranking"
    _print_name = ("PerturbedRanking", "\\operatorname{PerturbedRanking}")

    @staticmethod
    def observe(totals: TensorVariable, **settings: Any) -> TensorVariable:
        top, bottom, options = settings["top"], settings["bottom"], totals.shape[-1]
        offered = (totals > -np.inf).sum(-1, keepdims=True)
        order = pt.argsort(-totals, axis=-1)
        place = column = pt.arange(options if top is None else top + bottom)
        if top is not None:
            place = column + (column >= top) * pt.maximum(offered - top - bottom, 0)
            order = pt.take_along_axis(order, pt.minimum(place, options - 1), axis=-1)
        return pt.where((place < offered) & ~pt.isnan(totals).any(-1, keepdims=True), order, -1)


class PerturbedRanking(Discrete):
    r"""The order of the logits, from the best down, once independent noise is added to each.

    .. math::

        P(y) = P\left[u_{y_1} > u_{y_2} > \cdots > u_{y_K}\right], \qquad
        u_j = \text{logits}_j + \varepsilon_j

    Normal noise gives Thurstone's model, and Gumbel noise the Plackett-Luce model, which is also
    called the rank-ordered logit. The error in logp is below 1e-8.

    A value is an *order*: the options' numbers, from 0, beginning with the best. It is not a list
    of ranks. The order ``[2, 0, 1]`` says that option 2 won, and its ranks are ``[2, 3, 1]``.

    Parameters
    ----------
    logits : tensor_like
        Scores, with the K options along the last axis. ``-inf`` marks an option that took no part
        in that row. A row with fewer options than places lists them all, and is padded with -1.
    noise : str or unnamed distribution, default "normal"
        A name or a continuous, univariate ``pm.X.dist(...)``, as for `perturbed_argmax`.
    top : int, optional
        How many of the best options are listed. By default the whole order is, unless `bottom` is
        given. Without `bottom`, a row may stop early, padded with -1: the options that it leaves
        out are then behind those that it lists.
    bottom : int, default 0
        How many of the worst options are listed after those, ending with the very worst.
    observed_ranks : array_like, optional
        In place of `observed`: a rank for each option, with the best lowest, and NaN for an option
        that has none. Only their order matters, so finishing times serve too. Equal ranks are a
        tie, whose probability is the sum over the orders that break it, up to 720 in a row.

    Examples
    --------
    >>> import pymc as pm
    >>> order = PerturbedRanking.dist([1.0, 0.0, -1.0])
    >>> pm.logp(order, [2, 0, 1]).exp().eval().round(4)
    np.float64(0.0315)

    The best and the worst of four, from two people:

    >>> with pm.Model():
    ...     worth = pm.ZeroSumNormal("worth", shape=4)
    ...     y = PerturbedRanking("y", worth, top=1, bottom=1, observed=[[1, 3], [0, 3]])
    """

    rv_type = PerturbedRankingRV
    rv_op = PerturbedRankingRV.rv_op

    def __new__(
        cls,
        name: str,
        logits: TensorLike,
        noise: str | TensorVariable = "normal",
        top: int | None = None,
        bottom: int = 0,
        *,
        observed: Any = None,
        observed_ranks: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        logits = as_logits(logits)
        if observed_ranks is not None:
            if observed is not None:
                raise ValueError(
                    "pass either observed, for orders, or observed_ranks, but not both"
                )
            top = _check_places(logits, top, bottom)
            observed, kwargs["ties"] = orders_from_ranks(name, observed_ranks, logits, top, bottom)
        if observed is not None:
            own_dim = (convert_dims(kwargs.get("dims")) or (None,))[-1]
            unsized = cls.dist(logits, "gumbel", top, bottom)
            observed = read_orders(name, observed, logits, unsized, own_dim)
        return super().__new__(cls, name, logits, noise, top, bottom, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        logits: TensorLike,
        noise: str | TensorVariable = "normal",
        top: int | None = None,
        bottom: int = 0,
        *,
        ties: Ties | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        logits, draws = as_logits(logits), as_independent(noise, "PerturbedRanking")
        check_noise_length(logits, draws, "the noise")
        # An order adds up the table's errors over all its options, often far in the tails.
        described = describe_independent(draws, is_fine=True)
        top = _check_places(logits, top, bottom)
        places = (known_length(logits.shape[-1]) or 0) if top is None else top + bottom
        if places > MOST_PLACES and described.family != GUMBEL:
            raise ValueError(
                f"an order may list at most {MOST_PLACES} options, got {places}. Set top to the "
                'greatest number ranked in a row, or use noise="gumbel", which has no limit.'
            )
        settings = {"top": top, "bottom": bottom, "ties": ties}
        return super().dist([logits, draws], noise=described, **settings, **kwargs)


def _check_places(logits: TensorVariable, top: int | None, bottom: int) -> int | None:
    """Return how many of the best options an order lists, or None if it lists every option."""
    for name, count in [("top", 0 if top is None else top), ("bottom", bottom)]:
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(f"{name} must be a whole number that is not negative, got {count!r}")
    options = known_length(logits.shape[-1])
    if top == bottom == 0:
        raise ValueError("top and bottom are both 0, so nothing would be observed")
    if options is not None and (top or 0) + bottom > options:
        raise ValueError(
            f"top and bottom list {(top or 0) + bottom} options, but there are only {options}"
        )
    return 0 if top is None and bottom else top


@_support_point.register(PerturbedRankingRV)
def _order_of_scores(op: PerturbedRankingRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    logits, noise = op.unpack(inputs)
    return pt.full_like(rv, op.observe(shifted(logits, noise.location), **op.settings))


@_logprob.register(PerturbedRankingRV)
def _logp(op: PerturbedRankingRV, values: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    (logits, noise), order = op.unpack(inputs), values[0]
    top, bottom = op.settings["top"], op.settings["bottom"]
    places = logits.type.shape[-1] if top is None else top + bottom
    if order.ndim == 0 or len({places, order.type.shape[-1]} - {None}) > 1:
        raise ValueError(
            f"an order has shape {order.type.shape}, but top and bottom ask for {places} options"
        )
    if (ties := op.settings["ties"]) is not None:
        return log_tied_ranking(logits, noise, order, top if bottom else None, ties)
    return log_ranking(logits, noise, order, top if bottom else None)
