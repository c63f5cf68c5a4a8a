"""Telling the user, once, that a pause is Numba compiling gputree's code."""

import sys
from functools import cache
from typing import Any

from numba.core import event

from gputree.notices import is_interactive

NOTE = "gputree is compiling its code for this machine, which can take half a minute; later runs reuse it"


class _Announcer(event.Listener):
    """Numba fires its event only for code that is not in the cache."""

    always = False  # also when nobody is watching stderr
    _said = False

    def on_start(self, started: Any) -> None:
        self.announce(started.data["dispatcher"].py_func.__module__ or "")

    def announce(self, module: str) -> None:
        is_ours = module.startswith(("gputree.", "gputree_kernels."))
        if is_ours and not self._said and (self.always or is_interactive()):
            self._said = True
            print(f"note: {NOTE}", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


announcer = _Announcer()
event.register("numba:compile", announcer)


@cache
def announce_kernels() -> None:
    """numba-cuda keeps listeners of its own, and tells them of each pass of its compiler."""
    from numba.cuda.core import event

    class KernelAnnouncer(event.Listener):
        def on_start(self, started: Any) -> None:
            announcer.announce(started.data["module"] or "")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba-cuda:run_pass", KernelAnnouncer())
