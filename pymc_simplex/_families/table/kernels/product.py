"""A table's family: measurements and categories, which are independent within a component."""

from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.jit import kernel_for
from pymc_simplex._compile.linalg import Array, Indices
from pymc_simplex._families.gaussian.kernels.full import Gaussians
from pymc_simplex._families.gaussian.kernels.rows import fill_distances, fill_own_distances
from pymc_simplex._families.table.kernels.categories import Categories
from pymc_simplex._families.table.kernels.measurements import (
    Tails,
    add_log_measurements,
    draw_weights,
    prepare_rows,
    update_warps,
)
from pymc_simplex._families.table.kernels.warping import Scales
from pymc_simplex._sampler.engine.sweep import run_sweeps


class Product(NamedTuple):
    """A family, with the methods that `Family` describes. Either part may have no columns."""

    gaussians: Gaussians
    scales: Scales
    tails: Tails
    categories: Categories
    has_measurements: bool

    def prepare(self) -> None:
        if self.has_measurements:
            self.gaussians.prepare()
            prepare_rows(self.gaussians.rows, self.scales, self.tails)

    def add_log_densities(self, k: int, out: Array) -> None:
        if self.has_measurements:
            parts = self.gaussians
            fill_distances(parts.rows, parts.means[k], parts.whiteners[k], parts.distances)
            add_log_measurements(parts.rows, self.tails, parts.distances, out)
        self.categories.add_log_densities(k, out)

    def draw_from_prior(self, rng: Generator, k: int) -> None:
        self.gaussians.draw_from_prior(rng, k)
        self.categories.draw_from_prior(rng, k)

    def copy_parameters(self, source: int, target: int) -> None:
        self.gaussians.copy_parameters(source, target)
        self.categories.copy_parameters(source, target)

    def draw_latent(self, rng: Generator, labels: Array, count: int) -> None:
        if self.has_measurements:
            parts = self.gaussians
            for k in range(count):
                mean, whitener = parts.means[k], parts.whiteners[k]
                fill_own_distances(parts.rows, labels, k, mean, whitener, parts.distances)
            draw_weights(rng, parts.rows, self.tails, parts.distances)
            self.gaussians.draw_latent(rng, labels, count)

    def measure(self, labels: Array, count: int) -> None:
        if self.has_measurements:
            self.gaussians.measure(labels, count)
        self.categories.measure(labels, count)

    def clear_statistics(self, k: int) -> None:
        self.gaussians.clear_statistics(k)
        self.categories.clear_statistics(k)

    def add_statistics(self, source: int, target: int) -> None:
        self.gaussians.add_statistics(source, target)
        self.categories.add_statistics(source, target)

    def load_batch(self, batch: Indices) -> None:
        self.gaussians.load_batch(batch)

    def add_rows(self, k: int, batch: Indices, included: Array) -> None:
        self.gaussians.add_rows(k, batch, included)
        self.categories.add_rows(k, batch, included)

    def prepare_predictive(self, k: int) -> None:
        self.gaussians.prepare_predictive(k)
        self.categories.prepare_predictive(k)

    def add_log_predictive(self, k: int, batch: Indices, out: Array) -> None:
        self.gaussians.add_log_predictive(k, batch, out)
        self.categories.add_log_predictive(k, batch, out)

    def log_evidence(self, k: int) -> float:
        return self.gaussians.log_evidence(k) + self.categories.log_evidence(k)

    def log_correction(self, k: int) -> float:
        return self.gaussians.log_correction(k)

    def propose(self, rng: Generator, k: int) -> None:
        self.gaussians.propose(rng, k)
        self.categories.propose(rng, k)

    def update(self, rng: Generator, labels: Array, filled: int) -> None:
        if self.has_measurements:
            if rng.random() < self.scales.move_rate:
                update_warps(rng, self.gaussians, self.scales, labels, filled)
            self.gaussians.update(rng, labels, filled)
            self.prepare()
        self.categories.update(rng, labels, filled)


sweep_table = kernel_for(__name__, run_sweeps)
