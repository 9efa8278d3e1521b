"""Side-by-side timing, shared by the benchmarks."""

import math
import timeit
from unittest import mock


def best_seconds(contenders, seconds_each=0.3, rounds=5, most_seconds=math.inf):
    """Return the best time of one call to each of a dict of functions.

    The contenders take turns, so that a slow spell of the machine falls on all of them. One whose
    call takes more than `most_seconds` is timed only once.
    """
    times = {}
    for name, function in contenders.items():
        function()
        times[name] = timeit.timeit(function, number=1)
    calls = {
        name: max(1, int(seconds_each / rounds / seconds))
        for name, seconds in times.items()
        if seconds <= most_seconds
    }
    for _ in range(rounds):
        for name, number in calls.items():
            times[name] = min(times[name], timeit.timeit(contenders[name], number=number) / number)
    return times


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
