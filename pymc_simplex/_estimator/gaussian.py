"""`SparseGaussianMixture`: the package's clustering model as a scikit-learn estimator."""

import numbers
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from pymc_simplex._estimator.base import SampledMixture
from pymc_simplex._estimator.clean_table import CleanTable
from pymc_simplex._estimator.rounds import longer_chains
from pymc_simplex._estimator.sampling import Plan
from pymc_simplex._estimator.weights import repeat_rows
from pymc_simplex._families.cleaning import find_copies, find_limits, without_outliers
from pymc_simplex._families.gaussian.scaling import scale_prior
from pymc_simplex._families.variables import column_coordinates
from pymc_simplex._summaries.count import sampling_problem, tabulate_counts
from pymc_simplex._summaries.fit import Fit, flat
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import GaussianDraws
from pymc_simplex._summaries.saved_fit import GAUSSIAN_MARK, saved_fit
from pymc_simplex._summaries.tiles import evenly_spread
from pymc_simplex._tables.frames import Frame
from pymc_simplex._tables.numbers import read_numbers

# No chain may put more than this share of the rows in other clusters than all of them together do.
_MOST_DISAGREEMENT, _COMPARED_ROWS, _COMPARED_DRAWS = 0.1, 1000, 50
_SPREAD_DIMS = {
    "full": ("feature", "feature_bis"),
    "tied": ("feature", "feature_bis"),
    "diag": ("feature",),
    "spherical": (),
}


class SparseGaussianMixture(DensityMixin, SampledMixture):
    """A Gaussian mixture that learns its number of clusters, and how sure that number is.

    Four chains sample the posterior of `GaussianComponents` with `SparseWeights`. The clusters are
    the components of the most probable count, biggest first. Missing values are marginalised.

    Parameters
    ----------
    n_components : int
        The most clusters that there may be. If that binds, `fit` issues a `CountWarning`.
    covariance_type : {"full", "tied", "diag", "spherical"}
        As in `sklearn.mixture.GaussianMixture`.
    count_prior : array_like or distribution, optional
        The prior probabilities of 1 to `n_components` clusters, or a discrete ``.dist()``. By
        default each count is half as probable as the one before.
    n_draws : int
        The draws that each chain keeps.
    max_rounds : int
        While the chains have not converged, they go on for another round, three times as long as
        the last, whose draws replace the earlier ones. After `max_rounds`, `fit` issues a
        ``ConvergenceWarning``.
    n_jobs : int, optional
        The threads that run the chains, or -1 for all processors. By default there is one, unless
        ``joblib.parallel_config`` says otherwise.
    progressbar : bool or "auto"
        By default, one appears after two seconds.
    random_state : int or RandomState, optional
        Seeds `fit` and `sample`.

    Attributes
    ----------
    n_clusters_ : int
        The most probable count.
    count_posterior_, count_mcse_ : Series
        The probability of each count from 1 to `n_components`, and its Monte Carlo standard error.
    labels_ : ndarray of shape (n_samples,)
        Each row's most probable cluster.
    weights_, means_, covariances_ : ndarray
        Posterior means, in scikit-learn's shapes with `n_clusters_` components.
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
    >>> import numpy as np
    >>> import pymc_simplex as ps
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[9, 9]] * 20)
    >>> mixture = ps.SparseGaussianMixture(n_draws=200, random_state=0).fit(X)
    >>> mixture.n_clusters_, mixture.predict([[1, 0], [np.nan, 8]])
    (2, array([0, 1]))
    """

    def __init__(
        self,
        n_components: int = 15,
        *,
        covariance_type: Literal["full", "tied", "diag", "spherical"] = "full",
        count_prior: Any = None,
        n_draws: int = 1000,
        max_rounds: int = 3,
        n_jobs: int | None = None,
        progressbar: bool | Literal["auto"] = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.count_prior = count_prior
        self.n_draws = n_draws
        self.max_rounds = max_rounds
        self.n_jobs = n_jobs
        self.progressbar = progressbar
        self.random_state = random_state

    score = SampledMixture.score  # That of the mixin is only a placeholder.

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's most probable cluster."""
        return self.predict_proba(X).argmax(axis=1)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw new rows, each from its own posterior draw of the clusters, and their labels."""
        check_is_fitted(self, "labels_")
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        rng, mixture = check_random_state(self.random_state), self._fit.components
        assert isinstance(mixture, GaussianDraws)
        modal, clusters = self._labelling.draws, self._labelling.clusters
        weights = mixture.weights[modal[:, None], clusters].ravel()
        chosen = rng.choice(len(weights), n_samples, p=weights / weights.sum())
        draws, labels = np.divmod(chosen, clusters.shape[1])
        means, covariances = (
            x[:, 0] for x in mixture.moments(modal[draws], clusters[draws, labels][:, None])
        )
        noise = rng.standard_normal(means.shape)
        if covariances.ndim == 2:
            return means + np.sqrt(covariances) * noise, labels
        return means + np.matvec(np.linalg.cholesky(covariances), noise), labels

    def _clean(self, frame: Frame, repeats: np.ndarray) -> CleanTable:
        given = read_numbers(frame).values
        values = without_outliers(given, find_limits(given[repeats > 0]))
        outliers = np.where(np.isnan(values), given, np.nan)
        outliers = outliers[~np.isnan(outliers).all(axis=1)]
        constants = {"outlier": (("outlying_row", "feature"), outliers)} if len(outliers) else {}
        sampled, mark = repeat_rows(values, repeats), {GAUSSIAN_MARK: str(self.covariance_type)}
        return CleanTable(frame, values, repeats, sampled[~find_copies(sampled)], mark, constants)

    def _plan(self, table: CleanTable, log_count_prior: np.ndarray) -> Plan:
        given = replace(read_numbers(table.frame), values=table.sampled)
        prior = scale_prior(given, self.covariance_type, "adaptive")
        schedule = prior.schedule(len(table.sampled))
        spread, own = (
            _SPREAD_DIMS[self.covariance_type],
            ("component",) * (self.covariance_type != "tied"),
        )
        dims = {
            "mean": ("component", "feature"),
            "covariance": own + spread,
            "rate": spread,
            "sharpness": ("feature",),
        }
        features = column_coordinates(given.labels, table.values.shape[1])
        return Plan(
            prior,
            table.sampled,
            log_count_prior,
            schedule._replace(sweeps=max(1, schedule.sweeps // 3)),
            n_chains=4,
            n_draws=self.n_draws,
            warm_up=max(1, self.n_draws // 5),
            max_rounds=self.max_rounds,
            is_scored=True,
            dims=dims,
            coords=dict.fromkeys(("feature", *spread), features),
        )

    _rounds = staticmethod(longer_chains)

    def _group(
        self, idata: xr.DataTree, table: CleanTable, plan: Plan, seed: int, is_last: bool
    ) -> tuple[xr.DataTree, str, bool]:
        """Leave each component a cluster of its own."""
        fit = saved_fit(idata)
        problem = _grouping_problem(fit) or sampling_problem(tabulate_counts(fit))
        advice = "The results pool all the chains, and so include this uncertainty."
        return idata, problem and f"{problem} {advice} {fit.longer_advice}", not problem

    def _describe(self, fit: Fit, labelling: Labelling) -> dict[str, Any]:
        clusters = labelling.draws[:, None], labelling.clusters
        is_tied = self.covariance_type == "tied"
        return {
            "labels_": labelling.membership(fit.rows).argmax(axis=0),
            "means_": flat(fit.posterior, "c_mean")[clusters].mean(axis=0),
            "covariances_": flat(fit.posterior, "c_covariance")[
                labelling.draws if is_tied else clusters
            ].mean(axis=0),
        }


def _grouping_problem(fit: Fit) -> str:
    """Notice chains that agree on the count but have found different clusters."""
    labelling = Labelling(fit)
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
