"""The components of tables with whole numbers, zeros and small groups, before any are joined."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pymc_simplex._families.table.column_types import describe_columns
from pymc_simplex._families.table.scaling import scale_prior
from pymc_simplex._sampler.engine.chain import Chain
from pymc_simplex._tables.frames import read_frame

CAP = 20
GROUP = np.arange(600) % 2


def columns_of(table, types=None):
    return describe_columns(read_frame(table), types)


def sample(table, types=None, seed=0):
    """Return a chain's rows, and the labels that it gives them in each of some draws."""
    columns, rng = columns_of(table, types), np.random.default_rng(seed)
    rows = columns.encode(table)
    assert not columns.find_copies(rows).any()
    chain = Chain(scale_prior(columns, rows), rows, CAP, draws_unused=False)
    chain.set_count_prior(np.log(0.5) * np.arange(CAP))
    chain.disperse(rng)
    labels = []
    for sweeps in [150] + [5] * 20:
        chain.advance(rng, chain.prior.schedule(len(rows))._replace(sweeps=sweeps))
        labels.append(chain.state.partition.labels[: len(rows)].astype(int))
    return chain.data, np.array(labels)


def usual_count(labels):
    return np.median(labels.max(axis=1) + 1)


def together(these, those):
    """Return how often one of these rows shares a component with one of those."""
    return (these[:, None] == those[..., None]).mean()


def items(rng, size):
    """Five answers from 1 to 5, cut from one normal factor."""
    traits = 0.7 * rng.normal(size=(size, 1)) + 0.51**0.5 * rng.normal(size=(size, 5))
    return np.digitize(traits, [-1.5, -0.5, 0.5, 1.5]) + 1


ONE_GROUP = {
    "rounded": lambda rng, size: (rng.normal(size=(size, 2)) + 50).round(),
    "coarsely rounded": lambda rng, size: rng.normal(0, 0.5, (size, 3)).round(),
    "ratings": items,
    "small counts": lambda rng, size: rng.poisson([0.3, 0.5, 2, 8], (size, 4)),
}


@pytest.mark.parametrize("size", [100, 400, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ONE_GROUP)
def test_no_component_shrinks_on_to_a_level(name, size):
    assert usual_count(sample(ONE_GROUP[name](np.random.default_rng(0), size))[1]) == 1


@pytest.mark.parametrize("type", ["measurement", "count"])
@pytest.mark.parametrize("means", [(2, 25), (1, 20), (0.2, 20), (0.05, 20)], ids=str)
def test_zeros_go_with_the_low_counts(means, type):
    rows, labels = sample(np.random.default_rng(0).poisson(np.take(means, GROUP))[:, None], [type])
    zeros, ones, high = (labels[:, cells[:, 0]] for cells in (rows == 0, rows == 1, rows > 15))
    assert together(zeros, high) < 0.02
    assert together(zeros, ones) > 0.9 * together(zeros, zeros)


def test_a_stray_zero_leaves_three_groups_of_ratings():
    centres = 5 + 2 * (np.arange(600) % 3)[:, None]
    ratings = np.random.default_rng(0).normal(centres, 1, (600, 5)).round().clip(1, 10)
    np.fill_diagonal(ratings, 0)
    assert usual_count(sample(ratings)[1]) == 3


def test_a_zero_inflated_amount_splits_no_group():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(3, 0.5, 600).round(2) * (rng.random(600) < 0.6)
    rows, labels = sample(np.column_stack([amounts, rng.normal(6 * GROUP)]))
    is_zero, is_high = rows[:, 0] == 0, rows[:, 1] > 3
    assert together(labels[:, is_high], labels[:, ~is_high]) < 0.02
    zeros, others = labels[:, is_high & is_zero], labels[:, is_high & ~is_zero]
    assert together(zeros, others) > 0.8 * together(zeros, zeros)


@pytest.mark.parametrize(
    ("counts", "masses", "step"),
    [
        ({1: 10, 2: 10, 3: 20, 4: 40, 5: 400}, (), 1),  # a rating's ceiling
        ({1: 400, **dict.fromkeys(range(2, 10), 20), 10: 150}, (), 1),
        ({0: 400, 1: 40, 2: 2, **dict.fromkeys(range(10, 30), 9)}, (), 1),  # a steep decline
        ({0: 400, **dict.fromkeys(range(5, 200, 5), 9)}, (0,), 5),  # none bought
        ({**dict.fromkeys(range(50, 100), 5), 100: 80}, (100,), 1),  # a limit of detection
        ({**dict.fromkeys(range(1, 6), 80), 99: 20}, (99,), 1),  # a code for no answer
        ({1: 100, 2: 200, 2.04: 15, 3: 100, 4: 30}, (), 1),  # an imputed mean
    ],
)
def test_point_masses_and_steps(counts, masses, step):
    [column] = columns_of(np.repeat(list(counts), list(counts.values()))[:, None]).all
    assert (column.levels, column.step) == (masses, step)


def test_ordered_levels_are_their_ranks():
    ranks, words = items(np.random.default_rng(0), 200) - 1, ["no", "seldom", "some", "oft", "all"]
    frame = pd.DataFrame(ranks).apply(pd.Categorical.from_codes, categories=words, ordered=True)
    assert set(columns_of(frame).types.values()) == {"ordered"}
    for ours, theirs in zip(sample(frame), sample(ranks), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("size", "few"), [(10_000, 20), pytest.param(100_000, 200, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_small_distant_group_gets_a_component(size, few, seed):
    table = np.random.default_rng(seed).normal(size=(size, 2))
    table[:few] = 0.3 * table[:few] + [15, 0]
    rows, labels = sample(table, seed=seed)
    is_distant = rows[:, 0] > 10
    for draw in labels:
        own = np.bincount(draw[is_distant]).argmax()
        assert ((draw == own) != is_distant).sum() <= few // 10


@given(
    arrays(
        float,
        st.tuples(st.integers(2, 40), st.integers(1, 5)),
        elements=st.sampled_from([0.0, 1.0, 2.0, 99.0, np.nan]) | st.floats(-1e6, 1e6, width=32),
        fill=st.sampled_from([0.0, np.nan]),
    )
)
def test_any_small_table_gives_an_error_or_a_valid_state(table):
    try:
        columns, rng = columns_of(table), np.random.default_rng(0)
    except ValueError as error:
        assert "column" in str(error)  # noqa: PT017
        reject()
    rows = columns.encode(table)
    chain = Chain(scale_prior(columns, rows[~columns.find_copies(rows)]), rows, 4)
    chain.disperse(rng)
    chain.advance(rng, chain.prior.schedule(len(rows)))
    assert np.isfinite(chain.log_densities()).all()
    assert all(np.isfinite(x).all() for x in chain.prior.to_variables(chain.arrays).values())
