"""Rerun the notebooks in this folder, and save their outputs."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat

FOLDER = Path(__file__).parent


def run(path, save):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=FOLDER, record_timing=False, coalesce_streams=True)
    if save:
        nbformat.write(notebook, path)
    print(f"ran {path.name}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the notebooks to run; all by default")
    parser.add_argument("--quick", action="store_true", help="reduce the sizes and save nothing")
    options = parser.parse_args()
    paths = [FOLDER / Path(name).name for name in options.names] or sorted(FOLDER.glob("*.ipynb"))
    if options.quick:
        os.environ["PYMC_SIMPLEX_QUICK"] = "1"
    # Some notebooks time their samplers, so a run that is saved has the machine to itself.
    with ThreadPoolExecutor(2 if options.quick else 1) as pool:
        list(pool.map(lambda path: run(path, save=not options.quick), paths))


if __name__ == "__main__":
    main()
