"""Long checks that the Gaussian mixture's sampler is exact, and that they catch a dropped term.

    python benchmarks/gaussian_exactness.py

Each cell is the largest absolute z-score of a check. For each fault, a copy of the package loses
one term of an acceptance ratio, and the same checks run on the copy.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gaussian_checks import (
    SCHEDULES,
    calibration_scores,
    enumeration_scores,
    geweke_scores,
    worst,
)
from timing import print_header, print_row

import pymc_simplex

# Name: the schedule that leans on the move, the kernel's module, its text and what replaces that.
FAULTS = {
    "Jacobian of a birth": ("births", "birth_death", "return log_jacobian - (", "return -("),
    "proposal of a newborn's mean": (
        "births",
        "birth_death",
        "log_odds -= _log_mean_odds(",
        "_log_mean_odds(",
    ),
    "proposal of a split's rows": (
        "splits",
        "split_merge",
        "log_probability += math.log(probability)",
        "pass",
    ),
    "proposal of a split's founders": ("splits", "split_merge", " - log_founders", ""),
}
CHECKS = "Enumeration, N = 8", "Geweke", "Calibration"


def print_scores(title, covariance_type, schedule, effort):
    scores = (
        enumeration_scores(covariance_type, schedule, 20_000 * effort, seed=1, size=8),
        geweke_scores(covariance_type, schedule, 1000 * effort, seed=1),
        calibration_scores(covariance_type, schedule, 300 * effort, seed=1),
    )
    print_row(title, *(f"{worst(each):.1f}" for each in scores))


def run_with_fault(name, effort):
    _, module, right, wrong = FAULTS[name]
    with tempfile.TemporaryDirectory() as folder:
        # Beside the copy of this script, the faulty package is the one that Python finds first.
        shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
        shutil.copytree(Path(pymc_simplex.__file__).parent, Path(folder, "pymc_simplex"))
        path = Path(folder, "pymc_simplex", "_kernels", f"{module}.py")
        before, after = path.read_text().split(right)
        path.write_text(before + wrong + after)
        arguments = [Path(__file__).name, "--effort", str(effort), "--planted", name]
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--effort", type=int, default=8, help="length, relative to the tests")
    parser.add_argument("--planted", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.planted:
        print_scores(args.planted, "full", FAULTS[args.planted][0], args.effort)
        sys.exit()
    print_header("Covariance, moves", *CHECKS)
    for covariance_type in ("full", "tied", "diag", "spherical"):
        for schedule in SCHEDULES:
            print_scores(f"{covariance_type}, {schedule}", covariance_type, schedule, args.effort)
    print()
    print_header("Term dropped", *CHECKS)
    for name in FAULTS:
        run_with_fault(name, args.effort)
