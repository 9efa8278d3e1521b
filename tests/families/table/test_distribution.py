"""The density of a table's components, and draws from them."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._families.table.distribution import table_distribution
from pymc_simplex._families.table.formulas import log_densities
from tests.families.table.reference import COLUMNS, TableReference, table_prior

CAP, NAN = 3, np.nan
# Length, colour, debt, visits, size, pet, age, smokes and angle.
ROWS = np.array(
    [
        [2.0, 0, 15.0, 3, 40, 1, 30, 1, 0.3],
        [1.0, 2, 0.0, 0, 38, 0, 60, 2, 1.0],  # a point mass, and the ends of ranges
        [NAN, NAN, 12.0, NAN, 44, 3, NAN, 1, -0.5],
        [NAN, 1, NAN, NAN, NAN, 2, NAN, NAN, NAN],  # no measurement
        [3.0, 7, 18.0, 300, 39, 2, 44, 5, NAN],  # levels that were never seen, and a large count
        [-40.0, 1, 21.0, 2, 36, 0, 22, 2, 1e6],  # beyond the ranges
        [NAN] * 9,
    ]
)
ORDER = "mean", "covariance", "bend", "dof", "stray", "probability"


def example(*labels):
    """Return a reference, parameters as values and as symbols, and the rows, for some columns."""
    reference = TableReference(table_prior(*labels))
    values = reference.draw_parameters(np.random.default_rng(0), CAP)
    values |= {"stray": np.array(0.1), "dof": np.array(4.0)} if "mean" in values else {}
    symbols = {x: pytensor.shared(values[x], shape=values[x].shape) for x in ORDER if x in values}
    return reference, values, symbols, ROWS[:, [[*COLUMNS].index(x) for x in labels or COLUMNS]]


def by_hand(reference, values, rows):
    return np.array([[reference.log_density(values, k, row) for k in range(CAP)] for row in rows])


@pytest.mark.parametrize(
    "labels",
    [(), ("length", "angle"), ("debt",), ("colour", "smokes"), ("visits",), ("size",)],
    ids=str,
)
def test_the_kernel_and_the_formula_agree_with_scipy(labels):
    reference, values, symbols, rows = example(*labels)
    components = table_distribution(reference.prior, "c", symbols, (CAP,))
    formula = log_densities(reference.prior.columns, pt.as_tensor(rows), symbols)
    for logp in pm.logp(components, rows[:, None]), formula:
        actual = logp.eval(mode="FAST_COMPILE")
        np.testing.assert_allclose(actual, by_hand(reference, values, rows), atol=1e-9)


def test_a_mixtures_density_in_each_back_end(mode):
    reference, values, symbols, rows = example()
    components, weights = table_distribution(reference.prior, "c", symbols, (CAP,)), [0.3, 0, 0.7]
    data = pt.dmatrix(shape=rows.shape)
    actual = pm.logp(ps.SparseMixture.dist(weights, components), data).eval({data: rows}, mode=mode)
    expected = np.log(np.exp(by_hand(reference, values, rows)) @ weights)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_the_gradient_matches_finite_differences():
    reference, values, symbols, rows = example()
    logp = pm.logp(table_distribution(reference.prior, "c", symbols, (CAP,)), rows[:, None]).sum()
    gradients = pytensor.function([], pt.grad(logp, [*symbols.values()]), "FAST_COMPILE")()
    for name, gradient in zip(symbols, gradients, strict=True):
        step = 1e-6 * values[name]
        up, down = (values | {name: values[name] + h} for h in (step, -step))
        change = (by_hand(reference, up, rows) - by_hand(reference, down, rows)).sum() / 2
        assert (gradient * step).sum() == pytest.approx(change, rel=1e-4), name


@pytest.mark.parametrize("share_missing", [0.05, 0.5, 0.9])
def test_every_pattern_of_gaps_is_marginalised(share_missing):
    (reference, values, symbols, _), rng = example(), np.random.default_rng(0)
    rows = reference.rounded(reference.draw_rows(rng, values, np.zeros(70, int)))
    rows[rng.random(rows.shape) < share_missing] = NAN
    logp = pm.logp(table_distribution(reference.prior, "c", symbols, (CAP,)), rows[:, None])
    actual = logp.eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(actual, by_hand(reference, values, rows), atol=1e-9)


@pytest.mark.parametrize(("deviation", "least"), [(0.01, 0), (0.5, 0.5), (1, 0.85), (4, 0.95)])
def test_the_densities_of_whole_numbers_sum_to_at_most_one(deviation, least):
    reference, _, symbols, _ = example("visits")
    chosen = {"mean": 15.0, "covariance": deviation**2, "bend": 0.0, "dof": 50.0, "stray": 1e-9}
    for name, value in chosen.items():
        symbols[name].set_value(np.full_like(symbols[name].get_value(), value))
    components = table_distribution(reference.prior, "c", symbols, (CAP,))
    logps = pm.logp(components, np.arange(40.0)[:, None, None]).eval(mode="FAST_COMPILE")
    assert least < np.exp(logps[:, 0]).sum() < 1


def test_the_draws_are_the_references():
    (reference, values, symbols, _), size = example(), 5000
    components = table_distribution(reference.prior, "c", symbols, (size, CAP))
    draws = pm.draw(components, random_seed=0, mode="FAST_COMPILE")
    for k in range(CAP):
        expected = reference.draw_rows(np.random.default_rng(k), values, np.full(size, k))
        expected = reference.rounded(expected)
        ours, theirs = (np.column_stack([x, x[:, 0] * x[:, -1]]) for x in (draws[:, k], expected))
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4
