"""The prior of a table's components, and the compiled family that samples it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln

from pymc_simplex._families.gaussian.prior import GaussianPrior, draw_options
from pymc_simplex._families.table.bend_walk import BendWalk
from pymc_simplex._families.table.columns import Columns
from pymc_simplex._families.table.kernels.categories import LEAST_ALPHA
from pymc_simplex._families.table.kernels.product import Table, sweep_table
from pymc_simplex._families.table.likelihood import new_categories, new_counts, new_measurements
from pymc_simplex._families.table.scales import bend
from pymc_simplex._sampler.engine.chain import Arrays
from pymc_simplex._sampler.engine.family import SPARE_SLOTS
from pymc_simplex._sampler.engine.k_means import half_whitened, k_means
from pymc_simplex._sampler.engine.sweep import Schedule

_MOST_ANSWERS_FOR_K_MEANS = 2000


@dataclass(frozen=True, eq=False)
class TablePrior:
    """The constants of the prior. The files in `kernels/` state its three parts."""

    columns: Columns
    gaussian: GaussianPrior  # of the bent measurements, in the data's units
    bend_limits: np.ndarray  # (2, D)
    bend_walk: BendWalk
    frequencies: np.ndarray  # of each answer
    count_averages: np.ndarray
    concentrations: np.ndarray
    log_concentration_probabilities: np.ndarray
    drops_copies: bool

    kernel: ClassVar[Any] = sweep_table
    per_component: ClassVar = ("mean", "whitener", "covariance", "probability", "count_mean")

    @property
    def variable_names(self) -> tuple[str, ...]:
        return (
            *(*self.gaussian.variable_names, "bend", "dof", "stray") * (self.n_measurements > 0),
            *("probability",) * (len(self.frequencies) > 0),
            *("count_mean", "dispersion") * (len(self.count_averages) > 0),
        )

    @property
    def n_columns(self) -> int:
        return len(self.columns.all)

    @property
    def n_measurements(self) -> int:
        return len(self.gaussian.scale)

    def schedule(self, n_rows: int) -> Schedule:
        return Schedule(
            min(20, max(1, round(100 / n_rows**0.5 / max(1, self.n_measurements / 10)))),
            2,
            4 if n_rows < 5000 else 2,
        )

    def arrange(self, data: np.ndarray) -> np.ndarray:
        shares, _, counts = self.columns.split(data)
        for column, cells in zip(self.columns.of_type("count").values(), counts.T, strict=True):
            if (cells < 0).any():
                raise ValueError(f"column {column.label!r} has a negative or fractional count")
        gaps, is_kept = np.isnan(shares), ~np.isnan(data).all(axis=1)
        if self.drops_copies:
            is_kept &= ~pd.DataFrame(data).duplicated().to_numpy() | gaps.all(axis=1)
        return data[np.lexsort([*gaps.T, ~is_kept])[: np.count_nonzero(is_kept)]]

    def start(self, rng: np.random.Generator, family: Table, data: np.ndarray, most: int) -> Any:
        shares, answers, counts = self.columns.split(data)
        medians, bends = self.columns.ranges[2], self.bend_walk.start
        bent = np.nan_to_num(bend(shares.clip(0, 1), bends)[0] - bend(medians, bends)[0])
        common = np.argsort(-self.frequencies)[:_MOST_ANSWERS_FOR_K_MEANS]
        indicators = np.zeros((len(data), len(self.frequencies) + 1), "f")
        np.put_along_axis(indicators, answers, 1, axis=1)
        # A measurement's range is about six deviations, and an indicator's only two.
        logs = np.log1p(counts) - np.log1p(self.count_averages)
        points = np.nan_to_num(
            np.hstack([half_whitened(bent), indicators[:, common] / 6, logs / 6])
        )
        labels = k_means(rng, points, self.gaussian.limit_start(len(data), most))
        self.gaussian.start_rate(family.gaussians, bent, labels)
        return labels

    def new_family(self, data: np.ndarray, cap: int) -> Table:
        (shares, answers, counts), (low, span, _) = self.columns.split(data), self.columns.ranges
        gaussians = self.gaussian.new_family(low + span * shares, cap)
        is_plain = ~(abs(shares - 0.5) > 0.501).any(axis=1)
        gaussians.rows.weights[: len(data)] = is_plain & (len(span) > 0)
        scales, tails = new_measurements(self.columns, shares, gaussians.rows)
        scales.bends[:], scales.directions[:] = self.bend_walk
        scales.limits[:] = self.bend_limits
        tails.dof[:], tails.stray[:] = 20.0, 0.01
        sizes = cap + SPARE_SLOTS, len(self.concentrations)
        items, counted = new_categories(self.columns, answers, *sizes), new_counts(counts, *sizes)
        items.frequencies[:], counted.averages[:] = self.frequencies, self.count_averages
        for part in items, counted:
            part.concentrations.chosen[:] = 1
            part.concentrations.options[:] = self.concentrations
            part.concentrations.log_probabilities[:] = self.log_concentration_probabilities
        return Table(gaussians, scales, tails, items, counted, len(span) > 0)

    def arrays(self, family: Table, cap: int) -> Arrays:
        return self.gaussian.arrays(family.gaussians, cap) | {
            "bend": family.scales.bends,
            "dof": family.tails.dof,
            "stray": family.tails.stray,
            "probability": family.categories.log_probabilities[:cap, :-1],
            "item_concentration": family.categories.concentrations.chosen,
            "count_mean": family.counts.means[:cap],
            "dispersion": family.counts.dispersions,
            "count_concentration": family.counts.concentrations.chosen,
        }

    def to_variables(self, arrays: Arrays) -> Arrays:
        variables: Arrays = {}
        if self.n_measurements:
            variables |= self.gaussian.to_variables(arrays) | {"bend": arrays["bend"]}
            variables |= {name: arrays[name][..., 0] for name in ("dof", "stray")}
        if len(self.frequencies):
            variables["probability"] = np.exp(arrays["probability"])
        if len(self.count_averages):
            variables |= {name: arrays[name] for name in ("count_mean", "dispersion")}
        return variables

    def from_variables(self, variables: Arrays, rng: np.random.Generator) -> Arrays:
        arrays = dict(variables)
        if arrays.pop("covariance", None) is not None:
            arrays |= self.gaussian.from_variables(variables, rng)
        if "probability" in arrays:
            arrays["probability"] = np.log(variables["probability"])
            log_weights = self.log_item_priors(arrays["probability"], np)
            arrays["item_concentration"] = draw_options(rng, log_weights)
        if "count_mean" in arrays:
            log_weights = self.log_count_priors(
                arrays["count_mean"], arrays["dispersion"], np, betaln
            )
            arrays["count_concentration"] = draw_options(rng, log_weights)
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

    def count_shapes(self, dispersions: Any) -> tuple[Any, Any]:
        """Return the shapes of the two gamma variables, each as (columns, concentrations)."""
        odds = (self.count_averages / dispersions)[:, None]
        return (1 + odds) * self.concentrations, (1 + 1 / odds) * self.concentrations

    def log_count_priors(self, means: Any, dispersions: Any, xp: Any, log_beta: Any) -> Any:
        """Return the joint log density of each count's means and each concentration."""
        (a, b), odds = self.count_shapes(dispersions), (means / dispersions)[..., None]
        log_densities = a * xp.log(odds) - (a + b) * xp.log1p(odds) - log_beta(a, b)
        log_densities -= xp.log(means)[..., None]
        return log_densities.sum(axis=0) + self.log_concentration_probabilities
