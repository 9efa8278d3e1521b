"""`SparseGaussianMixture`: the package's clustering model as a scikit-learn estimator."""

import numbers
import warnings
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from arviz_stats.base import array_stats
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from pymc.model.transform.optimization import freeze_model
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from pymc_simplex._families.gaussian import GaussianSplitMerge
from pymc_simplex._summaries.count import (
    CountWarning,
    cap_problem,
    sampling_problem,
    summarise_counts,
)
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import DataRows, GaussianDraws
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.standard_model import describe_model, standard_model
from pymc_simplex._tables.numbers import float_array, read_numbers

_CHAINS = 4
_ROUND_GROWTH = 3
# Rows times sweeps for each draw, from which a round takes several seconds.
_LONG_ROUND = 10_000
_LIKELIHOOD_DRAWS, _MOST_LIKELIHOOD_R_HAT = 1_000, 1.05


class SparseGaussianMixture(DensityMixin, BaseEstimator):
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
        The processes that run the chains: one by default, and -1 for all processors.
    progressbar : bool or "auto"
        By default, only long rounds show one.
    random_state : int or RandomState, optional
        Seeds `fit` and `sample`.

    Attributes
    ----------
    n_clusters_ : int
        The most probable count.
    count_posterior_ : Series
        The probability of each count from 1 to `n_components`.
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

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Sample the posterior given the rows of `X`. `y` is ignored."""
        check_scalar(self.n_components, "n_components", numbers.Integral, min_val=1)
        check_scalar(self.n_draws, "n_draws", numbers.Integral, min_val=_CHAINS)
        check_scalar(self.max_rounds, "max_rounds", numbers.Integral, min_val=1)
        values = self._read(X, reset=True)
        # Sorted rows make even the Monte Carlo error independent of the order that they came in.
        in_order = values[np.lexsort(values.T[::-1])]
        data = pd.DataFrame(in_order, columns=X.columns) if hasattr(X, "columns") else in_order
        model = standard_model(data, self.n_components, self.count_prior, self.covariance_type)
        # Results then line up with the user's rows. Other kinds of index would not go into netCDF.
        has_index = isinstance(X, pd.DataFrame) and X.index.inferred_type in ("integer", "string")
        frame = pd.DataFrame(values, X.index.tolist() if has_index else None)  # type: ignore[union-attr]
        fit, counts = self._sample_until_converged(model, frame)
        if problem := cap_problem(counts, fit):
            warnings.warn(f"{problem} Raise n_components.", CountWarning, stacklevel=2)
        self.count_posterior_ = counts["probability"].sel(kind="on").to_series()
        self._keep_clusters(fit)
        self.labels_ = self._membership(values).argmax(axis=1)
        return self

    def fit_predict(self, X: ArrayLike, y: None = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's most probable cluster."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probability of each cluster, averaged over the draws of that count."""
        check_is_fitted(self, "labels_")
        return self._membership(self._read(X))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's log predictive density, averaged over the draws of every count."""
        check_is_fitted(self, "labels_")
        return self._mixture.log_mean_density(DataRows(self._read(X)))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw new rows, each from its own posterior draw of the clusters, and their labels."""
        check_is_fitted(self, "labels_")
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        rng, mixture = check_random_state(self.random_state), self._mixture
        clusters = np.ix_(self._modal_draws, np.arange(self.n_clusters_))
        weights = mixture.weights[clusters].ravel()
        chosen = rng.choice(len(weights), n_samples, p=weights / weights.sum())
        draws, labels = np.divmod(chosen, self.n_clusters_)
        means, covariances = (
            x[:, 0] for x in mixture.moments(self._modal_draws[draws], labels[:, None])
        )
        noise = rng.standard_normal(means.shape)
        if covariances.ndim == 2:
            return means + np.sqrt(covariances) * noise, labels
        return means + np.matvec(np.linalg.cholesky(covariances), noise), labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, reset: bool = False) -> np.ndarray:
        # scikit-learn neither names the column that is at fault nor sees a mask.
        if hasattr(X, "columns"):
            read_numbers(X)
        elif np.ma.isMaskedArray(X):
            X = float_array(X)
        options = {"ensure_all_finite": False, "ensure_min_samples": 2 if reset else 1}
        return read_numbers(validate_data(self, X, reset=reset, dtype=float, **options)).values

    def _sample_until_converged(
        self, model: pm.Model, frame: pd.DataFrame
    ) -> tuple[Fit, xr.Dataset]:
        model = freeze_model(model)  # Every chain and round then shares what is compiled.
        rng = check_random_state(self.random_state)
        step, starts = GaussianSplitMerge(model=model), None
        for n_rounds in range(1, self.max_rounds + 1):
            self.idata_ = self._sample_round(
                model, step, starts, rng.randint(2**31 - 1), len(frame)
            )
            describe_model(self.idata_, model, frame, self.covariance_type)
            fit = read_fit(self.idata_)
            counts = summarise_counts(fit.mixture, fit.rows, fit.shape)
            problem = sampling_problem(counts) or _likelihood_problem(fit)
            self.converged_, self.n_rounds_ = not problem, n_rounds
            if self.converged_:
                return fit, counts
            last = self.idata_.posterior.to_dataset().isel(draw=-1)
            starts = [{name: last[name].values[i] for name in last} for i in range(_CHAINS)]
            step = GaussianSplitMerge(model=model, sweeps=_ROUND_GROWTH * step.sweeps[0])
        advice = "Raise max_rounds to sample for longer."
        warnings.warn(f"{problem} {advice}", ConvergenceWarning, stacklevel=3)
        return fit, counts

    # The step is compiled already, and PyMC's recording of draws is too light to repay compiling.
    @pytensor.config.change_flags(mode="FAST_COMPILE")
    def _sample_round(
        self, model: pm.Model, step: GaussianSplitMerge, starts: Any, seed: int, rows: int
    ) -> xr.DataTree:
        is_long = rows * step.sweeps[0] >= _LONG_ROUND
        shown = is_long if self.progressbar == "auto" else bool(self.progressbar)
        idata = pm.sample(
            self.n_draws,
            tune=self.n_draws // 5 if starts is None else 0,
            chains=_CHAINS,
            cores=effective_n_jobs(self.n_jobs),
            step=step,
            initvals=starts,
            random_seed=seed,
            progressbar="combined" if shown else False,
            quiet=not shown,
            compute_convergence_checks=False,
            model=model,
        )
        # PyMC answers an interrupt with what it has so far, which would only start another round.
        if idata.posterior["w"].shape[:2] != (_CHAINS, self.n_draws):
            raise KeyboardInterrupt
        return idata

    def _keep_clusters(self, fit: Fit) -> None:
        """Keep the components that are on, in the order of the clusters, and their means."""
        assert isinstance(fit.mixture, GaussianDraws)
        labelling = Labelling(fit.mixture, fit.rows)
        draws = np.arange(fit.size)
        components = labelling.components(draws)
        self._mixture = fit.mixture.reordered(components)
        self.n_clusters_, self._modal_draws = labelling.count, labelling.draws
        clusters = labelling.draws[:, None], components[labelling.draws, : labelling.count]
        self.weights_ = fit.mixture.weights[clusters].mean(axis=0)
        self.means_ = fit.mixture.means[clusters].mean(axis=0)
        covariances = fit.values["c_covariance"]
        is_tied = self.covariance_type == "tied"
        self.covariances_ = covariances[labelling.draws if is_tied else clusters].mean(axis=0)

    def _membership(self, values: np.ndarray) -> np.ndarray:
        clusters = np.tile(np.arange(self.n_clusters_), (len(self._modal_draws), 1))
        return self._mixture.mean_probabilities(DataRows(values), self._modal_draws, clusters).T


def _likelihood_problem(fit: Fit) -> str:
    """Notice chains that agree on the count but have found different clusters."""
    chains = len(fit.chains)
    draws = fit.thinned(_LIKELIHOOD_DRAWS // chains).ravel()
    log_likelihood = np.zeros(len(draws))
    for tile in fit.mixture.tiles(fit.rows, draws, fit.mixture.components_on(draws)):
        log_likelihood[tile.draws] += tile.log_density.sum(axis=1)
    r_hat = float(array_stats.rhat(log_likelihood.reshape(chains, -1)))
    if r_hat <= _MOST_LIKELIHOOD_R_HAT:
        return ""
    return f"The chains disagree on the clusters: R-hat of the log-likelihood is {r_hat:.3f}."
