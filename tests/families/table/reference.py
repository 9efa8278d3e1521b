"""The model of a table's components in NumPy and SciPy, for `tests.families.checks`."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from pymc_simplex._families.table.columns import Column, Columns
from pymc_simplex._families.table.kernels.categories import LEAST_ALPHA
from pymc_simplex._families.table.kernels.measurements import (
    DOF_PRIOR,
    MOST_STRAY,
    STRAY_SHAPE,
    WARP_SPREAD,
)
from pymc_simplex._families.table.likelihood import TAIL_WIDTH
from pymc_simplex._families.table.prior import TablePrior
from pymc_simplex._families.table.warp_walk import WarpWalk
from tests.families.gaussian.reference import GaussianReference, adaptive_prior

BEYOND_RANGE = 0.2
COLUMNS = {
    "length": Column("length", "measurement", (), 1.0, 2.0, 5.0),
    "colour": Column("colour", "category", ("blue", "green", "red")),
    "debt": Column("debt", "measurement", (0.0,), 10.0, 16.0, 20.0),  # with a point mass at zero
    "visits": Column("visits", "count", (), 0.0, 3.0, 30.0, step=1.0, spread=0.5),
    "size": Column("size", "ordered", (38, 40, 36, 44), 0.0, 1.0, 3.0, step=1.0, spread=0.5),
    "pet": Column("pet", "category", ("cat", "dog", "fish", "none")),
    "age": Column("age", "measurement", (), 20.0, 40.0, 60.0, step=2.0, spread=0.8),
    "smokes": Column("smokes", "binary", (1, 2)),
    "angle": Column("angle", "measurement", (), -1.0, 0.4, 1.0),
}


def table_prior(*labels):
    """A prior for some of `COLUMNS`, under which components overlap."""
    columns = Columns(tuple(COLUMNS[label] for label in labels or COLUMNS), True, BEYOND_RANGE)
    low, span, medians = columns.ranges
    gaussian = adaptive_prior(len(span), "full", mean_variance=0.05)
    shares = [np.arange(1.0, column.n_answers + 1) for column in columns.items.values()]
    return TablePrior(
        columns,
        replace(gaussian, centre=low + span * medians, scale=span),
        warp_limits=np.outer([-2.0, 5.0], np.ones(len(span))),
        warp_walk=WarpWalk(np.full(len(span), 0.5), np.triu(np.ones((len(span), len(span))))),
        frequencies=np.hstack([[], *(each / each.sum() for each in shares)]),
        concentrations=np.array([0.9, 5.0, 80.0]),
        log_concentration_probabilities=np.log([0.5, 0.2, 0.3]),
    )


def warp(t, b):
    """Return z and dz / dt."""
    inside = np.clip(t, 0, 1)
    slope = np.expm1(b) / b / (1 + np.expm1(b) * inside)
    return np.log1p(np.expm1(b) * inside) / b + (t - inside) * slope, slope


def unwarp(z, b):
    inside = np.clip(z, 0, 1)
    t = np.expm1(b * inside) / np.expm1(b)
    return t + (z - inside) / warp(t, b)[1]


@dataclass(frozen=True)
class TableReference:
    prior: TablePrior
    warp_spread: float = WARP_SPREAD
    dof_prior: tuple = DOF_PRIOR
    stray_shape: float = STRAY_SHAPE

    @property
    def gaps(self):
        gaps = np.zeros((10, self.prior.n_columns))
        gaps[np.arange(3, 10), np.arange(7) % gaps.shape[1]] = gaps[-1, -1] = np.nan
        return gaps

    @property
    def _gaussian(self):
        return GaussianReference(self.prior.gaussian)

    @property
    def _measured(self):
        return list(self.prior.columns.measured)

    @property
    def _items(self):
        """List each item's position, its column, and the slice of its answers."""
        columns = self.prior.columns
        slices = itertools.starmap(slice, itertools.pairwise(columns.starts))
        return list(zip(columns.items, columns.items.values(), slices, strict=True))

    def _alphas(self, answers):
        return np.outer(self.prior.concentrations, self.prior.frequencies[answers]) + LEAST_ALPHA

    def draw_parameters(self, rng, cap):
        prior, variables = self.prior, {}
        chances = np.exp(prior.log_concentration_probabilities)
        if self._measured:
            levels = rng.uniform(*special.ndtr(prior.warp_limits / self.warp_spread))
            variables = self._gaussian.draw_parameters(rng, cap) | {
                "bend": self.warp_spread * special.ndtri(levels),
                "dof": np.array(rng.gamma(self.dof_prior[0], 1 / self.dof_prior[1])),
                "stray": np.array(MOST_STRAY * rng.power(self.stray_shape)),
            }
        if self._items:
            alphas = [rng.choice(self._alphas(answers), p=chances) for *_, answers in self._items]
            variables["probability"] = np.hstack([rng.dirichlet(each, cap) for each in alphas])
        return variables

    def log_prior(self, variables):
        prior, total, by_option = self.prior, 0.0, []
        if self._measured:
            total += self._gaussian.log_prior(variables)
            total += stats.powerlaw.logpdf(variables["stray"], self.stray_shape, scale=MOST_STRAY)
            law = stats.truncnorm(*prior.warp_limits / self.warp_spread, scale=self.warp_spread)
            total += law.logpdf(variables["bend"]).sum()
            (a, b), dof = self.dof_prior, variables["dof"]
            total += stats.gamma.logpdf(dof, a, scale=1 / b)
        for *_, answers in self._items:
            shares = variables["probability"][:, answers].T
            laws = map(stats.dirichlet, self._alphas(answers))
            by_option.append([law.logpdf(shares).sum() for law in laws])
        log_chances = prior.log_concentration_probabilities
        return total + sum(special.logsumexp(each + log_chances) for each in by_option)

    def _warped(self, cells, warps):
        """Return the measurements as the components see them, and the slopes."""
        low, span, medians = self.prior.columns.ranges
        z, slopes = warp((cells - low) / span, warps)
        return low + span * (medians + z - warp(medians, warps)[0]), slopes

    def _draw_measurements(self, rng, variables, labels):
        (low, span, medians), dof = self.prior.columns.ranges, variables["dof"]
        means, size, warps = variables["mean"][labels], (len(labels), 1), variables["bend"]
        residuals = self._gaussian.draw_rows(rng, variables, labels) - means
        warped = means + residuals / np.sqrt(rng.chisquare(dof, size) / dof)
        regular = unwarp((warped - low) / span - medians + warp(medians, warps)[0], warps)
        beyond = TAIL_WIDTH * rng.pareto(1, warped.shape)
        level, inside = rng.random((2, *warped.shape))
        stray = np.where(level < BEYOND_RANGE, np.where(inside < 0.5, -beyond, 1 + beyond), inside)
        return low + span * np.where(rng.random(size) < variables["stray"], stray, regular)

    def draw_rows(self, rng, variables, labels):
        rows = np.empty((len(labels), self.prior.n_columns))
        if self._measured:
            rows[:, self._measured] = self._draw_measurements(rng, variables, labels)
        for j, column, answers in self._items:
            chosen = rng.multinomial(1, variables["probability"][labels, answers]).argmax(1)
            for answer, code in enumerate(column.codes):
                rows[chosen == answer, j] = code
        return rows

    def rounded(self, rows):
        """Put the rows of `draw_rows` on their columns' steps."""
        rows = rows.copy()
        for j, column in self.prior.columns.measured.items():
            if column.step:
                rows[:, j] = column.low + column.step * np.round(
                    (rows[:, j] - column.low) / column.step
                )
            if column.type == "count":
                rows[:, j] = rows[:, j].clip(0)
            if column.type == "ordered":
                rows[:, j] = column.codes[rows[:, j].clip(0, column.high).astype(int)]
        return rows

    def acceptance(self, variables, k, row):
        """Return the share of the density of `draw_rows` that rounding leaves."""
        if not self.prior.columns.steps.any():
            return 1.0
        return np.exp(self.log_density(variables, k, row) - self.log_density(variables, k, row, 0))

    def log_density(self, variables, k, row, rounding=1):
        """Return the log density of one encoded row under component `k`."""
        columns, rest, total = self.prior.columns, row.copy(), 0.0
        for j, column, answers in self._items:
            shares = variables["probability"][k, answers]
            if row[j] in column.codes:
                total, rest[j] = total + np.log(shares[list(column.codes).index(row[j])]), np.nan
            elif column.type == "measurement" and not np.isnan(row[j]):
                total += np.log(shares[-1])
        for j, column in columns.of_type("ordered").items():
            rest[j] = column.levels.index(row[j]) if row[j] in column.levels else np.nan
        cells, (low, span, _) = rest[self._measured], columns.ranges
        if not (seen := ~np.isnan(cells)).any():
            return total
        warped, slopes = self._warped(cells, variables["bend"])
        covariance = variables["covariance"][k][np.ix_(seen, seen)]
        law = stats.multivariate_t(variables["mean"][k, seen], covariance, float(variables["dof"]))
        beyond = np.maximum(low - cells, cells - low - span) / span
        tail = BEYOND_RANGE / 2 * stats.lomax.pdf(beyond, 1, scale=TAIL_WIDTH)
        constants = [(column.step, column.spread) for column in columns.measured.values()]
        steps, spreads = rounding * np.transpose(constants)
        background = (
            np.where(beyond > 1e-9, tail, 1 - BEYOND_RANGE) / (span + steps + 2 * spreads)
        )[seen].prod()
        # Rounding adds to the square, so the density is that of a row a little farther out.
        precisions = np.diag(np.linalg.inv(variables["covariance"][k]))
        residual = warped[seen] - law.loc
        square = residual @ np.linalg.solve(covariance, residual)
        square += (precisions * (slopes * spreads) ** 2)[seen].sum()
        farther = law.loc + np.sqrt(square) * np.linalg.cholesky(covariance)[:, 0]
        regular, stray = law.pdf(farther) * slopes[seen].prod(), variables["stray"]
        return total + np.log((1 - stray) * regular + stray * background)

    def statistics(self, variables, weights, row):
        statistics = {}
        if self._measured:
            warped, _ = self._warped(row[self._measured], variables["bend"])
            statistics = self._gaussian.statistics(variables, weights, warped) | {
                "bend": variables["bend"].mean(),
                "squared warp": (variables["bend"] ** 2).mean(),
                "warp by mean": variables["bend"]
                @ (warped - self.prior.gaussian.centre).clip(-1, 1),
                "log dof": np.log(variables["dof"]),
                "few dof": variables["dof"] < 6,
                "stray": float(variables["stray"]),
                "log stray": np.log(variables["stray"]),
            }
        if self._items:
            shares, (j, column, answers) = variables["probability"], self._items[0]
            statistics |= {
                "weighted last share": weights @ shares[:, -1],
                "weighted squared shares": weights @ (shares**2).mean(1),
                "spread of shares": shares.std(0).mean(),
                "fit to an answer": weights @ shares[:, answers] @ (column.codes == row[j]),
            }
        return statistics

    def log_evidence(self, data, partitions):
        """Sum over each column's concentration. There must be no measurements."""
        prior, blocks = self.prior, set(itertools.chain(*partitions))
        chances, total = np.exp(prior.log_concentration_probabilities), 0

        def summed(weights, table):
            return np.log([(weights * np.prod([table[b] for b in p], 0)).sum() for p in partitions])

        for j, column, answers in self._items:
            given = data[:, [j]] == column.codes
            alphas, counts = self._alphas(answers), {b: given[list(b)].sum(0) for b in blocks}
            table = {
                block: special.poch(alphas, n).prod(1) / special.poch(alphas.sum(1), n.sum())
                for block, n in counts.items()
            }
            total += summed(chances, table)
        return total
