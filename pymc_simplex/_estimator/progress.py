"""Saying what a long fit is doing, and ending its threads when it is interrupted."""

import threading
from typing import Any, Literal, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_QUIET_SECONDS = 2.0


class Monitor:
    """A progress bar, which by default appears only once the fit has taken a few seconds."""

    def __init__(self, progressbar: bool | Literal["auto"] = False) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
        options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        console = Console(stderr=True)
        self._bar = Progress(
            *columns, console=console, transient=True, disable=not progressbar, **options
        )
        self._task, self._has_ended = self._bar.add_task("Reading the table", total=None), False
        self._timer = threading.Timer(_QUIET_SECONDS * (progressbar == "auto"), self._bar.start)

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended = True
        self._timer.cancel()
        self._timer.join()
        if self._bar.live.is_started:
            self._bar.stop()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Send a silent monitor to other processes, which joblib ends by itself."""
        return Monitor, ()

    def begin(self, stage: str, steps: int | None = None) -> None:
        """Name the next stage, and say how many steps it has if that is known."""
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=steps)

    def advance(self, steps: int = 0) -> None:
        """Count some steps, or end the calling thread if the fit has been interrupted."""
        if self._has_ended:
            raise KeyboardInterrupt
        self._bar.advance(self._task, steps)
