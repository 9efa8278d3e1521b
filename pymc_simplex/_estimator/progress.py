"""Saying what a long fit is doing, and ending its threads when it is interrupted."""

import threading
from typing import Literal, Self

from tqdm import tqdm

_QUIET_SECONDS, _TICK_SECONDS = 2.0, 0.25


class _Line(tqdm):
    monitor_interval = 0  # tqdm's own thread would outlive the fit.


class Monitor:
    """A line of progress, which by default appears only once the fit has taken a few seconds."""

    def __init__(self, progressbar: bool | Literal["auto"] = False) -> None:
        self._progressbar, self._ended = progressbar, threading.Event()
        self._ticker = threading.Thread(target=self._show, daemon=True)
        self.begin("Reading the table")

    def __enter__(self) -> Self:
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._ticker.join()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Send a silent monitor to other processes, which joblib ends by itself."""
        return Monitor, ()

    def begin(self, stage: str, steps: int = 0) -> None:
        """Name the next stage, and say how many steps it has if that is known."""
        self._stage, self._steps, self._done = stage, steps, 0

    def advance(self, steps: int = 0) -> None:
        """Count some steps, or end the calling thread if the fit has been interrupted."""
        if self._ended.is_set():
            raise KeyboardInterrupt
        self._done += steps

    def _show(self) -> None:
        """Keep the line moving, also while the fit's own thread is compiling."""
        delay = _QUIET_SECONDS * (self._progressbar == "auto")
        layout = "{desc} [{elapsed}]"
        with _Line(
            bar_format=layout, leave=False, delay=delay, disable=not self._progressbar
        ) as line:
            while not self._ended.wait(_TICK_SECONDS):
                share = f": {self._done / max(self._steps, 1):.0%}" * (self._steps > 0)
                line.set_description_str(self._stage + share, refresh=False)
                line.update()
