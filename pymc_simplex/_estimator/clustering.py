"""`BayesianClustering`: the clusters of any table, as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from pymc_simplex._estimator.base import Job, SampledMixture
from pymc_simplex._estimator.weights import repeat_rows
from pymc_simplex._families.table.column_types import ColumnTypes, describe_columns
from pymc_simplex._families.table.scaling import scale_prior
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.saved_fit import TABLE_MARK
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.frames import Frame

_DIMS = {
    "mean": ("component", "measurement"),
    "covariance": ("component", "measurement", "measurement_bis"),
    "rate": ("measurement", "measurement_bis"),
    "sharpness": ("measurement",),
    "bend": ("measurement",),
    "probability": ("component", "answer"),
    "count_mean": ("component", "count_column"),
    "dispersion": ("count_column",),
}
_MOST_DRAWS, _FEWEST_DRAWS = 200, 25
_KEPT_NUMBERS = 5e6  # for the covariances of each chain
_WARM_UP_SWEEPS = 100
_MANY_MEASUREMENTS, _MANY_ROWS = 15, 2000
_MOST_MCSE = 0.05


class BayesianClustering(ClusterMixin, SampledMixture):
    """Find the clusters of a table, how many there are, and how sure all that is.

    The table may mix measurements, counts and categories, and have missing cells. A cluster may be
    skewed, heavy-tailed or flat, and stray rows belong to none. Four chains sample a mixture of
    `TableComponents`, and in each draw the components that overlap are joined into clusters.

    Parameters
    ----------
    column_types : dict or list, optional
        Overrides the types that follow from the table, as in `TableComponents`.
    n_components : int
        The most components that there may be. A cluster may take several.
    count_prior : array_like or distribution, optional
        The prior on the number of components, as in `SparseGaussianMixture`.
    n_draws : int, optional
        The draws that each chain keeps. The default is 200, and less for a large table.
    max_rounds : int
        While the answer is imprecise, the chains go on for another round, three times as long.
        After `max_rounds`, `fit` issues a ``ConvergenceWarning``.
    n_jobs : int, optional
        The threads that run the chains: one by default, and -1 for all processors.
    progressbar : bool or "auto"
        By default, only long rounds show one.
    random_state : int or RandomState, optional

    Attributes
    ----------
    n_clusters_ : int
        The most probable number of clusters.
    count_posterior_, count_mcse_ : Series
        The probability of each number of clusters, and its Monte Carlo standard error.
    labels_ : ndarray of shape (n_samples,)
        Each row's most probable cluster, biggest first, or -1 if it is probably stray.
    stray_probability_ : ndarray of shape (n_samples,)
    weights_ : ndarray of shape (n_clusters,)
    column_types_ : dict
        The type that each column was given.
    idata_ : DataTree
        The draws. The package's summaries and plots take it without a model, also after
        ``to_netcdf`` and reloading.
    converged_ : bool
    n_rounds_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names.

    Examples
    --------
    >>> import pymc_simplex as ps
    >>> from sklearn.datasets import load_iris
    >>> ps.BayesianClustering(random_state=0).fit(load_iris(as_frame=True).data).n_clusters_
    3
    """

    def __init__(
        self,
        column_types: ColumnTypes = None,
        *,
        n_components: int = 40,
        count_prior: Any = None,
        n_draws: int | None = None,
        max_rounds: int = 2,
        n_jobs: int | None = None,
        progressbar: bool | Literal["auto"] = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.column_types = column_types
        self.n_components = n_components
        self.count_prior = count_prior
        self.n_draws = n_draws
        self.max_rounds = max_rounds
        self.n_jobs = n_jobs
        self.progressbar = progressbar
        self.random_state = random_state

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's most probable cluster, or -1 if it is probably stray."""
        rows = self._new_rows(X)
        return _labels(self._fit, self._labelling, rows)[0]

    def _prepare(self, frame: Frame, weights: np.ndarray) -> Job:
        repeats = weights.astype(int)
        repeated = replace(frame, cells=frame.cells.iloc[np.arange(len(weights)).repeat(repeats)])
        columns = describe_columns(repeated, self.column_types)
        values = columns.encode(frame)
        sampled = repeat_rows(values, weights)
        size = int(columns.is_measured.sum())
        is_copy = columns.find_copies(sampled)
        sampled = sampled[~is_copy]
        prior = scale_prior(columns, sampled)
        n_rows, coords = len(prior.arrange(sampled)), columns.coordinates
        schedule = prior.schedule(n_rows)
        # With many measurements, a row is slow to leave a component whose shape it has helped set.
        is_wide = size >= max(_MANY_MEASUREMENTS, len(columns.all) / 2)
        fewest_sweeps = 3 if is_wide and n_rows < _MANY_ROWS else 1
        schedule = schedule._replace(sweeps=max(fewest_sweeps, schedule.sweeps // 2))
        affordable = min(
            _KEPT_NUMBERS / self.n_components / max(size, 1) ** 2, 12_000 / n_rows**0.5
        )
        n_draws = self.n_draws or int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        # A large table starts from a chain on a part of it, and so needs no long warm-up.
        warm_up = max(n_draws // 2, _WARM_UP_SWEEPS // schedule.sweeps * (n_rows < _MANY_ROWS))
        if size:
            coords["measurement_bis"] = coords["measurement"]
        counts_once = bool(is_copy.any())
        mark = {TABLE_MARK: columns.to_json()}
        return Job(
            prior, values, sampled, counts_once, schedule, n_draws, warm_up, _DIMS, coords, mark
        )

    def _describe(self, fit: Fit, labelling: Labelling) -> dict[str, Any]:
        assert fit.table_columns is not None
        labels, stray = _labels(fit, labelling, fit.rows)
        return {
            "labels_": labels,
            "stray_probability_": stray,
            "column_types_": fit.table_columns.types,
        }

    def _count_problem(self, counts: xr.Dataset) -> str:
        """Chains that disagree have a small effective sample, and so a large error."""
        is_precise = counts["mcse"].sel(kind="on").max(skipna=False) <= _MOST_MCSE
        return "" if is_precise else super()._count_problem(counts)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _labels(fit: Fit, labelling: Labelling, rows: DataRows) -> tuple[np.ndarray, np.ndarray]:
    stray = fit.mixture.stray_probability(rows)
    return np.where(stray > 0.5, -1, labelling.membership(rows).argmax(axis=0)), stray
