"""Keeping machine code on disk. This reaches into Numba's private cache."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba


def keep_on_disk(dispatcher: Any, variant: str, source: str) -> None:
    """Cache a function until its own file, or any of this package, changes. Variants are kept apart."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no writable folder anywhere, so each process compiles
        return
    stamp = _package_stamp(), _file_stamp(source)
    try:
        own = dispatcher._cache
        load = own._load_overload
        files = type(own._cache_file)(own.cache_path, own._impl.filename_base + variant, stamp)
        # Numba's own stamp covers one file, and would leave the old rules in use after an upgrade.
        if files._source_stamp != stamp:
            raise AttributeError("_source_stamp")
    except (AttributeError, TypeError) as error:
        raise ImportError(
            f"gputree cannot keep its compiled code up to date with Numba {numba.__version__}, whose cache "
            "has changed; install the versions of Numba and numba-cuda that gputree requires"
        ) from error
    own._cache_file = _VerifiedFiles(files)
    # Numba would first import all that its compiler needs, and SciPy, which finished code does without.
    own.load_overload = load
    # The folder may have become full or read-only. Then the next process compiles again.
    own._guard_against_spurious_io_errors = lambda: suppress(OSError)


class _VerifiedFiles:
    """A function's index and data files, in which whatever is damaged counts as absent.

    Numba writes the index before the data, so after a failed write a fresh index can point to old code.
    Each data file therefore holds its own stamp and key, and a checksum.
    """

    def __init__(self, files: Any) -> None:
        self.files = files
        self.flush = files.flush

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            checksum, content = self.files.load(key) or (None, b"")
            if checksum == zlib.crc32(content):
                stamp, saved_key, code = pickle.loads(content)
                if (stamp, saved_key) == (self.files._source_stamp, key):
                    return code
        return None

    def save(self, key: Any, code: Any) -> None:
        content = self.files._dump((self.files._source_stamp, key, code))
        saved = zlib.crc32(content), content
        try:
            self.files.save(key, saved)
        except Exception:  # saving reads the index, so start an empty one
            self.flush()
            self.files.save(key, saved)


@cache
def _package_stamp() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


@cache
def _file_stamp(source: str) -> str:
    return hashlib.sha256(Path(source).read_bytes()).hexdigest()
