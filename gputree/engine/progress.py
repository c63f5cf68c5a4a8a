"""A progress bar for long work."""

import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from gputree.notices import is_interactive

_QUIET_SECONDS = 1.0


class Progress:
    """With `show="auto"` the bar appears on stderr after a second, in a terminal or a notebook."""

    def __init__(self, show: bool | str, total: int, unit: str) -> None:
        self._wanted = is_interactive() if show == "auto" else bool(show)
        self._due = time.monotonic() + (_QUIET_SECONDS if show == "auto" else 0)
        self._total, self._unit, self._done = total, unit, 0
        self._bar: Any = None
        self._lock = threading.Lock()

    def advance(self, count: int = 1) -> None:
        """Count finished units. Any thread may call this."""
        if not self._wanted:
            return
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(count)
            elif time.monotonic() >= self._due:
                from tqdm import tqdm

                self._bar = tqdm(
                    total=self._total, initial=self._done, unit=self._unit, leave=False, file=sys.stderr
                )

    def describe(self, status: Callable[[], str], total: int) -> None:
        """Show some text beside the bar from its next update on, and move its end."""
        self._total = total
        if self._bar is not None:
            self._bar.total = total
            self._bar.set_postfix_str(status(), refresh=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._bar is not None:
            self._bar.close()
