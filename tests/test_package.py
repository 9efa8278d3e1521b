"""The package as a whole: what importing it does, its layers, and its caches."""

import ast
import os
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pymc_simplex as ps

PACKAGE = Path(ps.__file__).parent
LAYERS = [
    {"_compile"},
    {"_ops", "_tables"},
    {"_entmax", "_perturbed"},
    {"_mixture", "_weights"},
    {"_sampler"},
    {"_families"},
    {"_effects"},
    {"_summaries"},
    {"_estimator", "_plots"},
]


def python(program, folder=PACKAGE.parent, **variables):
    environment = os.environ | {"PYTHONPATH": str(folder)} | variables
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def imports_by_module():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in paths else node.module for name in names)
            elif isinstance(node, ast.Constant) and node.value in paths.keys() - {PACKAGE.name}:
                # A module's name in a string, as `import_module` takes it.
                yield node.value

    return {module: set(imported(path)) for module, path in paths.items()}


def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    graph = imports_by_module()
    del graph["pymc_simplex"]
    TopologicalSorter(graph).prepare()  # Raises on a cycle.
    for module, names in graph.items():
        part = module.split(".")[1]
        for library, *inner in (name.split(".") for name in names):
            if library == "pymc_simplex":
                assert depth[inner[0]] <= depth[part], f"{module} imports {inner[0]}"
            # `jit` only asks PyTensor for the folder to cache in.
            is_kernel = "kernels" in module.split(".") or part == "_compile"
            is_kernel &= module != "pymc_simplex._compile.jit"
            assert not is_kernel or library not in {"pymc", "pytensor"}, module


def test_modelling_compiles_nothing_and_loads_no_plotting_or_scikit_learn():
    program = """
import sys
import pymc
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    import pymc_simplex as ps
    for name in ps.__all__:
        if not name.startswith(("plot", "SparseGaussianMixture", "BayesianClustering")):
            getattr(ps, name)
print(len(compilations.buffer), *{"matplotlib", "seaborn", "sklearn"} & set(sys.modules))
"""
    assert python(program) == ["0"]


def test_clustering_does_not_import_the_noisy_choices():
    graph, reached = imports_by_module(), {"pymc_simplex._estimator"}
    while new := {name for module in reached for name in graph.get(module, ())} - reached:
        reached |= new
    assert "pymc_simplex._mixture.components" in reached
    assert not [name for name in reached if "_perturbed" in name]


@pytest.mark.parametrize("name", ps.__all__)
def test_public_names_are_documented(name):
    assert getattr(ps, name).__doc__
    assert name in (PACKAGE.parent / "docs" / "api.md").read_text("utf-8")


@pytest.mark.slow
def test_caches_follow_an_upgrade_and_need_not_write_to_the_install(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=lambda *_: ["__pycache__"])
    # A file in its place keeps even root from making a folder that Numba would cache in.
    (package / "_mixture" / "kernels" / "__pycache__").touch()
    (tmp_path / "home").touch()
    caches = {
        "XDG_CACHE_HOME": str(tmp_path / "home"),
        "NUMBA_CACHE_DIR": "",
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}",
    }
    program = """
import pytensor.tensor as pt
from pymc_simplex._mixture.log_sum import mix
x = pt.matrix()
print(mix(pt.ones(2), x).eval({x: [[0.0], [0.0]]})[0].round(3))
"""
    assert python(program, tmp_path, **caches) == ["0.693"]
    callee = package / "_compile" / "elementary.py"
    callee.write_text(callee.read_text().replace("x < np.inf), result,", "x < np.inf), -result,"))
    assert python(program, tmp_path, **caches) == ["-0.693"]
    graphs = set((tmp_path / "cache" / "numba").iterdir())
    linking = package / "_compile" / "linking.py"
    linking.write_text(linking.read_text() + "# changed\n")
    python(program, tmp_path, **caches)
    assert set((tmp_path / "cache" / "numba").iterdir()) > graphs
