"""Which steps `pm.sample` picks, and what happens when PyMC's frames change."""

import gc
import inspect
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pymc as pm
import pytest
from pymc.sampling import mcmc
from pymc.step_methods.compound import Competence

import pymc_simplex as ps
from pymc_simplex._sampler import choice
from tests.sampler.exact import QUIETLY, poisson_mixture, worst_z_score


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        poisson_mixture()
    return model


@pytest.fixture(scope="module")
def plain():
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfNormal("rate"))
    return model


class ChosenError(Exception):
    """Stops `pm.sample` once it has chosen its steps."""


@pytest.fixture
def chosen(monkeypatch):
    """Return the step classes that `pm.sample` picks, without compiling them."""

    def run(model, assign=mcmc.assign_step_methods, **options):
        def stop(*args, **kwargs):
            raise ChosenError(set(assign(*args, **kwargs)[1]))

        with monkeypatch.context() as patch, pytest.raises(ChosenError) as stopped:  # noqa: PT012
            patch.setattr(mcmc, "assign_step_methods", stop)
            pm.sample(model=model, **options)
        return stopped.value.args[0]

    return run


@pytest.mark.parametrize("sampler", [None, "pymc", "nutpie", "numpyro"])
def test_a_named_sampler_runs_alone(chosen, model, sampler):
    assert chosen(model, nuts_sampler=sampler) == {pm.NUTS if sampler else choice.Nuts}


@pytest.mark.parametrize("shape", [1, (2, 3)])
def test_weights_that_cannot_jump_are_left_to_pymc(chosen, shape):
    with pm.Model() as model:
        ps.SparseWeights("w", shape=shape)
    assert chosen(model) == {pm.NUTS}


def test_other_models_are_not_examined(chosen, plain, monkeypatch):
    monkeypatch.delattr(choice, "_choose")
    assert chosen(plain) == {pm.NUTS, pm.Metropolis}


def test_pymc_may_rename_its_locals(chosen, model, plain):
    source = inspect.getsource(mcmc.assign_step_methods)
    for name in "provided_steps", "model.", "model:", "assign_step_methods":
        source = source.replace(name, f"new_{name}")
    namespace = dict(vars(mcmc))
    exec(source, namespace)
    assert chosen(model, namespace["new_assign_step_methods"]) == {choice.Nuts}
    assert chosen(plain, namespace["new_assign_step_methods"]) == {pm.NUTS, pm.Metropolis}


@pytest.mark.slow
def test_frames_without_a_model_fail_only_ours_and_say_what_to_pass(model, plain, monkeypatch):
    ask = choice.Nuts.competence

    def ask_from_an_empty_stack(var, has_grad):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ask, var, has_grad).result()

    monkeypatch.setattr(choice.Nuts, "competence", ask_from_an_empty_stack)
    assert choice.Nuts.competence(plain["rate"], True) == Competence.INCOMPATIBLE
    with pytest.raises(RuntimeError, match=r"Pass step=ps.NutsWithJumps\(\)"):
        pm.sample(model=model, **QUIETLY)
    with model:
        idata = pm.sample(600, tune=200, chains=2, step=ps.NutsWithJumps(), **QUIETLY)
    assert worst_z_score(idata.posterior["w"]) < 4


def test_a_step_for_the_original_is_refused_on_a_copy(model):
    step = ps.JumpMoves(model["w"], model=model)
    with pytest.raises(ValueError, match="made for another model"):
        pm.sample(model=model.copy(), step=step, **QUIETLY)


def test_an_unpickled_model_brings_its_steps_along(model):
    program = """
import pickle, sys
from pymc.sampling.mcmc import assign_step_methods
print(*(step.__module__ for step in assign_step_methods(pickle.load(sys.stdin.buffer))[1]))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=cloudpickle.dumps(model)
    )
    assert output.split() == [choice.__name__.encode()]


def test_nothing_keeps_a_sampled_model_alive():
    with pm.Model() as model:
        poisson_mixture()
        pm.sample(2, tune=2, chains=1, **QUIETLY)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
