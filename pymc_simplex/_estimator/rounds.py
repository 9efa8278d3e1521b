"""The two ways to sample on while an answer is unsure. Each yields a posterior for each round."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from pymc_simplex._estimator.sampling import Chains, Plan
from pymc_simplex._summaries.grouping.cut import PILOT_DRAWS
from pymc_simplex._summaries.tiles import evenly_spread

type Start = Callable[[Plan], Chains]


def longer_chains(plan: Plan, start: Start) -> Iterator[xr.Dataset]:
    """Go on three times as long in each round, for chains that should come to agree."""
    chains = start(plan)
    for done in range(plan.max_rounds):
        chains.restart_those_behind()
        yield chains.sample(thinning=3**done)


def more_chains(plan: Plan, start: Start) -> Iterator[xr.Dataset]:
    """Double the chains in each round, for those that each stay near one of many groupings.

    They are all independent and equally long, and each keeps half as many draws as before.
    """
    yield (posterior := start(plan).sample(thinning=1))
    for _ in range(1, plan.max_rounds):
        n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["draw"]
        kept = evenly_spread(n_draws, max(n_draws // 2, PILOT_DRAWS))
        added = start(replace(plan, n_chains=n_chains, n_draws=len(kept)))
        parts = posterior.isel(draw=kept), added.sample(thinning=plan.n_draws // len(kept))
        posterior = xr.concat([x.drop_vars(["chain", "draw"]) for x in parts], "chain")
        posterior.coords.update({"chain": np.arange(2 * n_chains), "draw": np.arange(len(kept))})
        yield posterior
