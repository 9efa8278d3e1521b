"""Plain `pm.sample` on models with SparseWeights."""

import os
import signal
import threading

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.exceptions import SamplingError

import pymc_simplex as ps
from pymc_simplex._sampler.jump_moves import jumps
from tests.sampler.exact import (
    PRIOR,
    QUIETLY,
    UNCOMPILED,
    Y,
    enumerated_posterior,
    poisson_mixture,
    worst_z_score,
)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        poisson_mixture()
    return model


@pytest.fixture(scope="module")
def step(model):
    return ps.NutsWithJumps(model=model)


def assert_mean_is(draws, expected):
    assert abs(draws.mean() - expected) < 4 * az.mcse(np.asarray(draws, dtype=float))


@pytest.mark.slow
def test_plain_sampling_gives_the_enumerated_posterior(model):
    idata = pm.sample(2000, tune=300, chains=2, model=model, target_accept=0.9, **QUIETLY)
    assert worst_z_score(idata.posterior["w"]) < 4
    assert {"birth_acceptance", "diverging", "lp", "energy", "n_steps"} <= set(idata.sample_stats)
    assert not idata.sample_stats["diverging"].any()
    assert idata.sample_stats["acceptance_rate"].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_jumps_pass_over_counts_that_the_prior_forbids():
    prior = np.array([0.8, 0, 0, 0.2])
    with pm.Model():
        poisson_mixture(prior=prior)
        idata = pm.sample(
            2000, tune=300, chains=2, step=ps.NutsWithJumps(rounds=2, moves=80), **QUIETLY
        )
    assert worst_z_score(idata.posterior["w"], enumerated_posterior(Y, prior)) < 4


@pytest.mark.slow
def test_an_ordered_transform_sorts_the_draws_and_changes_nothing_else(model, step):
    with pm.Model():
        poisson_mixture(transform=pm.distributions.transforms.ordered, initval=[1, 1.01, 3, 4])
        ordered = pm.sample(2000, tune=300, chains=2, **QUIETLY).posterior
    assert worst_z_score(ordered["w"]) < 4
    plain = pm.sample(2000, tune=300, chains=2, model=model, step=step, **QUIETLY).posterior
    order = plain["rate"].values.argsort()
    for name in "w", "rate":
        pairs = ordered[name].values.T, np.take_along_axis(plain[name].values, order, -1).T
        for ours, theirs in zip(*pairs, strict=True):
            assert abs(ours.mean() - theirs.mean()) < 4 * np.hypot(
                az.mcse(ours.T), az.mcse(theirs.T)
            )


@pytest.mark.slow
def test_nuts_alone_is_exact_for_the_weights_and_in_a_funnel():
    with pm.Model():
        w = ps.SparseWeights("w", [0, 0, 1.0])
        pm.Multinomial("tally", 100, w, observed=[90, 10, 0])
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=3)
        idata = pm.sample(4000, tune=400, chains=2, step=ps.NutsWithJumps(moves=0), **QUIETLY)
    for k, alpha in enumerate([91, 11, 1]):
        assert_mean_is(idata.posterior["w"].values[..., k], alpha / 103)
        assert_mean_is(idata.posterior["w"].values[..., k] ** 2, alpha * (alpha + 1) / 103 / 104)
    v = idata.posterior["v"].values
    assert_mean_is(v, 0)
    assert_mean_is(v < -4.5, 0.0668)  # steps of one size never reach this far down the neck
    assert idata.sample_stats["diverging"].mean() < 0.001


def test_chains_start_from_different_counts_unless_told_where(model):
    step, options = ps.NutsWithJumps(moves=0, model=model), QUIETLY | {"tune": 1, "chains": 20}

    def first_counts(**start):
        idata = pm.sample(20, step=step, model=model, **options, **start)
        return set((idata.posterior["w"].values > 0).sum(-1).ravel())

    assert first_counts() == {1, 2, 3, 4}
    assert first_counts(initvals={"w": [0.5, 0, 0.5, 0]}) == {2}


def test_an_impossible_start_is_refused(model, step):
    with pytest.raises(SamplingError, match="at the starting point"):
        pm.sample(1, step=step, model=model, initvals={"rate_log__": np.full(4, np.nan)}, **QUIETLY)


@pytest.mark.parametrize("start_method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_seeds_reproduce_in_any_number_of_processes(model, step, start_method):
    options = QUIETLY | {"draws": 20, "tune": 30, "chains": 2, "model": model, "step": step}
    parallel = pm.sample(**options | {"cores": 2, "mp_ctx": start_method, "quiet": False})
    assert pm.sample(**options).posterior.equals(parallel.posterior)


@pytest.mark.slow
def test_two_mixtures_and_a_discrete_variable():
    with pm.Model():
        for name, y in ("a", Y), ("b", Y[:4]):
            with pm.Model(name):
                poisson_mixture(y)
        pm.Bernoulli("coin", 0.3)
        idata = pm.sample(1500, tune=300, chains=2, **QUIETLY)
    assert worst_z_score(idata.posterior["a::w"]) < 4
    assert worst_z_score(idata.posterior["b::w"], enumerated_posterior(Y[:4])) < 4
    assert_mean_is(idata.posterior["coin"].values, 0.3)


def test_other_back_ends_and_float32():
    with pytensor.config.change_flags(floatX="float32"), pm.Model():
        pm.Normal("x", ps.SparseWeights("w", PRIOR)[0])
        idata = pm.sample(8, tune=8, chains=1, compile_kwargs=UNCOMPILED, **QUIETLY)
    assert idata.posterior["w"].dtype == idata.posterior["x"].dtype == "float32"
    assert len(np.unique(idata.posterior["x"])) > 1


def test_ctrl_c_inside_a_kernel_keeps_the_draws(model, step, monkeypatch):
    """Numba turns an interrupt into a SystemError if it arrives while a result is converted."""
    whole, calls = jumps.jump, []

    def interrupted(*arguments):
        calls.append(whole(*arguments))
        try:
            if len(calls) == 30:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise SystemError("returned a result with an exception set") from error

    monkeypatch.setattr(jumps, "jump", interrupted)
    handler = signal.getsignal(signal.SIGINT)
    idata = pm.sample(100, tune=0, chains=1, step=step, model=model, **QUIETLY)
    assert idata.posterior.sizes["draw"] == 29
    assert signal.getsignal(signal.SIGINT) is handler


def test_sampling_in_a_thread_changes_no_setting(model, step):
    before, results = (str(pytensor.config), np.geterr(), dict(os.environ)), []
    options = QUIETLY | {"draws": 5, "tune": 5, "chains": 1, "model": model, "step": step}
    thread = threading.Thread(target=lambda: results.append(pm.sample(**options)))
    thread.start()
    thread.join()
    assert results[0].posterior.sizes["draw"] == 5
    assert (str(pytensor.config), np.geterr(), dict(os.environ)) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 0}, "rounds must be at least 1"),
        ({"moves": -1}, "moves must be at least 0"),
        ({"target_accept": 1}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        ps.NutsWithJumps(model=model, **options)


def test_the_weights_must_be_among_the_variables(model):
    with pytest.raises(ValueError, match=r"vector of SparseWeights; got \['rate'\]"):
        ps.NutsWithJumps([model["rate"]], model=model)


@pytest.mark.slow
def test_chains_agree_on_overlapping_components_under_vague_priors():
    rng = np.random.default_rng(0)
    y = rng.choice([-20, 0, 3, 30], 200) + rng.standard_t(4, 200)
    with pm.Model():
        w = ps.SparseWeights("w", shape=8)
        mu, sigma = pm.Normal("mu", 0, 100, shape=8), pm.LogNormal("sigma", 0, 1, shape=8)
        ps.SparseMixture("y", w, pm.StudentT.dist(4, mu=mu, sigma=sigma), observed=y)
        idata = pm.sample(chains=4, **QUIETLY)
    counts = (idata.posterior["w"].values > 0).sum(-1).astype(float)
    assert az.rhat(counts) <= 1.02
    assert az.ess(counts) >= 400
    assert idata.sample_stats["diverging"].mean() < 0.01


def test_a_draw_reaches_the_greatest_depth_if_any_of_its_rounds_does():
    with pm.Model():
        poisson_mixture()
        step = ps.NutsWithJumps(rounds=8, max_treedepth=3)
        stats = pm.sample(40, tune=40, chains=1, step=step, **QUIETLY).sample_stats
    assert stats["reached_max_treedepth"].any()
    np.testing.assert_array_equal(stats["reached_max_treedepth"], stats["tree_depth"] == 3)
