"""Machine code on disk is used while it is right, and compiled again when it is stale or damaged."""

import errno
import shutil

import numba
import pytest
from numba.core import caching

from gputree_kernels.compiling import cached, entry
from processes import ROOT, run_python

# Prints a random word, and whether its code came from the cache. The rule is in another file than the entry.
DRAW = """
import numpy as np
from gputree_kernels.repeatable import fill_random
words = np.zeros(1, np.int64)
fill_random(1, 2, words)
print(words[0], bool(fill_random.stats.cache_hits))
"""


@pytest.fixture
def compile_anew(tmp_path, monkeypatch):
    """Gives a function as a new process would have it, with nothing but the cache on disk."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def double(value):
        return 2 * value

    return lambda: entry(double)


def was_loaded(function):
    assert function(21) == 42
    return bool(function.stats.cache_hits)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 4]) + content[middle + 1 :]


DAMAGE = {"emptied": lambda _: b"", "cut": lambda content: content[:-40], "other": lambda _: b"\x80\x05N."}


def test_an_edited_rule_is_compiled_again_and_each_mode_has_its_own_cache(tmp_path):
    package = tmp_path / "gputree_kernels"
    shutil.copytree(ROOT / "kernels" / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))

    def draw(checked="0"):
        variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "GPUTREE_CHECKED": checked}
        return run_python("-c", DRAW, kernels=tmp_path, **variables).stdout.split()

    word, _ = draw()
    assert draw(checked="1") == [word, "False"]
    assert draw() == [word, "True"]
    with (package / "rules" / "draws.py").open("a") as rules:
        rules.write("\n\n@inline_rule\ndef subkey(key, counter):\n    return 7\n")
    edited, loaded = draw()
    assert (edited != word, loaded) == (True, "False")


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [*((suffix, name) for suffix in ("nbi", "nbc") for name in DAMAGE), ("nbc", "flipped")],
)
def test_a_damaged_file_is_replaced(compile_anew, tmp_path, suffix, damage):
    assert not was_loaded(compile_anew())
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE.get(damage, flip_a_bit)(path.read_bytes()))
    assert not was_loaded(compile_anew())
    assert was_loaded(compile_anew())


def test_a_full_disk_neither_fails_nor_revives_old_code(compile_anew, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert not was_loaded(compile_anew())
    monkeypatch.setattr("gputree_kernels.caching._package_stamp", lambda: "after an upgrade")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", refuse)  # the index still fits
    assert not was_loaded(compile_anew())
    assert not was_loaded(compile_anew())


def test_a_folder_that_is_lost_after_the_import_is_done_without(compile_anew, tmp_path):
    function = compile_anew()
    (folder,) = tmp_path.iterdir()
    folder.rmdir()
    folder.touch()
    assert not was_loaded(function)


def test_a_numba_without_the_stamp_is_refused(compile_anew, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "__init__", lambda *_, **__: None)
    with pytest.raises(ImportError, match="cannot keep its compiled code up to date with Numba"):
        compile_anew()


@pytest.mark.gpu
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_is_replaced(tmp_path, monkeypatch, suffix):
    from numba import cuda

    def idle(value):
        pass

    def launch():
        kernel = cached(cuda.jit(idle), idle)
        kernel[128, 32](1)
        return bool(kernel.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert not launch()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(b"")
    assert not launch()
    assert launch()
