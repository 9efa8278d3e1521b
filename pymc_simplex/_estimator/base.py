"""What the estimators share: sampling until the answer is precise, and prediction."""

import numbers
import threading
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from pymc_simplex._estimator.sampling import CHAINS, Chains
from pymc_simplex._estimator.weights import WeightType, read_weights, reweighted, total_weights
from pymc_simplex._sampler.engine.chain import Arrays, Prior
from pymc_simplex._sampler.engine.sweep import Schedule
from pymc_simplex._summaries.count import (
    CountWarning,
    cap_problem,
    sampling_problem,
    summarise_counts,
)
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.joining import JoinedDraws
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import DataRows, evenly_spread
from pymc_simplex._summaries.weights import share_draws
from pymc_simplex._tables.coordinates import storable_coordinates
from pymc_simplex._tables.frames import Frame, is_labelled, read_frame
from pymc_simplex._weights import log_count_probabilities

# PyTensor changes its global settings while it compiles, and threads would restore the wrong ones.
_PYTENSOR_LOCK = threading.Lock()
_ROUND_GROWTH = 3
_LONG_ROUND = 5e6  # Cells times sweeps in each chain, from which a round takes several seconds.
# No chain may put more than this share of the rows in other clusters than all of them together do.
_MOST_DISAGREEMENT, _COMPARED_ROWS, _COMPARED_DRAWS = 0.1, 1000, 50


@dataclass(frozen=True)
class Job:
    """A table made ready for sampling."""

    prior: Prior
    values: np.ndarray  # the user's rows as numbers
    sampled: np.ndarray  # the rows that the chains see, sorted and repeated by their weights
    counts_once: bool  # whether copies and weights are left to a reweighting of the components
    schedule: Schedule
    n_draws: int
    warm_up: int
    dims: dict[str, tuple[str, ...]]  # of each variable that has any, after chain and draw
    coords: dict[str, Any]
    attrs: dict[str, str]  # which mark the tree as this estimator's


class SampledMixture(BaseEstimator):
    """A subclass turns a table into a `Job`, and adds the attributes of its own."""

    n_components: int
    count_prior: Any
    n_draws: Any
    max_rounds: int
    n_jobs: int | None
    progressbar: Any
    random_state: Any
    idata_: xr.DataTree

    def _prepare(self, frame: Frame, weights: np.ndarray) -> Job:
        raise NotImplementedError

    def _describe(self, fit: Fit, labelling: Labelling) -> dict[str, Any]:
        raise NotImplementedError

    def _count_problem(self, counts: xr.Dataset) -> str:
        problem = sampling_problem(counts)
        return problem and f"{problem} Raise max_rounds to sample for longer."

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        weight_type: WeightType = None,
    ) -> Self:
        """Sample the posterior given the rows of `X`. `y` is ignored.

        `weight_type` says what `sample_weight` holds. A ``"survey"`` weight changes whom the
        results describe, and adds no evidence. A ``"frequency"`` stands for that many copies of
        the row. By default, fractions are survey weights, the counts of a table of patterns are
        frequencies, and other whole numbers get a warning that asks.
        """
        check_scalar(self.n_components, "n_components", numbers.Integral, min_val=1)
        check_scalar(self.max_rounds, "max_rounds", numbers.Integral, min_val=1)
        if self.n_draws is not None:
            check_scalar(self.n_draws, "n_draws", numbers.Integral, min_val=CHAINS)
        frame = self._read(X, least_rows=2)
        weights, stored_weights = read_weights(sample_weight, weight_type, frame.cells)
        job = self._prepare(frame, weights)
        with _PYTENSOR_LOCK:
            log_prior = log_count_probabilities(self.count_prior, self.n_components)
        data = _data_groups(frame, job, np.exp(log_prior), stored_weights)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        chains = Chains(job.prior, job.sampled, log_prior, job.n_draws, seed)
        schedule = job.schedule
        for n_rounds in range(1, self.max_rounds + 1):  # noqa: B007
            is_long = job.sampled.size * schedule.sweeps * job.n_draws >= _LONG_ROUND
            is_shown = is_long if self.progressbar == "auto" else bool(self.progressbar)
            chains.run(schedule, job.warm_up, self.n_jobs, is_shown)
            idata = _tree(chains.draws, job, data, weights)
            fit = read_fit(idata)
            counts = summarise_counts(fit.mixture, fit.rows, fit.shape)
            labelling = Labelling(fit)
            if not (problem := _grouping_problem(fit, labelling) or self._count_problem(counts)):
                break
            schedule = schedule._replace(sweeps=_ROUND_GROWTH * schedule.sweeps)
        if isinstance(fit.mixture, JoinedDraws):  # A saved tree then keeps its clusters.
            clusters = fit.mixture.cluster_of.reshape(*fit.shape, -1).astype("int16")
            idata.posterior["cluster_of"] = idata.posterior["w"].copy(data=clusters)
        if problem:
            pooled = "The results pool all the chains, and so include this uncertainty."
            warnings.warn(f"{problem} {pooled}", ConvergenceWarning, stacklevel=2)
        if too_few := cap_problem(counts, fit):
            warnings.warn(f"{too_few} {fit.cap_advice}", CountWarning, stacklevel=2)

        fitted = self._describe(fit, labelling) | {
            "idata_": idata,
            "n_clusters_": labelling.count,
            "count_posterior_": counts["probability"].sel(kind="on").to_series(),
            "count_mcse_": counts["mcse"].sel(kind="on").to_series(),
            "weights_": share_draws(fit, labelling).mean(axis=0),
            "converged_": not problem,
            "n_rounds_": n_rounds,
            "n_features_in_": frame.cells.shape[1],
        }
        if frame.has_names and all(isinstance(label, str) for label in frame.cells):
            fitted["feature_names_in_"] = frame.cells.columns.to_numpy(object)
        # Nothing has changed until now, so a fit that is refused or interrupted leaves the old one.
        kept = {name: value for name, value in vars(self).items() if name != "feature_names_in_"}
        self.__dict__ = kept | fitted | {"_fit": fit, "_labelling": labelling}
        return self

    def fit_predict(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        weight_type: WeightType = None,
    ) -> np.ndarray:
        """Fit, and return `labels_`."""
        return vars(self.fit(X, y, sample_weight, weight_type))["labels_"]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probability of each cluster, as `membership` computes it."""
        rows = self._new_rows(X)
        return self._labelling.membership(rows).T

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's log predictive density, averaged over the draws of every count."""
        rows = self._new_rows(X)
        return self._fit.components.log_mean_density(rows)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _read(self, X: Any, least_rows: int) -> Frame:
        """Read a table, with scikit-learn's errors for the shape and type of a bare array."""
        if not (is_labelled(X) or np.ma.isMaskedArray(X)):
            dtype = None if get_tags(self).input_tags.string else float
            array = check_array(
                X, dtype=dtype, ensure_all_finite=False, ensure_min_samples=least_rows
            )
            X = X if isinstance(X, list | tuple) else array
        frame = read_frame(X)
        if (size := len(frame.cells)) < least_rows:
            raise ValueError(f"found {size} sample(s) while a minimum of {least_rows} is required")
        return Frame(frame.cells, frame.has_names)

    def _new_rows(self, X: Any) -> DataRows:
        check_is_fitted(self, "labels_")
        if is_labelled(X):
            return self._fit.new_rows(X)[0]
        frame, expected = self._read(X, least_rows=1), len(self._fit.features)
        if (size := frame.cells.shape[1]) != expected:
            name = type(self).__name__
            raise ValueError(
                f"X has {size} features, but {name} is expecting {expected} features as input."
            )
        return self._fit.new_rows(frame)[0]

    def __getstate__(self) -> dict[str, Any]:
        """Store only what is public. The rest follows from `idata_`."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("_fit", "_labelling")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "idata_" in state:
            self._fit = read_fit(self.idata_)
            self._labelling = Labelling(self._fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _data_groups(
    frame: Frame, job: Job, count_prior: np.ndarray, weights: dict[str, Any]
) -> dict[str, xr.Dataset]:
    coords = storable_coordinates(frame.cells.index) | storable_coordinates(
        frame.cells.columns, "feature"
    )
    constants = xr.Dataset(
        {"count_prior": ("count", count_prior)}, {"count": 1 + np.arange(len(count_prior))}
    )
    return {
        "observed_data": xr.Dataset({"y": (("row", "feature"), job.values)}, coords),
        "constant_data": constants.assign(weights),
    }


def _tree(draws: Arrays, job: Job, data: dict[str, xr.Dataset], weights: np.ndarray) -> xr.DataTree:
    variables = {
        f"c_{name}": (("chain", "draw", *job.dims.get(name, ())), x)
        for name, x in draws.items()
        if name != "w"
    }
    axes = "chain", "draw", "component"
    coords = job.coords | dict(zip(axes, map(np.arange, draws["w"].shape), strict=True))
    posterior = xr.Dataset({"w": (axes, draws["w"])} | variables, coords, job.attrs)
    idata = xr.DataTree.from_dict({"posterior": posterior} | data)
    if job.counts_once:
        scaled = reweighted(read_fit(idata).components, *total_weights(job.values, weights))
        draws["w"][...] = scaled.reshape(draws["w"].shape)
    return idata


def _grouping_problem(fit: Fit, labelling: Labelling) -> str:
    """Notice chains that agree on the count but have found different clusters."""
    rows = fit.rows.take(evenly_spread(len(fit.rows), _COMPARED_ROWS))
    memberships = np.array(
        [
            fit.mixture.mean_probabilities(rows, draws, labelling.components(draws))[
                : labelling.count
            ]
            for draws in fit.thinned(_COMPARED_DRAWS)
        ]
    )
    moved = np.nanmean(abs(memberships - memberships.mean(axis=0)).sum(axis=1), axis=1).max() / 2
    if not moved > _MOST_DISAGREEMENT:
        return ""
    return (
        f"The chains disagree on the clusters: one puts {moved:.0%} of the rows elsewhere. "
        "The data support several groupings; fewer columns usually give a clearer one."
    )
