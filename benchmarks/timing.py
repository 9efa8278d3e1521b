"""Side-by-side timing, shared by the benchmarks."""

import timeit
from unittest import mock


def best_seconds(contenders, seconds_each=0.3, rounds=5):
    """Return the best time of one call to each of a dict of functions.

    The contenders take turns, so that a slow spell of the machine falls on all of them.
    """
    calls = {}
    for name, function in contenders.items():
        function()
        calls[name] = max(1, int(seconds_each / rounds / timeit.timeit(function, number=1)))
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            times[name].append(timeit.timeit(function, number=calls[name]) / calls[name])
    return {name: min(samples) for name, samples in times.items()}


def for_accelerators(build):
    """Return the job that `build()` makes, with the graphs that JAX would run on an accelerator."""
    with mock.patch("jax.default_backend", return_value="gpu"):
        job = build()
        job()
    return job


def print_header(*titles):
    """Start a Markdown table."""
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
