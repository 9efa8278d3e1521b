import itertools

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy.special import gammaln, logsumexp

import pymc_simplex as ps
from pymc_simplex._sampler.jump_moves import moves
from pymc_simplex._weights import WeightsAccess

Y = np.array([0, 1, 3, 4, 9, 11])
PRIOR = np.array([0.4, 0.1, 0.2, 0.3])
SHAPE, RATE = 2.0, 0.5
QUIETLY = {"cores": 1, "quiet": True, "compute_convergence_checks": False}
UNCOMPILED = {"mode": "FAST_COMPILE"}


def enumerated_posterior():
    """P(count | Y) for Poisson components with gamma rates, by summing over every assignment."""
    evidence = []
    for count in range(1, len(PRIOR) + 1):
        members = np.eye(count)[list(itertools.product(range(count), repeat=len(Y)))]
        sizes, sums = members.sum(1), Y @ members
        assignment = gammaln(count) - gammaln(count + len(Y)) + gammaln(sizes + 1).sum(1)
        data = gammaln(SHAPE + sums) - (SHAPE + sums) * np.log(RATE + sizes)
        data += SHAPE * np.log(RATE) - gammaln(SHAPE)
        evidence.append(logsumexp(assignment + data.sum(1)))
    posterior = PRIOR * np.exp(evidence - np.max(evidence))
    return posterior / posterior.sum()


def worst_z_score(weights):
    counts, scores = (np.atleast_2d((np.asarray(weights) > 0).sum(-1))), []
    for count, probability in enumerate(enumerated_posterior(), start=1):
        hits = (counts == count).astype(float)
        error = np.sqrt(probability * (1 - probability) / az.ess(hits, method="mean"))
        scores.append(abs(hits.mean() - probability) / error)
    return max(scores)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        w = ps.SparseWeights("w", PRIOR)
        rate = pm.Gamma("rate", SHAPE, RATE, shape=4)
        ps.SparseMixture("y", w, pm.Poisson.dist(rate), observed=Y)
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
    return weights[100:]


def test_jumps_alone_give_the_enumerated_posterior(model, step):
    assert worst_z_score(jumps_alone(model, step, 3000)) < 4


@pytest.mark.parametrize(
    ("ratio", "jacobian"),
    [
        ("_birth_log_ratio", lambda count, size, share, *_: (count - 1) * np.log1p(-share)),
        ("_split_log_ratio", lambda count, size, weight, *_: np.log(weight)),
    ],
    ids=["birth", "split"],
)
def test_the_check_catches_a_dropped_jacobian(model, step, monkeypatch, ratio, jacobian):
    whole = getattr(moves, ratio)
    monkeypatch.setattr(moves, ratio, lambda *args: whole(*args) - jacobian(*args))
    assert worst_z_score(jumps_alone(model, step, 3000)) > 4


def test_one_line_adds_jumps_to_nuts(model, step):
    with model:
        idata = pm.sample(600, tune=300, chains=2, step=step, random_seed=0, **QUIETLY)
    assert worst_z_score(idata.posterior["w"]) < 4
    assert idata.sample_stats["n_steps"].mean() > 1
    for move in "birth", "death", "split", "merge":
        assert 0.03 < idata.sample_stats[f"{move}_acceptance"].mean() < 1


def test_steps_can_be_reused_on_another_number_of_rows():
    with pm.Model():
        y, w = pm.Data("data", np.tile(Y, 500)), ps.SparseWeights("w", PRIOR)
        rate = pm.Gamma("rate", SHAPE, RATE, shape=4)
        ps.SparseMixture("y", w, pm.Poisson.dist(rate), observed=y)
        step = ps.JumpMoves(w, moves=2)
        pm.set_data({"data": Y})
        idata = pm.sample(800, tune=200, chains=2, step=step, random_seed=0, **QUIETLY)
    assert worst_z_score(idata.posterior["w"]) < 4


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
    x = np.random.default_rng(0).normal(size=(5, 2))
    with pm.Model() as model:
        w = ps.SparseWeights("w", shape=2)
        slopes = pm.Normal("slopes", 0, pm.HalfNormal("spread"), shape=(2, 2))
        sigmas = pm.math.stack([pm.HalfNormal(f"sigma{k}") for k in range(2)])
        components = pm.StudentT.dist(pm.Poisson("nu", 5) + 1, mu=x @ slopes, sigma=sigmas)
        pm.Mixture("y", w, components, observed=x[:, 0])
        with np.errstate(divide="ignore"):
            step = ps.JumpMoves(w, compile_kwargs=UNCOMPILED)
    assert list(model.initial_point())[1:5] == [
        "spread_log__",
        "slopes",
        "sigma0_log__",
        "sigma1_log__",
    ]
    assert step._positions.tolist() == [[1, 3, 5], [2, 4, 6]]


@pytest.mark.parametrize("prior", [[1.0], [0.5, 0.5, 0]])
def test_weights_with_nothing_else_in_the_model(prior):
    with pm.Model() as model:
        w = ps.SparseWeights("w", prior)
        step = ps.JumpMoves(w, moves=5, compile_kwargs=UNCOMPILED)
    step.setup_chain(np.random.default_rng(0), 30, 30)
    access, point, counts = WeightsAccess(model, w), model.initial_point(), set()
    for _ in range(60):
        point, _ = step.step(point)
        counts.add(np.count_nonzero(access.read(point)))
    assert counts == set(np.flatnonzero(prior) + 1)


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
    with pytest.raises(ValueError, match="changed shape since JumpMoves was made"):
        step.step(model.initial_point() | {"rate_log__": np.zeros(5)})
