"""The model of a table's components in NumPy and SciPy, for `tests.families.checks`."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from pymc_simplex._families.table.bend_walk import BendWalk
from pymc_simplex._families.table.columns import Column, Columns
from pymc_simplex._families.table.kernels.categories import LEAST_ALPHA
from pymc_simplex._families.table.kernels.counts import DISPERSION_PRIOR
from pymc_simplex._families.table.kernels.measurements import (
    BEND_SPREAD,
    DOF_PRIOR,
    MOST_STRAY,
    STRAY_SHAPE,
)
from pymc_simplex._families.table.likelihood import TAIL_WIDTH
from pymc_simplex._families.table.prior import TablePrior
from tests.families.gaussian.reference import GaussianReference, adaptive_prior

BEYOND_RANGE = 0.2
COLUMNS = {
    "length": Column("length", "measurement", (), 1.0, 2.0, 5.0),
    "colour": Column("colour", "category", ("blue", "green", "red")),
    "debt": Column("debt", "measurement", (0.0,), 10.0, 16.0, 20.0),  # heaped on zero
    "visits": Column("visits", "count", (0.0,), high=2.0**53),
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
        bend_limits=np.outer([-2.0, 5.0], np.ones(len(span))),
        bend_walk=BendWalk(np.full(len(span), 0.5), np.triu(np.ones((len(span), len(span))))),
        frequencies=np.hstack([[], *(each / each.sum() for each in shares)]),
        count_averages=np.full(len(columns.of_type("count")), 2.5),
        concentrations=np.array([0.9, 5.0, 80.0]),
        log_concentration_probabilities=np.log([0.5, 0.2, 0.3]),
        drops_copies=False,
    )


def bend(t, b):
    """Return z and dz / dt."""
    inside = np.clip(t, 0, 1)
    slope = np.expm1(b) / b / (1 + np.expm1(b) * inside)
    return np.log1p(np.expm1(b) * inside) / b + (t - inside) * slope, slope


def unbend(z, b):
    inside = np.clip(z, 0, 1)
    t = np.expm1(b * inside) / np.expm1(b)
    return t + (z - inside) / bend(t, b)[1]


@dataclass(frozen=True)
class TableReference:
    prior: TablePrior
    bend_spread: float = BEND_SPREAD
    dof_prior: tuple = DOF_PRIOR
    stray_shape: float = STRAY_SHAPE
    dispersion_prior: tuple = DISPERSION_PRIOR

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
        return list(self.prior.columns.of_type("measurement"))

    @property
    def _items(self):
        """List each item's position, its column, and the slice of its answers."""
        columns = self.prior.columns
        slices = itertools.starmap(slice, itertools.pairwise(columns.starts))
        return list(zip(columns.items, columns.items.values(), slices, strict=True))

    def _alphas(self, answers):
        return np.outer(self.prior.concentrations, self.prior.frequencies[answers]) + LEAST_ALPHA

    def _shapes(self, concentration, average, r):
        return concentration * (1 + average / r), concentration * (1 + r / average)

    def draw_parameters(self, rng, cap):
        prior, variables = self.prior, {}
        chances = np.exp(prior.log_concentration_probabilities)
        if self._measured:
            levels = rng.uniform(*special.ndtr(prior.bend_limits / self.bend_spread))
            variables = self._gaussian.draw_parameters(rng, cap) | {
                "bend": self.bend_spread * special.ndtri(levels),
                "dof": np.array(rng.gamma(self.dof_prior[0], 1 / self.dof_prior[1])),
                "stray": np.array(MOST_STRAY * rng.power(self.stray_shape)),
            }
        if self._items:
            alphas = [rng.choice(self._alphas(answers), p=chances) for *_, answers in self._items]
            variables["probability"] = np.hstack([rng.dirichlet(each, cap) for each in alphas])
        if size := len(prior.count_averages):
            r = rng.lognormal(*self.dispersion_prior, size)
            concentrations = rng.choice(prior.concentrations, size, p=chances)
            shapes = self._shapes(concentrations, prior.count_averages, r)
            above, below = (rng.standard_gamma(shape, (cap, size)) for shape in shapes)
            variables |= {"dispersion": r, "count_mean": r * above / below}
        return variables

    def log_prior(self, variables):
        prior, total, by_option = self.prior, 0.0, []
        if self._measured:
            total += self._gaussian.log_prior(variables)
            total += stats.powerlaw.logpdf(variables["stray"], self.stray_shape, scale=MOST_STRAY)
            law = stats.truncnorm(*prior.bend_limits / self.bend_spread, scale=self.bend_spread)
            total += law.logpdf(variables["bend"]).sum()
            (a, b), dof = self.dof_prior, variables["dof"]
            total += stats.gamma.logpdf(dof, a, scale=1 / b)
        for *_, answers in self._items:
            shares = variables["probability"][:, answers].T
            laws = map(stats.dirichlet, self._alphas(answers))
            by_option.append([law.logpdf(shares).sum() for law in laws])
        for j, average in enumerate(prior.count_averages):
            r, (centre, spread) = variables["dispersion"][j], self.dispersion_prior
            total += stats.lognorm.logpdf(r, spread, scale=np.exp(centre))
            law = stats.betaprime(*self._shapes(prior.concentrations, average, r), scale=r)
            by_option.append(law.logpdf(variables["count_mean"][:, [j]]).sum(0))
        log_chances = prior.log_concentration_probabilities
        return total + sum(special.logsumexp(each + log_chances) for each in by_option)

    def _bent(self, cells, bends):
        """Return the measurements as the components see them, and the slopes."""
        low, span, medians = self.prior.columns.ranges
        z, slopes = bend((cells - low) / span, bends)
        return low + span * (medians + z - bend(medians, bends)[0]), slopes

    def _draw_measurements(self, rng, variables, labels):
        (low, span, medians), dof = self.prior.columns.ranges, variables["dof"]
        means, size, bends = variables["mean"][labels], (len(labels), 1), variables["bend"]
        residuals = self._gaussian.draw_rows(rng, variables, labels) - means
        bent = means + residuals / np.sqrt(rng.chisquare(dof, size) / dof)
        regular = unbend((bent - low) / span - medians + bend(medians, bends)[0], bends)
        beyond = TAIL_WIDTH * rng.pareto(1, bent.shape)
        level, inside = rng.random((2, *bent.shape))
        stray = np.where(level < BEYOND_RANGE, np.where(inside < 0.5, -beyond, 1 + beyond), inside)
        return low + span * np.where(rng.random(size) < variables["stray"], stray, regular)

    def draw_rows(self, rng, variables, labels):
        rows = np.empty((len(labels), self.prior.n_columns))
        if self._measured:
            rows[:, self._measured] = self._draw_measurements(rng, variables, labels)
        for i, j in enumerate(self.prior.columns.of_type("count")):
            r = variables["dispersion"][i]
            rows[:, j] = 1 + rng.poisson(rng.gamma(r, variables["count_mean"][labels, i] / r))
        for j, column, answers in self._items:
            chosen = rng.multinomial(1, variables["probability"][labels, answers]).argmax(1)
            for answer, code in enumerate(column.codes):
                rows[chosen == answer, j] = code
        return rows

    def log_density(self, variables, k, row):
        """Return the log density of one encoded row under component `k`."""
        columns, rest, total = self.prior.columns, row.copy(), 0.0
        for j, column, answers in self._items:
            shares = variables["probability"][k, answers]
            if row[j] in column.codes:
                total, rest[j] = total + np.log(shares[list(column.codes).index(row[j])]), np.nan
            elif column.type in ("count", "measurement") and not np.isnan(row[j]):
                total += np.log(shares[-1])
        for i, j in enumerate(columns.of_type("count")):
            r, mean = variables["dispersion"][i], variables["count_mean"][k, i]
            total += 0 if np.isnan(rest[j]) else stats.nbinom.logpmf(rest[j] - 1, r, r / (r + mean))
        cells, (low, span, _) = rest[self._measured], columns.ranges
        if not (seen := ~np.isnan(cells)).any():
            return total
        bent, slopes = self._bent(cells, variables["bend"])
        covariance = variables["covariance"][k][np.ix_(seen, seen)]
        law = stats.multivariate_t(variables["mean"][k, seen], covariance, float(variables["dof"]))
        beyond = np.maximum(low - cells, cells - low - span) / span
        tail = BEYOND_RANGE / 2 * stats.lomax.pdf(beyond, 1, scale=TAIL_WIDTH)
        background = (np.where(beyond > 1e-9, tail, 1 - BEYOND_RANGE) / span)[seen].prod()
        regular, stray = law.pdf(bent[seen]) * slopes[seen].prod(), variables["stray"]
        return total + np.log((1 - stray) * regular + stray * background)

    def statistics(self, variables, weights, row):
        statistics = {}
        if self._measured:
            bent, _ = self._bent(row[self._measured], variables["bend"])
            statistics = self._gaussian.statistics(variables, weights, bent) | {
                "bend": variables["bend"].mean(),
                "squared bend": (variables["bend"] ** 2).mean(),
                "bend by mean": variables["bend"] @ (bent - self.prior.gaussian.centre).clip(-1, 1),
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
        for i, j in enumerate(self.prior.columns.of_type("count")):
            log_r, log_means = np.log(variables["dispersion"][i]), np.log(variables["count_mean"])
            statistics |= {
                "log dispersion": log_r,
                "squared log dispersion": (log_r - self.dispersion_prior[0]) ** 2,
                "weighted log count": weights @ log_means[:, i],
                "spread of counts": log_means[:, i].std(),
                "fit to a count": weights @ abs(log_means[:, i] - np.log1p(row[j])),
            }
        return statistics

    def log_evidence(self, data, partitions):
        """Sum over each column's concentration and dispersion. There must be no measurements."""
        prior, blocks = self.prior, set(itertools.chain(*partitions))
        chances, total = np.exp(prior.log_concentration_probabilities), 0

        def summed(weights, table):
            return np.log([(weights * np.prod([table[b] for b in p], 0)).sum() for p in partitions])

        for j, column, answers in self._items:
            given = data[:, [j]] == column.codes
            if column.type == "count":
                given = np.column_stack([given, data[:, j] > 0])
            alphas, counts = self._alphas(answers), {b: given[list(b)].sum(0) for b in blocks}
            table = {
                block: special.poch(alphas, n).prod(1) / special.poch(alphas.sum(1), n.sum())
                for block, n in counts.items()
            }
            total += summed(chances, table)
        z = np.arange(-5, 5, 0.1)[:, None]
        r = np.exp(self.dispersion_prior[0] + self.dispersion_prior[1] * z)
        for j, average in zip(prior.columns.of_type("count"), prior.count_averages, strict=True):
            table = dict.fromkeys(blocks, np.ones((len(z), len(chances))))
            for block in blocks:
                # Each count's predictive law, given those before it, is beta negative binomial.
                a, b = self._shapes(prior.concentrations, average, r)
                for y in (data[row, j] - 1 for row in block if data[row, j] > 0):
                    ways = special.poch(r, y) / special.factorial(y)
                    ratio = np.exp(special.betaln(a + y, b + r) - special.betaln(a, b))
                    table[block], a, b = table[block] * ways * ratio, a + y, b + r
            total += summed(stats.norm.pdf(z) * chances, table)
        return total
