"""`BayesianClustering`: the clusters of any table, as a scikit-learn estimator."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, check_scalar

from pymc_simplex._estimator.base import SampledMixture
from pymc_simplex._estimator.clean_table import CleanTable
from pymc_simplex._estimator.cuts import as_draws, cut_up
from pymc_simplex._estimator.rounds import more_chains
from pymc_simplex._estimator.sampling import Plan, sample_given
from pymc_simplex._estimator.weights import repeat_rows
from pymc_simplex._families.table.column_types import ColumnTypes, describe_columns
from pymc_simplex._families.table.scaling import scale_prior
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.grouping.cut import MAX_OVERLAP, MIN_AGREEMENT, Trees
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.saved_fit import TABLE_MARK, saved_fit
from pymc_simplex._tables.frames import Frame

_DIMS = {
    "mean": ("component", "measurement"),
    "covariance": ("component", "measurement", "measurement_bis"),
    "rate": ("measurement", "measurement_bis"),
    "sharpness": ("measurement",),
    "bend": ("measurement",),
    "probability": ("component", "answer"),
}
# The rule for clusters needs many chains more than it needs long ones.
_CHAINS, _MOST_DRAWS, _FEWEST_DRAWS = 8, 24, 8
_HUGE_TABLE = 200_000  # rows, from which there are half as many chains
_KEPT_NUMBERS = 4e6  # for the covariances of each chain
_DRAWN_ROWS = 2e6  # rows times draws in each chain
_WARM_UP_SWEEPS, _MANY_ROWS = 60, 2000
# Latent classes mix slowly if they have few answers, and so get up to four times the sweeps.
_FEW_ANSWERS, _MOST_EXTRA_SWEEPS = 100, 4
_CELLS_FOR_ROUNDS = 25_000, 50_000  # Up to each of these, a table gets one round more than two.
# Latent classes that are asked for get a prior worth this many rows each, and at most this share of
# the table in all. Otherwise a weak one empties (Rousseau and Mengersen 2011).
_PRIOR_ROWS, _PRIOR_SHARE = 10, 0.05
_LEAST_REPEATABILITY, _GOOD_REPEATABILITY = 0.8, 0.9


class BayesianClustering(ClusterMixin, SampledMixture):
    """Find the clusters of a table, how many there are, and how sure all that is.

    The table may mix measurements, counts and categories, and have missing cells. A cluster may be
    skewed, heavy-tailed or flat, and stray rows belong to none. Several chains sample a mixture of
    `TableComponents`. In each draw, the components that overlap are joined, and then as many more
    as it takes for the chains to agree on every cluster.

    Parameters
    ----------
    column_types : dict or list, optional
        Overrides the types that follow from the table, as in `TableComponents`.
    n_clusters : int or (int, int), optional
        The number of clusters, or the fewest and the most. By default it is learned.
    max_overlap : float
        Groups that overlap more than this, from 0 to 1, are one cluster. The default is the overlap
        of two equal normals whose means are three standard deviations apart.
    min_agreement : float
        Each cluster must recur in the draws with this mean Jaccard index. Lower it for more and
        finer clusters, or raise it for fewer and surer ones.
    n_components : int
        The most components that there may be, unless `n_clusters` needs more. A cluster may take
        several.
    count_prior : array_like or distribution, optional
        The prior on the number of components, as in `SparseGaussianMixture`.
    n_draws : int, optional
        The draws that each chain keeps. The default is 24, and less for a large table.
    max_rounds : int, optional
        The first round has eight chains. While `repeatability_` is under 0.9, another doubles them
        and halves the draws that each keeps. The default is four rounds for a small table, two for
        a large one, and one if `n_clusters` is one number.
    n_jobs : int, optional
        The threads that run the chains, or -1 for all processors. By default there is one, unless
        ``joblib.parallel_config`` says otherwise.
    progressbar : bool or "auto"
        By default, one appears after two seconds.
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
        The type that each column was given, or why it was set aside.
    idata_ : DataTree
        The draws. The package's summaries and plots take it without a model, also after
        ``to_netcdf`` and reloading.
    repeatability_ : float
        The adjusted Rand index to expect between `labels_` and those of another seed.
    converged_ : bool
        Whether that is at least 0.8. If not, `fit` issues a ``ConvergenceWarning``.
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
        n_clusters: int | tuple[int, int] | None = None,
        max_overlap: float = MAX_OVERLAP,
        min_agreement: float = MIN_AGREEMENT,
        n_components: int = 40,
        count_prior: Any = None,
        n_draws: int | None = None,
        max_rounds: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | Literal["auto"] = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.column_types = column_types
        self.n_clusters = n_clusters
        self.max_overlap = max_overlap
        self.min_agreement = min_agreement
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
        return self._labelling.labels(rows)[0]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in "max_overlap", "min_agreement":
            check_scalar(getattr(self, name), name, numbers.Real, min_val=0, max_val=1)
        if (limits := self._limits) and not 1 <= limits[0] <= limits[1]:
            raise ValueError(
                f"n_clusters must be at least 1, and a range must rise; got {self.n_clusters!r}"
            )

    @property
    def _limits(self) -> tuple[int, int] | None:
        """The fewest and the most clusters, if they are given."""
        if self.n_clusters is None:
            return None
        ends = np.ravel(self.n_clusters)
        if ends.dtype.kind not in "iu" or not (
            ends.size in (1, 2) or isinstance(self.n_clusters, range)
        ):
            raise TypeError(
                f"n_clusters must be an integer or a pair such as (4, 6), got {self.n_clusters!r}"
            )
        return int(ends[0]), int(ends[-1])

    def _most_components(self) -> int:
        return max(self.n_components, self._limits[1] if self._limits else 1)

    def _most_rounds(self, n_cells: int) -> int:
        if self.max_rounds is not None:
            return self.max_rounds
        is_given = self._limits is not None and len(set(self._limits)) == 1
        return 1 if is_given else 2 + sum(n_cells <= most for most in _CELLS_FOR_ROUNDS)

    def _clean(self, frame: Frame, repeats: np.ndarray) -> CleanTable:
        observed = frame.cells.iloc[np.arange(len(repeats)).repeat(repeats.astype(int))]
        columns = describe_columns(replace(frame, cells=observed), self.column_types)
        values = columns.encode(frame)
        sampled = repeat_rows(values, repeats)
        sampled = sampled[~columns.find_copies(sampled)]
        attrs: dict[str, Any] = {
            TABLE_MARK: columns.to_json(),
            "max_overlap": float(self.max_overlap),
        }
        if self._limits:
            attrs["n_clusters"] = list(self._limits)
        return CleanTable(frame, values, repeats, sampled, attrs, columns=columns)

    def _plan(self, table: CleanTable, log_count_prior: np.ndarray) -> Plan:
        assert table.columns is not None
        prior, coords = scale_prior(table.columns, table.sampled), table.columns.coordinates
        n_rows, size = len(table.sampled), prior.n_measurements
        schedule = prior.schedule(n_rows)
        if size:
            coords["measurement_bis"] = coords["measurement"]
        else:
            factor = np.clip(_FEW_ANSWERS // max(len(prior.frequencies), 1), 1, _MOST_EXTRA_SWEEPS)
            schedule = schedule._replace(sweeps=int(factor) * schedule.sweeps)
        affordable = min(
            _KEPT_NUMBERS / self.n_components / max(size, 1) ** 2, _DRAWN_ROWS / n_rows
        )
        n_draws = self.n_draws or int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        # A large table starts from a chain on a part of it, and so needs no long warm-up.
        warm_up = max(
            min(n_draws, _MOST_DRAWS), _WARM_UP_SWEEPS // schedule.sweeps * (n_rows < _MANY_ROWS)
        )
        concentration = 1.0
        if self._limits:  # Each cluster needs a component, and a latent class needs no more.
            log_count_prior[: self._limits[0] - 1] = -np.inf
            if not size:
                log_count_prior[self._limits[1] :] = -np.inf
                concentration += min(_PRIOR_ROWS, _PRIOR_SHARE * n_rows / self._limits[1])
            if log_count_prior.max() == -np.inf:
                raise ValueError("count_prior rules out the components that n_clusters needs")
            log_count_prior -= logsumexp(log_count_prior)
        return Plan(
            prior,
            table.sampled,
            log_count_prior,
            schedule,
            n_chains=_CHAINS if n_rows < _HUGE_TABLE else _CHAINS // 2,
            n_draws=n_draws,
            warm_up=warm_up,
            max_rounds=self._most_rounds(table.sampled.size),
            is_scored=False,
            dims=_DIMS,
            coords=coords,
            concentration=concentration,
        )

    _rounds = staticmethod(more_chains)

    def _group(
        self, idata: xr.DataTree, table: CleanTable, plan: Plan, seed: int, is_last: bool
    ) -> tuple[xr.DataTree, str, bool]:
        fit = saved_fit(idata)
        limits, are_classes = self._limits, "c_mean" not in fit.posterior
        trees = Trees(
            fit.components, fit.rows, fit.shape[0], limits, self.max_overlap, self.min_agreement
        )
        repeatability = trees.repeatability
        if repeatability < _GOOD_REPEATABILITY and not (is_last or limits):
            return idata, "", False
        cluster_of, have_rows, recur = trees.cut()
        # Latent classes may overlap as much as they like, but components of measurements may not.
        is_cut = limits and not (have_rows and (recur or are_classes))
        if limits and is_cut:
            posterior = sample_given(plan, partial(cut_up, fit, limits[0]), seed)
            idata = table.with_draws(posterior, plan.log_count_prior)
            is_on = posterior["w"].values > 0
            cluster_of, repeatability = np.where(is_on, np.arange(is_on.shape[-1]), -1), 1.0
        idata.posterior["cluster_of"] = as_draws(cluster_of, fit)
        idata.posterior.attrs["repeatability"] = repeatability
        problem = ""
        if is_cut and are_classes:
            problem = (
                "The table does not support so many latent classes: one of them wins no rows. The "
                "clusters are cuts by k-means instead, so their intervals, outcomes and "
                "regressions are too certain. Ask for fewer clusters."
            )
        elif is_cut and (empty := _count_empty(saved_fit(idata))):
            problem = (
                f"The table does not support so many clusters: {empty} of them won no rows. Ask "
                "for fewer clusters."
            )
        elif repeatability < _LEAST_REPEATABILITY:
            problem = (
                "Another seed may give other clusters: the adjusted Rand index to expect is "
                f"{repeatability:.2f}. The results pool all the chains, and so include this "
                "uncertainty. Raise max_rounds, or give fewer columns for a clearer answer."
            )
        return idata, problem, repeatability >= _GOOD_REPEATABILITY

    def _describe(self, fit: Fit, labelling: Labelling) -> dict[str, Any]:
        assert fit.table_columns is not None
        labels, stray = labelling.labels(fit.rows)
        return {
            "labels_": labels,
            "stray_probability_": stray,
            "column_types_": fit.table_columns.types,
            "repeatability_": fit.posterior.attrs["repeatability"],
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _count_empty(fit: Fit) -> int:
    labelling = Labelling(fit)
    return len(np.setdiff1d(range(labelling.count), labelling.labels(fit.rows)[0]))
