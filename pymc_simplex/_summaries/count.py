"""The posterior of the number of components, and whether it can be trusted."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats

from pymc_simplex._summaries.fit import Fit, Level, Posterior
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.reading import read_fit_or_weights
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._summaries.weights_fit import WeightsFit
from pymc_simplex._tables.coordinates import index_coordinates

_MOST_R_HAT = 1.01
_MOST_CHAIN_GAP = 0.1
_MOST_MCSE = 0.025
# A model may have too few components if all are in use with this probability, or if its clusters
# usually number this share of them.
_MOST_AT_CAP = 0.02
_CROWDED = 0.8

_FIRST_ROWS = 64
_BY_CHAIN = ("chain", "component")


class CountWarning(UserWarning):
    """The posterior of the number of components can't be taken at face value."""


def count_summary(
    idata: xr.DataTree,
    *,
    warn: bool = True,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Summarise and diagnose the posterior of the number of clusters or components.

    There are two kinds of count: components that are ``"on"`` have a positive weight, and those
    that are ``"filled"`` also hold a row in a draw of the assignments. Neither depends on labels,
    so label switching raises no alarm.

    A model needs no mixture for this: `SparseWeights` in a regression have a count of the first
    kind. Their components keep their identity, so the chains must also agree on which are on.

    Parameters
    ----------
    idata, level, model
        As in `membership`.
    var_name : str, optional
        The observed mixture or the `SparseWeights`, if the model has several.
    warn : bool
        Whether to issue the problems as a warning too.

    Returns
    -------
    Dataset
        `probability` and its Monte Carlo standard error `mcse` have dims ``(kind, count)``, and
        `chain_probability` has ``(kind, chain, count)``. `r_hat` and `ess` are those of `trace`,
        the count in each draw. `prior` is for components that are on, and is simulated unless the
        weights are `SparseWeights`. It is NaN for clusters. The attribute `level` says what was
        counted, and `problems` is empty if there are none. Without a mixture, `inclusion` is the
        probability that a component is on, ``(chain, component)``.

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
    fit = read_fit_or_weights(idata, model, var_name, level)
    disagreement = too_few = ""
    if isinstance(fit, WeightsFit):
        summary, disagreement = _of_weights(fit)
        too_few = cap_problem(summary, fit) if fit.labels_switch else ""
    else:
        summary, too_few = _of_mixture(fit)
    summary = summary.assign_coords(chain=fit.chains, draw=fit.draws)
    problems = []
    if problem := disagreement or sampling_problem(summary):
        problems.append(f"{problem} {fit.longer_advice}")
    if too_few:
        problems.append(f"{too_few} {fit.cap_advice}")
    summary.attrs["problems"] = " ".join(problems)
    if warn and summary.attrs["problems"]:
        warnings.warn(summary.attrs["problems"], CountWarning, stacklevel=2)
    return summary


def tabulate_counts(fit: Fit, with_filled: bool = True) -> xr.Dataset:
    """Tabulate the count of clusters or components that are on, and that of those with rows."""
    traces = {"on": fit.mixture.counts}
    if with_filled:
        traces["filled"] = _filled_counts(fit.mixture, fit.rows)
    return _tabulate(traces, fit.mixture.weights.shape[1], fit.shape).assign_attrs(level=fit.level)


def _tabulate(traces: dict[str, np.ndarray], cap: int, shape: tuple[int, int]) -> xr.Dataset:
    trace = np.stack(list(traces.values())).reshape(-1, *shape)
    counts = np.arange(1, cap + 1)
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
        {"kind": list(traces), "count": counts},
    )


def sampling_problem(summary: xr.Dataset) -> str:
    """Describe any problem that longer chains could cure."""
    by_chain = summary["chain_probability"]
    gap = (by_chain.max("chain") - by_chain.min("chain")).max("count")
    # A count that hardly ever moves can have a high R-hat while every probability is precise.
    disagree = (summary["r_hat"] > _MOST_R_HAT) & (gap > _MOST_CHAIN_GAP)
    if disagree.any():
        kind = summary.sel(kind=disagree.idxmax())
        means = kind["trace"].mean("draw").values.round(2).tolist()
        return (
            f"The chains disagree on the number of {summary.attrs['level']}s: R-hat is "
            f"{kind['r_hat']:.3f}, and their mean counts are {means}."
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


def cap_problem(summary: xr.Dataset, fit: Posterior) -> str:
    """Say whether the posterior would have gone past the largest count."""
    cap = summary.sizes["count"]
    if summary.attrs["level"] == "cluster":
        # One odd shape may take all the components. That matters only if there are many clusters.
        if summary["trace"].sel(kind="on").median() < _CROWDED * cap or fit.count_is_fixed():
            return ""
        return f"The clusters take most of the {cap} components, so the data may have more."
    on, filled = summary["probability"].values[[0, -1], -1]
    # Weights that are never zero keep every component on, whatever the data.
    at_cap = filled if on == 1 else on
    if at_cap <= _MOST_AT_CAP or fit.count_is_fixed():
        return ""
    return (
        f"The model may have too few components: all {cap} are in use with probability "
        f"{at_cap:.2f}, so the data may have more."
    )


def _of_mixture(fit: Fit) -> tuple[xr.Dataset, str]:
    """Summarise the count at the fit's level, and say whether it has too few components."""
    summary = tabulate_counts(fit)
    # Clusters are defined by the rows, so they have no prior of their own.
    prior = fit.count_prior() if fit.level == "component" else np.nan * summary["count"].values
    return summary.assign(prior=("count", prior)), cap_problem(summary, fit)


def _of_weights(fit: WeightsFit) -> tuple[xr.Dataset, str]:
    """Summarise the count, and say whether the chains disagree on which components are on."""
    summary = _tabulate({"on": np.count_nonzero(fit.weights, axis=1)}, len(fit.labels), fit.shape)
    summary = summary.assign(prior=("count", fit.count_prior())).assign_attrs(level="component")
    if fit.labels_switch:
        return summary, ""
    return summary.assign(inclusion=_inclusion(fit)), _inclusion_problem(fit)


def _inclusion(fit: WeightsFit) -> xr.DataArray:
    on = (fit.weights > 0).reshape(*fit.shape, -1)
    return xr.DataArray(on.mean(axis=1), index_coordinates(fit.labels, "component"), _BY_CHAIN)


def _inclusion_problem(fit: WeightsFit) -> str:
    """Notice chains that agree on how many components are on, but not on which."""
    inclusion = _inclusion(fit).values
    on = (fit.weights > 0).T.reshape(-1, *fit.shape)
    gaps = np.ptp(inclusion, axis=0)
    for k in np.argsort(-gaps):
        if gaps[k] > _MOST_CHAIN_GAP and _r_hat(on[k].astype(int)) > _MOST_R_HAT:
            return (
                "The chains disagree on which components are on: their probabilities for "
                f"{fit.labels.tolist()[k]!r} are {inclusion[:, k].round(2).tolist()}."
            )
    return ""


def _filled_counts(mixture: MixtureDraws, rows: DataRows) -> np.ndarray:
    """Draw assignments, and stop early in each draw whose components all have a row."""
    rng = np.random.default_rng(0)
    components = mixture.components_on(np.arange(len(mixture.counts)))
    filled = np.zeros(components.shape, bool)
    stops = [stop for stop in _FIRST_ROWS * 8 ** np.arange(5) if stop < len(rows)]
    for positions in np.split(rng.permutation(len(rows)), stops):
        (draws,) = np.nonzero(filled.sum(axis=1) < mixture.counts)
        if len(draws):
            filled[draws] |= mixture.sizes(rows.take(positions), draws, components[draws], rng) > 0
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
