import itertools

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import comb, gammaln

import pymc_simplex as ps
from pymc_simplex._sampler.jump_moves import jumps
from pymc_simplex._sampler.jump_moves.kernels import moves
from pymc_simplex._sampler.jump_moves.proposals import ProposalLearner
from pymc_simplex._weights import WeightsAccess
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
    return ps.JumpMoves(model["w"], model=model)


def jumps_alone(model, step, draws):
    """Run without NUTS, which would dilute an error in the jumps."""
    access, point, weights = WeightsAccess(model, model["w"]), model.initial_point(), []
    step.setup_chain(np.random.default_rng(0), 100, draws)
    for _ in range(100 + draws):
        point, _ = step.step(point)
        weights.append(access.read(point))
    return np.array(weights[100:])


def test_jumps_alone_give_the_enumerated_posterior(model, step):
    assert worst_z_score(jumps_alone(model, step, 6000)) < 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ratio", "jacobian"),
    [
        ("_birth_log_ratio", lambda count, _, logit, *__: (1 - count) * np.logaddexp(0, logit[0])),
        ("_split_log_ratio", lambda count, size, weight, *_: np.log(weight)),
    ],
    ids=["birth", "split"],
)
def test_the_check_catches_a_dropped_jacobian(model, step, monkeypatch, ratio, jacobian):
    whole = getattr(moves, ratio)
    monkeypatch.setattr(moves, ratio, lambda *args: whole(*args) - jacobian(*args))
    # Python runs the kernel's source, so that it sees the planted fault.
    monkeypatch.setattr(jumps, "jump", moves.jump.py_func)
    monkeypatch.setattr(moves, "call", lambda _, x: step._target.logp(x))
    assert worst_z_score(jumps_alone(model, step, 1500)) > 4


@pytest.mark.slow
def test_jumps_alone_are_exact_where_splits_shift_the_scale():
    y, shape, rate, spread = np.array([-3.1, -2.8, -2.5, 0.2, 2.7, 3.0]), 2.0, 0.5, 9.0

    def normal_gamma_evidence(members, y):
        n, total, squares = members.sum(1), y @ members, y**2 @ members
        after = rate + (squares - total**2 / (n + 1 / spread)) / 2
        evidence = gammaln(shape + n / 2) - (shape + n / 2) * np.log(after)
        return evidence - np.log1p(n * spread) / 2 + shape * np.log(rate) - gammaln(shape)

    with pm.Model() as model:
        w, tau = ps.SparseWeights("w", PRIOR), pm.Gamma("tau", shape, rate, shape=4)
        mu = pm.Normal("mu", 0, tau=tau / spread)
        ps.SparseMixture("y", w, pm.Normal.dist(mu, tau=tau), observed=y)
        step = ps.JumpMoves(w, moves=100)
    weights = jumps_alone(model, step, 5000)
    assert abs(step._jumps._learner.proposals.shifts).max() > 0.5
    assert worst_z_score(weights, enumerated_posterior(y, PRIOR, normal_gamma_evidence)) < 4


def test_jumps_alone_give_each_support_of_a_regression_its_probability():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 1)) + 0.3 * rng.normal(size=(12, 4))
    y = rng.normal(x @ [0.6, 0.4, 0, 0], 0.2)
    supports = [s for m in range(1, 5) for s in itertools.combinations(range(4), m)]
    evidence = []
    for support in supports:
        # Far more draws than the chain has, so that their error can be left out.
        means = rng.dirichlet(np.ones(len(support)), 100_000) @ x[:, support].T
        likelihood = np.exp(stats.norm.logpdf(y, means, 0.2).sum(1)).mean()
        evidence.append(PRIOR[len(support) - 1] / comb(4, len(support)) * likelihood)
    with pm.Model() as model:
        w = ps.SparseWeights("w", PRIOR)
        pm.Normal("y", x @ w, 0.2, observed=y)
        step = ps.JumpMoves(w, moves=3)
    on = jumps_alone(model, step, 5000) > 0
    assert step._jumps._curvature is not None
    for support, probability in zip(supports, evidence / np.sum(evidence), strict=True):
        hits = (on == np.isin(range(4), support)).all(1).astype(float)
        if probability > 0.01:
            assert abs(hits.mean() - probability) < 4 * az.mcse(hits[None]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"nuts": {"step_scale": 0.2}}], ids=["ours", "PyMC's"])
def test_one_line_adds_jumps_to_nuts(model, step, options):
    with model:
        idata = pm.sample(600, tune=300, chains=2, step=step, **options, **QUIETLY)
    assert worst_z_score(idata.posterior["w"]) < 4
    assert idata.sample_stats["n_steps"].mean() > 1
    assert ("rounds" in idata.sample_stats) == (not options)
    for move in "birth", "death", "split", "merge":
        assert idata.sample_stats[f"{move}_acceptance"].dims == ("chain", "draw")
        assert 0.03 < idata.sample_stats[f"{move}_acceptance"].mean() < 1


def test_steps_can_be_reused_on_another_number_of_rows():
    with pm.Model() as model:
        step = ps.JumpMoves(poisson_mixture(pm.Data("data", np.tile(Y, 500))))
        pm.set_data({"data": Y})
    assert worst_z_score(jumps_alone(model, step, 3000)) < 4


@pytest.mark.slow
def test_sequential_monte_carlo_gives_the_enumerated_posterior(model):
    options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
    idata = pm.sample_smc(500, pm.smc.MH, chains=16, model=model, random_seed=0, **options)
    means = (idata.posterior["w"].values > 0).sum(-1).mean(-1)
    error = means.std(ddof=1) / np.sqrt(len(means))
    assert abs(means.mean() - enumerated_posterior() @ [1, 2, 3, 4]) < 4 * error < 0.08


def test_seeds_reproduce_and_the_point_is_left_alone(model, step):
    def run(step, seed):
        step.setup_chain(np.random.default_rng(seed), 30, 5)
        start = point = model.initial_point()
        for _ in range(35):
            point, _ = step.step(point)
        np.testing.assert_equal(start, model.initial_point())
        return np.concatenate(list(point.values()))

    first = run(step, 1)
    assert (run(step, 2) != first).any()
    np.testing.assert_array_equal(run(cloudpickle.loads(cloudpickle.dumps(step)), 1), first)


def test_components_are_found_in_any_layout():
    x = np.random.default_rng(0).normal(size=(5, 3))
    with pm.Model():
        w = ps.SparseWeights("w", shape=3)
        slopes = pm.Normal("slopes", 0, pm.HalfNormal("spread"), shape=(2, 3))
        sigmas = pm.math.stack([pm.HalfNormal(f"sigma{k}") for k in range(3)])
        tilted = w * pm.LogNormal("tilt", shape=3)
        components = pm.StudentT.dist(pm.Poisson("nu", 5) + 1, mu=x[:, :2] @ slopes, sigma=sigmas)
        pm.Mixture("y", tilted / tilted.sum(), components, observed=x[:, 2])
        with np.errstate(divide="ignore"):
            step = ps.JumpMoves(w, compile_kwargs=UNCOMPILED)
    names = np.empty(step._target.length, dtype=object)
    for name, part in step._target.slices.items():
        names[part] = [f"{name.removesuffix('_log__')} {i}" for i in range(len(names[part]))]
    assert names[step._positions].tolist() == [
        [f"slopes {k}", f"slopes {3 + k}", f"sigma{k} 0", f"tilt {k}"] for k in range(3)
    ]


@pytest.mark.parametrize("prior", [[1.0], [0.5, 0.5, 0], [0.3, 0, 0, 0.7, 0]])
def test_weights_with_nothing_else_in_the_model(prior):
    with pm.Model() as model:
        step = ps.JumpMoves(ps.SparseWeights("w", prior), moves=5, compile_kwargs=UNCOMPILED)
    step.setup_chain(np.random.default_rng(0), 0, 300)
    access, point, counts = WeightsAccess(model, model["w"]), model.initial_point(), set()
    for _ in range(300):
        point, _ = step.step(point)
        counts.add(np.count_nonzero(access.read(point)))
    assert counts == set(np.flatnonzero(prior) + 1)


@given(seed=st.integers(0, 2**32), counts=st.sets(st.integers(1, 4), min_size=1))
def test_jumps_stay_on_the_simplex_and_at_allowed_counts(step, seed, counts):
    rng, allowed = np.random.default_rng(seed), np.isin([1, 2, 3, 4], list(counts))
    x = np.r_[np.zeros(4), rng.normal(1, 2, 4)]
    x[: min(counts)] = rng.dirichlet(np.full(min(counts), 0.3))
    proposals = ProposalLearner(step._target, step._positions, len(Y)).proposals
    tally, logp = np.zeros((2, len(moves.MOVES))), step._target.logp.address
    for _ in range(10):
        moves.jump(logp, x, step._positions, allowed, proposals, 20, tally, rng)
        assert np.count_nonzero(x[:4]) in counts
        assert x[:4].min() >= 0
        assert x[:4].sum() == pytest.approx(1, abs=1e-12)
    assert tally[0].sum() > 0


def test_the_kernel_returns_from_weights_that_are_not_numbers(step):
    chain = jumps.Jumps(step._target, step._positions, 200, 0, np.random.default_rng(0))
    x = np.full(step._target.length, np.nan)
    chain.begin_draw(x, {})
    chain.attempt(x)
    assert np.isnan(x).all()


def test_bad_arguments_are_named():
    with pm.Model():
        w, rows = ps.SparseWeights("w", shape=3), ps.SparseWeights("rows", shape=(2, 3))
        with pytest.raises(TypeError, match="SparseWeights variable, got dense"):
            ps.JumpMoves(pm.Dirichlet("dense", np.ones(3)))
        with pytest.raises(ValueError, match="one vector"):
            ps.JumpMoves(rows)
        with pytest.raises(ValueError, match="at least 1"):
            ps.JumpMoves(w, moves=0)


def test_a_variable_that_has_changed_shape_is_refused(model, step):
    with pytest.raises(ValueError, match="rate_log__ has changed shape since the step was made"):
        step.step(model.initial_point() | {"rate_log__": np.zeros(5)})
