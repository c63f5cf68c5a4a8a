"""The container of a model file: a zip of one JSON header and plain .npy arrays."""

import io
import json
import math
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputree.atomic import replacing
from gputree.limits import MAX_MODEL_BYTES

FORMAT, VERSION = "gputree model", 2
HEADER = "model.json"

FilePath = str | os.PathLike[str]

# What a deflated file may unpack to: so many bytes, or so many times its size. JSON grows again when parsed.
_UNPACKED_HEADER, _UNPACKED_FILE = (2**21, 5), (2**26, 20)
_NPY_START = b"\x93NUMPY\x01\x00"
# NumPy's own reader evaluates this text as a literal, and allocates whatever shape it declares.
_NPY_HEADER = re.compile(
    rb"\{'descr': '(\|[biu]1|<[iu][248]|<f[48])', 'fortran_order': False, "
    rb"'shape': \((\d{1,10},|\d{1,10}, \d{1,10})\), \} *\n"
)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, UnicodeError)


class DamageError(ValueError):
    """A model file breaks a rule of the format."""

    def __init__(self, what: object) -> None:
        super().__init__(f"the file is truncated or damaged ({what})")


def write_archive(path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Nothing is compressed or dated, so equal contents give equal bytes on every machine."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header}, allow_nan=False, sort_keys=True)
    _check_size(len(text) + sum(array.nbytes + 1024 for array in arrays.values()))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(HEADER, len(text)), text)
        for name, array in sorted(arrays.items()):
            plain = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            if plain.dtype.kind == "f":
                plain = np.where(np.isnan(plain), np.nan, plain)  # processors differ in the bits of a NaN
            with archive.open(_entry(f"{name}.npy", plain.nbytes), "w") as stream:
                np.lib.format.write_array(stream, plain, (1, 0), allow_pickle=False)


def _entry(name: str, size: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr, entry.file_size = 3, 0o644 << 16, size
    return entry


def _check_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ValueError(f"the model takes {size:,} bytes, and a model file's limit is {MAX_MODEL_BYTES:,}")


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, with its `version`, and the arrays of a file in a version of the format that is known."""
    with Path(path).expanduser().open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(size)
        if file.read(2) != b"PK":
            raise ValueError("it is not a gputree model file" if size else "the file is empty")
        try:
            return _read_entries(file, size)
        except _ZIP_ERRORS as error:
            raise DamageError("its zip structure or a checksum is wrong") from error


def _read_entries(file: BinaryIO, size: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        if HEADER not in entries:
            raise ValueError(f"it is not a gputree model file: it has no {HEADER}")
        _check_size(total := sum(entry.file_size for entry in entries.values()))
        for unpacked, (most, ratio) in (
            (entries[HEADER].file_size, _UNPACKED_HEADER),
            (total, _UNPACKED_FILE),
        ):
            if unpacked > max(most, ratio * size):
                raise ValueError(
                    f"its {size:,} bytes would unpack to {total:,}; if you trust it, zip it again "
                    "without compression"
                )
        if len(entries) < len(archive.infolist()):
            raise DamageError("two entries have one name")

        def read(entry: zipfile.ZipInfo) -> bytes:
            known = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            inside = 0 <= entry.header_offset <= size - entry.compress_size
            if not known or not inside or entry.flag_bits & 1:
                raise DamageError(f"the entry {entry.filename!r} cannot be read")
            with archive.open(entry) as stream:
                return stream.read(entry.file_size + 1)  # reading to the end checks the CRC

        header = _parse_header(read(entries.pop(HEADER)))
        return header, {
            name.removesuffix(".npy"): _parse_array(name, read(entry)) for name, entry in entries.items()
        }


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _parse_header(content: bytes) -> dict[str, Any]:
    try:
        header = json.loads(content, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise DamageError(f"{HEADER} is not JSON with finite numbers") from error
    if type(header) is not dict or header.pop("format", None) != FORMAT:
        raise ValueError("it is not a gputree model file")
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise DamageError("it has no format version")
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, which is newer than this gputree reads (up to {VERSION}); "
            "upgrade gputree"
        )
    return header


def _parse_array(name: str, content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    start, length = stream.read(len(_NPY_START)), int.from_bytes(stream.read(2), "little")
    match = _NPY_HEADER.fullmatch(stream.read(length))
    if not name.endswith(".npy") or start != _NPY_START or match is None:
        raise DamageError(f"{name!r} is not a plain array of numbers")
    dtype, shape = np.dtype(match[1].decode()), [int(size) for size in match[2].split(b",") if size]
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise DamageError(f"{name!r} is not of the size that it declares")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)
