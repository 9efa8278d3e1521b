"""The hierarchical prior of Gaussian components, and the compiled family that samples it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._families.gaussian.kernels.diagonal import (
    DiagonalGaussians,
    GammaPrior,
    Sums,
    sweep_diagonal_gaussians,
)
from pymc_simplex._families.gaussian.kernels.full import Gaussians, Posteriors, sweep_gaussians
from pymc_simplex._families.gaussian.kernels.moments import new_moments
from pymc_simplex._families.gaussian.kernels.priors import MeanPrior, Pooling
from pymc_simplex._families.gaussian.kernels.rate import PrecisionPrior
from pymc_simplex._families.gaussian.kernels.rows import (
    arrange_rows,
    in_order_of_gaps,
    new_distances,
)
from pymc_simplex._families.gaussian.kernels.wishart import covariances_of
from pymc_simplex._sampler.engine.chain import Arrays
from pymc_simplex._sampler.engine.family import SPARE_SLOTS
from pymc_simplex._sampler.engine.k_means import cluster_means, half_whitened, k_means
from pymc_simplex._sampler.engine.sweep import Schedule


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """For data in units of `scale` around `centre`, the prior is

        mean[k, j] ~ N(0, v[j]),  with v[j] one of `mean_variances`
        precision[k] ~ W(shape, rate + floors[0] + floors[1] * pooling)
        rate ~ W(hyper_shape, hyper_shape / shape * sharpness)
        shape = least_shape + pooling,  with log(pooling) normal around log(typical_pooling).

    W is a Wishart law, or a gamma law for each variance of a diagonal or spherical covariance.
    """  # noqa: D400

    covariance_type: str
    is_vector: bool
    centre: np.ndarray
    scale: np.ndarray
    least_shape: float
    hyper_shape: float
    sharpness: float  # the inverse of a typical variance
    learns_sharpness: bool
    floors: np.ndarray  # (2, D), or (2, 1) for a spherical covariance
    typical_pooling: float  # 0 if the shape is fixed
    mean_variances: np.ndarray
    log_variance_probabilities: np.ndarray  # (D, mean_variances)

    @property
    def has_matrices(self) -> bool:
        """Whether the model holds covariances as matrices rather than as variances."""
        return self.covariance_type in ("full", "tied") and not self.is_vector

    @property
    def _is_diagonal(self) -> bool:
        return self.covariance_type in ("diag", "spherical") and len(self.scale) > 1

    @property
    def kernel(self) -> Any:
        return sweep_diagonal_gaussians if self._is_diagonal else sweep_gaussians

    @property
    def per_component(self) -> tuple[str, ...]:
        own = ("mean", "whitener", "precision")
        return own if self.covariance_type == "tied" else (*own, "covariance")

    @property
    def variable_names(self) -> tuple[str, ...]:
        learned = ["pooling"] * (self.typical_pooling > 0) + ["sharpness"] * self.learns_sharpness
        return "mean", "covariance", "rate", *learned

    @property
    def n_columns(self) -> int:
        return len(self.scale)

    def schedule(self, n_rows: int) -> Schedule:
        """Make draws from small data nearly independent, and those from large data cheap."""
        features = len(self.scale)
        effort = 140 * min(2, 1 + features**2 / 50) * min(1, 10 / features)
        sweeps = min(30, max(1, round(effort / n_rows**0.5)))
        is_small = n_rows < 5000 and features < 10
        return Schedule(sweeps, 16, 4) if is_small else Schedule(sweeps, 4, 2)

    def arrange(self, data: np.ndarray) -> np.ndarray:
        data = data[~np.isnan(data).all(axis=1)]
        return data[in_order_of_gaps(np.isnan(data))]

    def start(self, rng: np.random.Generator, family: Any, data: np.ndarray, most: int) -> Any:
        points = np.nan_to_num((data - self.centre) / self.scale)
        axes = points if self._is_diagonal else half_whitened(points)
        labels = k_means(rng, axes, self.limit_start(len(data), most))
        self.start_rate(family, points, labels, len(points) * (self.typical_pooling > 0))
        return labels

    def regroup(self, rng: np.random.Generator, family: Any, labels: np.ndarray, most: int) -> int:
        """Leave it to the births, which are proposed near rows."""
        return 0

    def limit_start(self, n_rows: int, most: int) -> int:
        """Avoid clusters with few rows for their features, which fit those rows too well to end."""
        return most if self._is_diagonal else min(most, max(6, n_rows // (2 * len(self.scale) + 1)))

    def start_rate(
        self, family: Any, points: np.ndarray, labels: np.ndarray, pooling: float
    ) -> None:
        """Begin with covariances that lie around the pooled one of these clusters."""
        prior, residuals = family.precision_prior, points - cluster_means(points, labels)[labels]
        prior.pooling.amount[:] = pooling
        shape, extra = self.least_shape + prior.pooling.amount[0], 1 / self.sharpness
        if self._is_diagonal:
            scatter = (residuals**2).sum(axis=0).reshape(len(prior.rate), -1).mean(axis=1) + extra
        else:
            scatter = residuals.T @ residuals + extra * np.eye(len(self.scale))
        prior.rate[:] = shape * scatter / len(points)

    def new_family(self, data: np.ndarray, cap: int, is_rounded: bool = False) -> Any:
        rows = arrange_rows((data - self.centre) / self.scale, is_rounded)
        slots, size, options = 2 * cap + SPARE_SLOTS, len(self.scale), self.mean_variances
        means, matrices = np.zeros((slots, size)), (slots, size, size)
        mean_prior = MeanPrior(
            np.full(size, options[0]), options, self.log_variance_probabilities, 0 * options
        )
        pooling = Pooling(np.full(1, self.typical_pooling), self.least_shape, self.typical_pooling)
        hyperprior = pooling, self.hyper_shape, np.full(self.floors.shape[1], self.sharpness)
        block, estimates = aligned_zeros(size + 1, WIDTH), np.zeros((2, slots))
        if self._is_diagonal:
            distinct = self.floors.shape[1]
            return DiagonalGaussians(
                size // distinct,
                means,
                np.ones((slots, distinct)),
                rows,
                Sums(np.zeros(slots), np.zeros_like(means), np.zeros_like(means)),
                mean_prior,
                GammaPrior(*hyperprior, self.floors, np.ones(distinct)),
                np.zeros((slots, distinct)),
                block,
                estimates,
            )
        outside = np.zeros(1), np.zeros((size, size))
        return Gaussians(
            self.covariance_type == "tied",
            means,
            np.tile(np.eye(size), (slots, 1, 1)),
            rows,
            new_distances(rows),
            new_moments(slots, size),
            Posteriors(np.zeros(slots), np.zeros(matrices), np.zeros(slots), *outside),
            mean_prior,
            PrecisionPrior(
                *hyperprior,
                self.learns_sharpness,
                self.floors,
                np.eye(size),
                np.eye(size),
                np.zeros((4, size, size)),
            ),
            block,
            aligned_zeros(WIDTH),
            estimates,
        )

    def arrays(self, family: Any, cap: int) -> Arrays:
        prior = family.precision_prior
        if self._is_diagonal:
            spread = {"precision": family.precisions[:cap]}
        else:
            spread = {"whitener": family.whiteners[:cap]}
        shared = {"rate": prior.rate, "pooling": prior.pooling.amount, "sharpness": prior.sharpness}
        return (
            {"mean": family.means[:cap], "variances": family.mean_prior.variances} | spread | shared
        )

    def to_variables(self, arrays: Arrays) -> Arrays:
        mean, rate = arrays["mean"] * self.scale + self.centre, arrays["rate"]
        if self._is_diagonal:
            covariance = 1 / arrays["precision"]
        else:
            whiteners, size = arrays["whitener"], len(self.scale)
            if self.covariance_type == "tied":
                whiteners = whiteners[..., 0, :, :]
            stack = np.ascontiguousarray(whiteners).reshape(-1, size, size)
            covariance = covariances_of(stack).reshape(whiteners.shape)
            rate = np.where(np.tri(size), rate, rate.mT)
        variables = {
            "mean": mean[..., 0] if self.is_vector else mean,
            "covariance": (covariance * self._squared_scale)[self._model_axes],
            "rate": (rate * self._squared_scale)[self._model_axes],
        }
        variables |= {"pooling": arrays["pooling"][..., 0], "sharpness": arrays["sharpness"]}
        return {name: variables[name] for name in self.variable_names}

    def from_variables(self, variables: Arrays, rng: np.random.Generator) -> Arrays:
        mean = (variables["mean"].reshape(-1, len(self.scale)) - self.centre) / self.scale
        core = self._squared_scale.shape
        covariance = variables["covariance"].reshape(-1, *core) / self._squared_scale
        squares = (mean**2).sum(axis=0)[:, None] / self.mean_variances
        log_likelihoods = -(squares + len(mean) * np.log(self.mean_variances)) / 2
        options = draw_options(rng, self.log_variance_probabilities + log_likelihoods)
        if self._is_diagonal:
            spread = {"precision": 1 / covariance}
        else:
            spread = {"whitener": np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))}
        return spread | {
            "mean": mean,
            "variances": self.mean_variances[options],
            "rate": variables["rate"].reshape(core) / self._squared_scale,
            "pooling": variables.get("pooling", np.zeros(1)),
            "sharpness": variables.get("sharpness", np.array(self.sharpness)),
        }

    @property
    def _squared_scale(self) -> np.ndarray:
        if self._is_diagonal:
            return self.scale[: self.floors.shape[1]] ** 2
        return self.scale[:, None] * self.scale

    @property
    def _model_axes(self) -> tuple[Any, ...]:
        """The index that drops the axes of a kernel's covariance that the model's lacks."""
        has_vectors = self.covariance_type == "diag" and not self.is_vector
        kept = 2 if self.has_matrices else int(has_vectors)
        return ..., *[slice(None)] * kept, *[0] * (self._squared_scale.ndim - kept)


def draw_options(rng: np.random.Generator, log_weights: np.ndarray) -> np.ndarray:
    """Draw an index along the last axis."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=-1)
