"""The command line. Its modules import pandas and Numba late, so that --help is quick."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from gputree.cli import explaining, exporting, fitting, models  # noqa: F401  (they add their commands)
from gputree.cli.app import app
from gputree.cli.outputs import say

# What bad input raises. Anything else is a fault of ours, and keeps its traceback.
_REFUSALS = (ValueError, TypeError, OSError, ImportError, MemoryError)
_UsageError: Any = typer.BadParameter.__base__  # Typer has no public name for it
_FAILED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 1, 130, 141, 143


def main() -> int:
    """The `gputree` program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as tables are, in any locale
    _start_quickly(sys.argv[1:])
    signal.signal(signal.SIGTERM, _terminate)
    status = run(sys.argv[1:])
    if status == _INTERRUPTED and signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
        status = _TERMINATED
    gc.freeze()
    if status:  # what a failed write left in the buffer must not fail again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return status


def _start_quickly(arguments: Sequence[str]) -> None:
    gc.set_threshold(100_000)  # imports make many objects and next to no garbage
    # Numba imports SciPy, where it is installed, for linear algebra that no kernel uses.
    # Only a scorer of scikit-learn's needs it.
    if not any(argument.startswith("--metric") for argument in arguments):
        sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]


def _terminate(*_: Any) -> None:
    """Stop as Ctrl-C does. Supervisors repeat the signal, which must not cut the saving short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say("warning", message)
        try:
            return app(list(arguments) or ["--help"], "gputree", standalone_mode=False) or 0
        except KeyboardInterrupt:
            return _INTERRUPTED
        except SystemExit:  # Typer's answer to a closed pipe
            return _PIPE_CLOSED
        except _REFUSALS as error:
            say("error", _describe(error))
            return _FAILED
        except _UsageError as error:
            command = error.ctx.command_path if error.ctx else "gputree"
            say("error", f"{error.format_message()} (see {command} --help)")
            return error.exit_code


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else type(error).__name__)
