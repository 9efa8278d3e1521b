import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pymc_simplex as ps
from tests.summaries.trees import shuffled, tree


def summarise(
    counts, weights=lambda: ps.SparseWeights("w", shape=4), rows=200, chains=4, **options
):
    """Summarise chains with these counts, of equal components whose labels switch."""
    counts = np.ravel(counts)[:, None]
    idata = tree(chains, **shuffled(np.random.default_rng(0), w=(np.arange(4) < counts) / counts))
    with pm.Model():
        ps.SparseMixture("y", weights(), pm.Normal.dist(np.zeros(4)), observed=np.zeros(rows))
        return ps.count_summary(idata, **options)


def test_label_switching_alone_raises_no_alarm():
    summary = summarise(np.full(400, 2))
    assert summary.attrs["problems"] == ""
    assert_allclose(summary["probability"], [[0, 1, 0, 0]] * 2)
    assert_allclose(summary["r_hat"], 1)
    assert_allclose(summary["mcse"], 0)
    assert_allclose(summary["prior"], np.array([8, 4, 2, 1]) / 15)


def test_one_chain_is_checked_against_itself():
    with pytest.warns(ps.CountWarning, match="imprecise"):
        assert (summarise(np.repeat([2, 3, 2], [400, 500, 100]), chains=1)["r_hat"] > 1.1).all()


def test_errors_are_those_of_a_known_markov_chain():
    flips = np.random.default_rng(0).random(20_000) < 0.2
    summary = summarise(2 + flips.cumsum() % 2).sel(kind="on", count=2)
    ess = 20_000 * 0.2 / 0.8
    assert_allclose(summary["ess"], ess, rtol=0.15)
    assert_allclose(summary["mcse"], 0.5 / np.sqrt(ess), rtol=0.1)


def test_components_that_are_on_may_hold_no_row():
    summary = summarise(np.full(4000, 3), rows=3)
    assert_allclose(summary["probability"].sel(kind="on"), [0, 0, 1, 0])
    surjections = np.array([3, 18, 6, 0]) / 27
    assert_allclose(
        summary["probability"].sel(kind="filled"), surjections, atol=4 * 0.5 / 4000**0.5
    )


def test_a_rare_component_is_looked_for_in_all_the_rows():
    with pm.Model():
        components = pm.Normal.dist(np.zeros(3))
        ps.SparseMixture("y", pm.Flat("w", shape=3), components, observed=np.zeros(10_000))
        summary = ps.count_summary(tree(w=[[1 - 1e-4, 1e-4, 0]] * 1000), warn=False)
    empty = summary["probability"].sel(kind="filled", count=1)
    assert_allclose(empty, np.exp(-1), atol=4 * 0.5 / 1000**0.5)
    assert summary["prior"].isnull().all()


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (np.repeat([2, 2, 3, 2], 500), r"chains disagree.*\[2.0, 2.0, 3.0, 2.0\].*jumps between"),
        (np.tile(np.repeat([2, 3], 50), 8), "imprecise.*Sample for longer"),
        (np.tile([3, 3, 3, 4], 500), "too few components: all 4 .* 0.25.*more components"),
    ],
)
def test_problems_are_named_with_their_cure(counts, message):
    with pytest.warns(ps.CountWarning, match=message) as caught:
        summarise(counts)
    assert summarise(counts, warn=False).attrs["problems"] == str(caught[0].message)


def test_the_prior_of_other_weights_is_simulated():
    def weights():
        return pm.Deterministic("w", ps.sparsemax(pm.Exponential("logits", 2.0, shape=4)))

    # With exponential logits of rate 2, the count is 1 + Poisson(2), up to the cap.
    poisson = np.exp(-2) * np.array([1, 2, 2])
    prior = summarise(np.full(40, 2), weights)["prior"]
    assert_allclose(prior, [*poisson, 1 - poisson.sum()], atol=4 * 0.5 / 4000**0.5)


def test_a_count_that_the_prior_fixes_does_not_press_on_the_cap():
    with pm.Model():
        w = ps.SparseWeights("w", [0, 1])
        ps.SparseMixture("y", w, pm.Normal.dist([-9, 9]), observed=[-9.0, 9.0])
        idata = az.from_dict({"posterior": {"w": np.full((2, 50, 2), 0.5)}})
        assert ps.count_summary(idata).attrs["problems"] == ""
