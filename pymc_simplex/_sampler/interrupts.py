"""Ctrl-C during a step of a sampler."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Hold back Ctrl-C until the block, or the decorated function, has ended.

    Numba runs Python code to convert a kernel's arguments and results. An interrupt that arrives
    there comes out as a `SystemError`, and `pm.sample` then loses the draws that it has made.
    """
    handler = signal.getsignal(signal.SIGINT)
    # Python handles signals in the main thread only.
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
