"""A status line for fits that last, shown in a terminal or a notebook and nowhere else."""

import sys
from contextvars import ContextVar
from time import monotonic
from typing import Any

_DELAY = 2.0
_WATCH: ContextVar["Watch | None"] = ContextVar("watch", default=None)


def show_progress(shown: bool = True) -> None:
    """Turn the status line of long fits on or off, for the whole process.

    Parameters
    ----------
    shown : bool
        It is on by default. The environment variable `TQDM_DISABLE=1` also turns it off.

    Examples
    --------
    >>> me.show_progress(False)
    >>> me.show_progress(True)
    """
    Watch.is_wanted = bool(shown)


def _has_audience() -> bool:
    # A notebook's stream is no terminal, but it does redraw a line.
    is_notebook = any(c.__module__.startswith("ipykernel") for c in type(sys.stderr).__mro__)
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class Watch:
    """A context that times a fit. One inside another leaves the line to the outer one."""

    is_wanted = True

    def __enter__(self) -> None:
        self._token = None if _WATCH.get() else _WATCH.set(self)
        self._start = monotonic()
        self._passes = 0
        self._residual: float | None = None
        self._line: Any = None

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            _WATCH.reset(self._token)
        self.clear()

    def clear(self) -> None:
        if self._line is not None:
            self._line.close()
            self._line = None

    def note(self, residual: float | None) -> None:
        if residual is not None:
            self._passes = self._passes + 1
            self._residual = residual
        if (elapsed := monotonic() - self._start) < _DELAY:
            return
        status = "reading the data"
        if self._residual is not None:
            status = f"step {self._passes}, residual {self._residual:.1e}"
        status = f"maxent: {status} [{elapsed:.0f} s]"
        if self._line is not None:
            self._line.set_description_str(status, refresh=False)
            self._line.update()
        elif self.is_wanted and _has_audience():
            from tqdm import tqdm

            # Left to measure a terminal that reports no size, tqdm would hide the line.
            self._line = tqdm(
                desc=status, bar_format="{desc}", leave=False, miniters=1, ncols=70, nrows=20
            )


def tick(residual: float | None = None) -> None:
    """Say that the fit is alive and, after an evaluation, how large its residual is."""
    if (watch := _WATCH.get()) is not None:
        watch.note(residual)


def clear_line() -> None:
    """Make way for a warning."""
    if (watch := _WATCH.get()) is not None:
        watch.clear()
