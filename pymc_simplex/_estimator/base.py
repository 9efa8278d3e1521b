"""What the estimators share: the way from a table to its labels, and prediction."""

import json
import numbers
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import threadpool_limits

from pymc_simplex._estimator.clean_table import CleanTable
from pymc_simplex._estimator.progress import Monitor
from pymc_simplex._estimator.rounds import Start
from pymc_simplex._estimator.sampling import Chains, Plan
from pymc_simplex._estimator.stability import mean_jaccards
from pymc_simplex._estimator.weights import WeightType, in_order_of, read_weights
from pymc_simplex._summaries.count import CountWarning, cap_problem, tabulate_counts
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.saved_fit import CLUSTER_NAMES, saved_fit
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._summaries.weights import share_draws
from pymc_simplex._tables.frames import Frame, is_labelled, read_frame
from pymc_simplex._weights import log_count_probabilities

# PyTensor changes its global settings while it compiles, and threads would restore the wrong ones.
_PYTENSOR_LOCK = threading.Lock()
_FEWEST_DRAWS = 4  # for R-hat


class SampledMixture(BaseEstimator):
    """A subclass brings its model, through the first five methods."""

    n_components: int
    count_prior: Any
    n_draws: Any
    max_rounds: Any
    n_jobs: int | None
    progressbar: Any
    random_state: Any
    idata_: xr.DataTree
    labels_: np.ndarray

    def _clean(self, frame: Frame, repeats: np.ndarray) -> CleanTable:
        """Turn the user's cells into the numbers that the model takes."""
        raise NotImplementedError

    def _plan(self, table: CleanTable, log_count_prior: np.ndarray) -> Plan:
        """Scale the prior to the table, and say how long the chains are to run."""
        raise NotImplementedError

    @staticmethod
    def _rounds(plan: Plan, start: Start) -> Iterator[xr.Dataset]:
        """Sample, and go on sampling for as long as more is asked for."""
        raise NotImplementedError

    def _group(
        self, idata: xr.DataTree, table: CleanTable, plan: Plan, seed: int, is_last: bool
    ) -> tuple[xr.DataTree, str, bool]:
        """Return the tree with its clusters, any problem, and whether to stop sampling.

        The clusters may be left out if another round is to follow.
        """
        raise NotImplementedError

    def _describe(self, fit: Fit, labelling: Labelling) -> dict[str, Any]:
        """Return `labels_`, and the attributes that only this estimator has."""
        raise NotImplementedError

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
        for warning in self._fit_quietly(X, sample_weight, weight_type):
            warnings.warn(warning, stacklevel=2)
        return self

    def _fit_quietly(self, X: Any, sample_weight: Any, weight_type: WeightType) -> list[Warning]:
        self._check_parameters()
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        # The matrices are small, so more threads of BLAS would only spin on the chains' cores.
        with Monitor(self.progressbar) as monitor, threadpool_limits(1, "blas"):
            # 1. Read the table.
            frame = self._read(X, least_rows=2)
            repeats, weights = read_weights(in_order_of(X, sample_weight), weight_type, frame.cells)
            table = self._clean(frame, repeats)
            table = replace(table, constants=table.constants | weights)

            # 2. Sample components, and 3. group them, in further rounds until that is settled.
            with _PYTENSOR_LOCK:
                log_count_prior = log_count_probabilities(self.count_prior, self._most_components())
            plan, rng = self._plan(table, log_count_prior), np.random.default_rng(seed)
            start, n_rounds = partial(Chains, rng=rng, n_jobs=self.n_jobs, monitor=monitor), 0
            for posterior in self._rounds(plan, start):
                monitor.begin("Grouping the components")
                idata, n_rounds = table.with_draws(posterior, plan.log_count_prior), n_rounds + 1
                is_last = n_rounds == plan.max_rounds
                idata, problem, is_settled = self._group(idata, table, plan, seed, is_last)
                if is_settled:
                    break

            # 4. Describe the clusters.
            monitor.begin("Describing the clusters")
            fit = saved_fit(idata)
            labelling = Labelling(fit)
            counts = tabulate_counts(fit, with_filled=fit.level == "component")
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
        found: list[Warning] = [ConvergenceWarning(problem)] if problem else []
        if too_few := cap_problem(counts, fit):
            found.append(CountWarning(f"{too_few} {fit.cap_advice}"))
        return found

    def _check_parameters(self) -> None:
        check_scalar(self.n_components, "n_components", numbers.Integral, min_val=1)
        if self.max_rounds is not None:
            check_scalar(self.max_rounds, "max_rounds", numbers.Integral, min_val=1)
        if self.n_draws is not None:
            check_scalar(self.n_draws, "n_draws", numbers.Integral, min_val=_FEWEST_DRAWS)

    def _most_components(self) -> int:
        return self.n_components

    def fit_predict(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        weight_type: WeightType = None,
    ) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, y, sample_weight, weight_type).labels_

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

    def name_clusters(self, names: Iterable[str] | Mapping[int, str]) -> Self:
        """Name the clusters in `idata_`, and so in every summary and plot.

        `names` has one for each cluster in order, or maps some of their numbers to names.
        `labels_` and `predict` keep the numbers, which are positions in `cluster_names_`.
        """
        check_is_fitted(self, "labels_")
        count = self._labelling.count
        if isinstance(names, Mapping | pd.Series):
            if unknown := set(names.keys()) - set(range(count)):
                raise ValueError(f"the clusters are numbered 0 to {count - 1}, got {unknown}")
            names = [names.get(k, name) for k, name in enumerate(self.cluster_names_)]
        names = [names] if isinstance(names, str) else list(map(str, names))
        if not len(names) == len(set(names)) == count:
            raise ValueError(f"names must be {count} different ones, one a cluster; got {names}")
        self.idata_.posterior.attrs[CLUSTER_NAMES] = json.dumps(names)
        self._labelling.names = pd.Index(names)
        return self

    @property
    def cluster_names_(self) -> pd.Index:
        """The names of the clusters, or their numbers until they are named."""
        check_is_fitted(self, "labels_")
        return self._labelling.names.rename("cluster")

    def stability(self, n_resamples: int = 20) -> pd.Series:
        """Refit on resamples of the rows, and return each cluster's mean Jaccard index.

        A resample keeps each row with probability 0.63. A cluster is compared with the likest one
        of each refit, on those rows. Hennig (2007) calls it stable above 0.75, and dissolved below
        0.5. The refits follow `n_jobs` and ``joblib.parallel_config``.
        """
        check_is_fitted(self, "labels_")
        check_scalar(n_resamples, "n_resamples", numbers.Integral, min_val=1)
        fit, frame = self._fit, self._fit.frame()
        estimator = clone(self).set_params(n_jobs=1, progressbar=False, max_rounds=1)
        if fit.table_columns is not None:
            estimator.set_params(column_types=[column.type for column in fit.table_columns.all])
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=n_resamples)
        # Refits in threads would otherwise restore one another's limit, and leave it in place.
        with Monitor(self.progressbar) as monitor, threadpool_limits(1, "blas"):
            jaccards = mean_jaccards(
                partial(_refit, estimator, frame),
                self.labels_,
                fit.rows.frequencies,
                self._labelling.count,
                seeds,
                self.n_jobs,
                monitor,
            )
        return pd.Series(jaccards, self.cluster_names_, name="stability")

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
        super().__setstate__(type(self)().get_params() | state)  # A pickle may predate a parameter.
        if "idata_" in state:
            self._fit = saved_fit(self.idata_)
            self._labelling = Labelling(self._fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _refit(
    estimator: SampledMixture, frame: pd.DataFrame, frequencies: np.ndarray, seed: int
) -> np.ndarray:
    estimator = clone(estimator).set_params(random_state=seed)
    estimator._fit_quietly(frame, frequencies, "frequency")
    return estimator.labels_
