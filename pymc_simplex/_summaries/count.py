"""The posterior of the number of components, and whether it can be trusted."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pytensor.graph import ancestors

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.mixture import DataRows, MixtureDraws
from pymc_simplex._weights import is_sparse_weights, log_count_prior

_MOST_R_HAT = 1.01
_MOST_CHAIN_GAP = 0.1
_MOST_MCSE = 0.025
_MOST_AT_CAP = 0.02

_PRIOR_DRAWS, _PER_ROW_PRIOR_DRAWS = 4_000, 400
_FIRST_ROWS = 512
_BATCH_CELLS = 2**24


class CountWarning(UserWarning):
    """The posterior of the number of components can't be taken at face value."""


def count_summary(
    idata: xr.DataTree,
    *,
    warn: bool = True,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Summarise and diagnose the posterior of the number of components.

    There are two kinds of count: components that are ``"on"`` have a positive weight, and those
    that are ``"filled"`` also hold a row in a draw of the assignments. Neither depends on labels,
    so label switching raises no alarm.

    Parameters
    ----------
    idata, model, var_name
        As in `membership`.
    warn : bool
        Whether to issue the problems as a warning too.

    Returns
    -------
    Dataset
        `probability` and its Monte Carlo standard error `mcse` have dims ``(kind, count)``, and
        `chain_probability` has ``(kind, chain, count)``. `r_hat` and `ess` are those of `trace`,
        the count in each draw. `prior` is for components that are on, and is simulated unless the
        weights are `SparseWeights`. The attribute `problems` is empty if there are none.

    Warns
    -----
    CountWarning
        If the chains disagree, if a probability's standard error exceeds 0.025, or if more than 2%
        of the posterior is at the largest count that the model allows.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> with pm.Model():
    ...     w = ps.SparseWeights("w", shape=3)
    ...     _ = ps.SparseMixture("y", w, pm.Normal.dist([-1, 0, 1]), observed=[-2.0, -1.0, 2.0])
    ...     draws = np.array([[[0.5, 0, 0.5]] * 3 + [[0, 1, 0]]])
    ...     idata = az.from_dict({"posterior": {"w": draws}})
    ...     ps.count_summary(idata, warn=False)["probability"].sel(kind="on").values
    array([0.25, 0.75, 0.  ])
    """
    fit = Fit(idata, model, var_name)
    summary = summarise_counts(fit.mixture, fit.rows, fit.shape)
    summary = summary.assign(prior=("count", _prior(fit)))
    summary = summary.assign_coords(chain=fit.chains, draw=fit.draws)
    cures = {
        sampling_problem(summary): "Sample for longer, and if NUTS samples the weights, add "
        "JumpMoves to help it between counts.",
        cap_problem(summary, fit): "Give the model more components.",
    }
    summary.attrs["problems"] = " ".join(f"{said} {cure}" for said, cure in cures.items() if said)
    if warn and summary.attrs["problems"]:
        warnings.warn(summary.attrs["problems"], CountWarning, stacklevel=2)
    return summary


def summarise_counts(mixture: MixtureDraws, rows: DataRows, shape: tuple[int, int]) -> xr.Dataset:
    """Tabulate both kinds of count, for draws that came as `shape` chains by draws."""
    trace = np.stack([mixture.counts, _filled_counts(mixture, rows)]).reshape(2, *shape)
    counts = np.arange(1, mixture.weights.shape[1] + 1)
    indicators = trace[:, None] == counts[:, None, None]
    probability = indicators.mean(axis=(2, 3))
    indicator_ess = np.array([[_ess(indicator) for indicator in kind] for kind in indicators])
    return xr.Dataset(
        {
            "probability": (("kind", "count"), probability),
            "mcse": (("kind", "count"), np.sqrt(probability * (1 - probability) / indicator_ess)),
            "r_hat": ("kind", [_r_hat(kind) for kind in trace]),
            "ess": ("kind", [_ess(kind) for kind in trace]),
            "chain_probability": (("kind", "chain", "count"), indicators.mean(axis=3).mT),
            "trace": (("kind", "chain", "draw"), trace),
        },
        {"kind": ["on", "filled"], "count": counts},
    )


def sampling_problem(summary: xr.Dataset) -> str:
    """Say what longer chains could cure, if anything."""
    by_chain = summary["chain_probability"]
    gap = (by_chain.max("chain") - by_chain.min("chain")).max("count")
    # A count that hardly ever moves can have a high R-hat while every probability is precise.
    disagree = (summary["r_hat"] > _MOST_R_HAT) & (gap > _MOST_CHAIN_GAP)
    if disagree.any():
        kind = summary.sel(kind=disagree.idxmax())
        means = kind["trace"].mean("draw").values.round(2).tolist()
        return (
            f"The chains disagree on the number of components: R-hat is {kind['r_hat']:.3f}, and "
            f"their mean counts are {means}."
        )
    error = summary["mcse"].max(skipna=False).item()
    if np.isnan(error):
        return "There are too few draws to judge the count."
    if error > _MOST_MCSE:
        return (
            f"The probabilities of the counts are imprecise: their Monte Carlo error is up to "
            f"{error:.3f}, from an ESS of {summary['ess'].min():.0f}."
        )
    return ""


def cap_problem(summary: xr.Dataset, fit: Fit) -> str:
    """Say whether the posterior would have gone past the largest count."""
    cap = summary.sizes["count"]
    on, filled = summary["probability"].sel(count=cap).values
    # Weights that are never zero keep every component on, whatever the data.
    at_cap = filled if on == 1 else on
    if at_cap <= _MOST_AT_CAP or (is_sparse_weights(fit.graph.weights) and _prior(fit)[-1] == 1):
        return ""
    return (
        f"The posterior presses on the cap: all {cap} components are in use with probability "
        f"{at_cap:.2f}, so the data may have more."
    )


def _filled_counts(mixture: MixtureDraws, rows: DataRows) -> np.ndarray:
    """Draw assignments, and stop early in each draw whose components all have a row."""
    rng = np.random.default_rng(0)
    components = mixture.components_on(np.arange(len(mixture.counts)))
    filled = np.zeros(components.shape, bool)
    stops = [stop for stop in _FIRST_ROWS * 16 ** np.arange(3) if stop < len(rows)]
    for positions in np.split(rng.permutation(len(rows)), stops):
        (unsettled,) = np.nonzero(filled.sum(axis=1) < mixture.counts)
        step = max(1, _BATCH_CELLS // len(positions))
        for start in range(0, len(unsettled), step):
            draws = unsettled[start : start + step]
            places = mixture.assignments(rows.take(positions), draws, components[draws], rng)
            for place in range(components.shape[1]):
                filled[draws, place] |= (places == place).any(axis=1)
    return filled.sum(axis=1)


def _ess(trace: np.ndarray) -> float:
    if np.ptp(trace.astype(int)) == 0:
        return float(trace.size)
    return float(array_stats.ess(trace.astype(float), method="mean"))


def _r_hat(trace: np.ndarray) -> float:
    """Compute split R-hat. Ranks add nothing for a bounded count, and folding can erase it."""
    if np.ptp(trace) == 0:
        return 1.0
    half = trace.shape[1] // 2  # Splitting here lets one chain be checked against itself.
    halves = np.concatenate([trace[:, :half], trace[:, trace.shape[1] - half :]])
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats.rhat(halves.astype(float), method="identity"))


def _prior(fit: Fit) -> np.ndarray:
    weights, cap = fit.graph.weights, fit.mixture.weights.shape[1]
    if is_sparse_weights(weights):
        probabilities = pm.math.exp(log_count_prior(weights))
    else:
        on = (weights > 0).any(axis=tuple(range(weights.ndim - 1)))
        probabilities = pm.math.eq(on.sum(), np.arange(1, cap + 1))
    is_random = not set(ancestors([probabilities])).isdisjoint(fit.model.basic_RVs)
    wanted = _PER_ROW_PRIOR_DRAWS if fit.graph.weights_per_row else _PRIOR_DRAWS
    try:
        draws = pm.draw(probabilities, wanted if is_random else 1, 0, mode="FAST_COMPILE")
    except NotImplementedError:  # An improper prior, such as `pm.Flat`, can't be drawn from.
        return np.full(cap, np.nan)
    return draws.reshape(-1, cap).mean(axis=0)
