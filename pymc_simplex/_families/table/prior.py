"""The prior of a table's components, and the compiled family that samples it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammaln

from pymc_simplex._families.gaussian.kernels.rows import in_order_of_gaps
from pymc_simplex._families.gaussian.prior import GaussianPrior, draw_options
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.kernels.categories import LEAST_ALPHA, Categories, Concentrations
from pymc_simplex._families.table.kernels.product import Product, sweep_table
from pymc_simplex._families.table.likelihood import new_measurements
from pymc_simplex._families.table.scales import warp
from pymc_simplex._families.table.warp_walk import WarpWalk
from pymc_simplex._sampler.engine.chain import Arrays
from pymc_simplex._sampler.engine.family import SPARE_SLOTS
from pymc_simplex._sampler.engine.k_means import half_whitened, k_means
from pymc_simplex._sampler.engine.sweep import Schedule

_MOST_ANSWERS_FOR_K_MEANS = 2000
# A new group starts from this many stray rows, and grows only if the rows near them are dense too.
_SEED_ROWS, _MOST_SEEDS, _MOST_CANDIDATES = 5, 6, 2000
_MANY_MEASUREMENTS = 30  # With more, a move of the warps is slow, and not made in every sweep.


@dataclass(frozen=True, eq=False)
class TablePrior:
    """The constants of the prior. The files in `kernels/` state its two parts."""

    columns: Columns
    gaussian: GaussianPrior  # of the warped measurements, in the data's units
    warp_limits: np.ndarray  # (2, D)
    warp_walk: WarpWalk
    frequencies: np.ndarray  # of each answer
    concentrations: np.ndarray
    log_concentration_probabilities: np.ndarray

    kernel: ClassVar[Any] = sweep_table
    per_component: ClassVar = ("mean", "whitener", "covariance", "probability")

    @property
    def variable_names(self) -> tuple[str, ...]:
        return (
            *(*self.gaussian.variable_names, "bend", "dof", "stray") * (self.n_measurements > 0),
            *("probability",) * (len(self.frequencies) > 0),
        )

    @property
    def n_columns(self) -> int:
        return len(self.columns.all)

    @property
    def n_measurements(self) -> int:
        return len(self.gaussian.scale)

    def schedule(self, n_rows: int) -> Schedule:
        # Ten measurements cost a component about as much as four hundred answers do.
        width = max(1, self.n_measurements / 10, len(self.frequencies) / 400)
        sweeps = min(20, max(1, round(100 / n_rows**0.5 / width)))
        return Schedule(sweeps, 2, 4 if n_rows < 5000 and width < 3 else 2)

    def arrange(self, data: np.ndarray) -> np.ndarray:
        data = data[~np.isnan(data).all(axis=1)]
        if not self.n_measurements:
            return data
        return data[in_order_of_gaps(np.isnan(self.columns.split(data).measurements))]

    def start(self, rng: np.random.Generator, family: Product, data: np.ndarray, most: int) -> Any:
        shares, answers, _ = self.columns.split(data)
        medians, warps = self.columns.ranges[2], self.warp_walk.start
        warped = np.nan_to_num(warp(shares.clip(0, 1), warps)[0] - warp(medians, warps)[0])
        common = np.argsort(-self.frequencies)[:_MOST_ANSWERS_FOR_K_MEANS]
        indicators = np.zeros((len(data), len(self.frequencies) + 1), "f")
        np.put_along_axis(indicators, answers, 1, axis=1)
        # A measurement's range is about six deviations, and an indicator's only two.
        points = np.nan_to_num(np.hstack([half_whitened(warped), indicators[:, common] / 6]))
        labels = k_means(rng, points, self.gaussian.limit_start(len(data), most))
        self.gaussian.start_rate(family.gaussians, warped, labels, self.gaussian.typical_pooling)
        return labels

    def regroup(
        self, rng: np.random.Generator, family: Product, labels: np.ndarray, most: int
    ) -> int:
        """Start components where stray rows are densest, which no move would propose."""
        rows, mean_prior = family.gaussians.rows, family.gaussians.mean_prior
        is_inside = (abs(family.scales.unwarped - 0.5) < 0.501) | (rows.observed == 0)
        is_stray = (rows.weights == 0) & is_inside.all(axis=0) & (rows.n_observed > 0)
        strays = rng.permutation(np.flatnonzero(is_stray[: rows.size]))[:_MOST_CANDIDATES]
        added, first = 0, labels.max() + 1
        while added < min(most, _MOST_SEEDS) and len(strays) >= _SEED_ROWS:
            points = (rows.columns[:, strays] * rows.observed[:, strays]).T
            distances, neighbours = KDTree(points).query(points, _SEED_ROWS)
            densest = distances[:, -1].argmin()
            seed = strays[neighbours[densest]]
            labels[seed], rows.weights[seed], added = first + added, 1.0, added + 1
            reach = np.linalg.norm(points - points[densest], axis=1)
            strays = strays[reach > 4 * distances[densest, -1]]
            mean_prior.variances[:] = mean_prior.options[0]  # Any column may set the seed apart.
        return added

    def new_family(self, data: np.ndarray, cap: int) -> Product:
        (shares, answers, _), (low, span, _) = self.columns.split(data), self.columns.ranges
        gaussians = self.gaussian.new_family(low + span * shares, cap, self.columns.is_rounded)
        is_plain = ~(abs(shares - 0.5) > 0.501).any(axis=1)
        gaussians.rows.weights[: len(data)] = is_plain & (len(span) > 0)
        scales, tails = new_measurements(self.columns, shares, gaussians.rows)
        scales = scales._replace(move_rate=_MANY_MEASUREMENTS / max(len(span), _MANY_MEASUREMENTS))
        scales.warps[:], scales.directions[:] = self.warp_walk
        scales.limits[:] = self.warp_limits
        tails.dof[:], tails.stray[:] = 20.0, 0.01
        concentrations = Concentrations(
            np.ones(answers.shape[1], "int64"),
            self.concentrations,
            self.log_concentration_probabilities,
        )
        categories = Categories(
            np.array(answers, order="C"),
            self.columns.starts,
            self.frequencies,
            concentrations,
            *np.zeros((3, cap + SPARE_SLOTS, len(self.frequencies) + 1)),
        )
        return Product(gaussians, scales, tails, categories, len(span) > 0)

    def arrays(self, family: Product, cap: int) -> Arrays:
        return self.gaussian.arrays(family.gaussians, cap) | {
            "bend": family.scales.warps,
            "dof": family.tails.dof,
            "stray": family.tails.stray,
            "probability": family.categories.log_probabilities[:cap, :-1],
            "item_concentration": family.categories.concentrations.chosen,
        }

    def to_variables(self, arrays: Arrays) -> Arrays:
        variables: Arrays = {}
        if self.n_measurements:
            variables |= self.gaussian.to_variables(arrays) | {"bend": arrays["bend"]}
            variables |= {name: arrays[name][..., 0] for name in ("dof", "stray")}
        if len(self.frequencies):
            variables["probability"] = np.exp(arrays["probability"])
        return variables

    def from_variables(self, variables: Arrays, rng: np.random.Generator) -> Arrays:
        arrays = dict(variables)
        if arrays.pop("covariance", None) is not None:
            arrays |= self.gaussian.from_variables(variables, rng)
        if "probability" in arrays:
            arrays["probability"] = np.log(variables["probability"])
            log_weights = self.log_item_priors(arrays["probability"], np)
            arrays["item_concentration"] = draw_options(rng, log_weights)
        return arrays

    @property
    def alphas(self) -> np.ndarray:
        """The Dirichlet parameters, as (concentrations, answers)."""
        return self.concentrations[:, None] * self.frequencies + LEAST_ALPHA

    def log_item_priors(self, log_probabilities: Any, xp: Any) -> Any:
        """Return the joint log density of each item's probabilities and each concentration."""
        alphas, members = self.alphas, np.eye(len(self.columns.items))[self.columns.item_of_answer]
        log_normalisers = gammaln(alphas @ members) - gammaln(alphas) @ members
        powers = xp.dot((alphas - 1) * log_probabilities.sum(axis=0), members)
        log_densities = powers + log_probabilities.shape[0] * log_normalisers
        return log_densities.T + self.log_concentration_probabilities
