"""Set up a virtual environment in `.venv` and run one of the project's tasks in it.

python3 tasks.py demo        compare priors on mixture weights, and save the figures
python3 tasks.py test        run the tests; further arguments go to pytest
python3 tasks.py statistics  run the long tests, which `test` leaves out
python3 tasks.py lint        check style and types
python3 tasks.py docs        build the manual into docs/_build
python3 tasks.py notebooks   rerun the notebooks; with --quick, at reduced size and unsaved
"""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts" if os.name == "nt" else "bin") / "python"
PYTEST = "-m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile"

# Each task names the extras that it installs and the Python commands that it runs.
TASKS = {
    "demo": ("examples", ["examples/compare_priors.py"]),
    "test": ("test", [f"{PYTEST} -m 'not slow'"]),
    "statistics": ("test", [f"{PYTEST} -m slow"]),
    "lint": ("lint", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
    "docs": ("docs", ["-m sphinx --fail-on-warning --quiet docs docs/_build"]),
    "notebooks": ("notebooks", ["examples/run_notebooks.py"]),
}


def python(*arguments):
    status = subprocess.call([str(PYTHON), *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def install(extra):
    """Install the package with an extra, unless that was done since pyproject.toml last changed."""
    project, record = (ROOT / "pyproject.toml").read_bytes(), VENV / f"installed-{extra}.toml"
    if record.exists() and record.read_bytes() == project:
        return
    print("Installing packages in .venv. The first time, this takes a minute or two.", flush=True)
    if not VENV.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    # Python compiles each module when it is first imported, and most are never imported.
    python("-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".[{extra}]")
    record.write_bytes(project)


def main(task=None, *arguments):
    if sys.version_info < (3, 12):  # noqa: UP036
        sys.exit(f"pymc-simplex needs Python 3.12 or newer; this is {sys.version.split()[0]}.")
    if task not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[task]
    install(extra)
    for command in commands:
        python(*shlex.split(command), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
