"""Timing a call, an R expression or a command, with its peak memory. Linux only."""

import ctypes
import gc
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ENOUGH_SECONDS = 1  # a job is repeated until it has taken this long, and the median counts
MOST_REPEATS = 200
LONG_SECONDS = 4  # a shorter job runs at least three times, so that one slow call does not decide


class Result(NamedTuple):
    seconds: float
    peak_bytes: float  # above what was held before the first run; for a command, the whole process


class Unavailable(Exception):
    """A peer is not installed."""


def _status(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _is_enough(times: list[float]) -> bool:
    if len(times) < 3:
        return bool(times) and min(times) >= LONG_SECONDS
    return sum(times) >= ENOUGH_SECONDS or len(times) == MOST_REPEATS


def _repeat(job: Callable[[], Any], after_first: Callable[[Any], float]) -> Result:
    times: list[float] = []
    while not _is_enough(times):
        began = time.perf_counter()
        outcome = job()
        times.append(time.perf_counter() - began)
        if len(times) == 1:
            peak = after_first(outcome)
        del outcome
    return Result(statistics.median(times), peak)


def call(job: Callable[[], Any]) -> Result:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status("VmRSS")
    return _repeat(job, lambda _: _status("VmHWM") - before)


def command(*arguments: Any, **variables: str) -> Result:
    """`gputree ARGUMENTS`, from the start of the process to its end."""
    code = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    line = [sys.executable, "-c", code + "from gputree.cli import main; main()", *map(str, arguments)]
    return _repeat(
        lambda: (
            subprocess.run(
                line, capture_output=True, text=True, check=True, env=os.environ | variables
            ).stdout
        ),
        lambda output: 1024 * int(re.search(r"VmHWM:\s*(\d+)", output)[1]),
    )


def in_r(table: Path, job: str, setup: str = "NULL") -> Result:
    rscript = os.environ.get("ADABAG_RSCRIPT" if "adabag" in setup else "RSCRIPT", "Rscript")
    if not shutil.which(rscript):
        raise Unavailable(rscript)
    done = subprocess.run(
        [rscript, Path(__file__).with_name("peers.R"), table, setup, job], capture_output=True, text=True
    )
    if "there is no package called" in done.stderr:
        raise Unavailable(done.stderr.strip().splitlines()[0])
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Result(*map(float, done.stdout.split()[-2:]))
