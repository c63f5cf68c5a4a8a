"""From the bytes of a CSV or TSV file to its records."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator

from gputree.cli.files.options import Note

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp932", "cp949", "gb18030")

csv.field_size_limit(2**31 - 1)


def as_utf8(raw: bytes, encoding: str | None, note: Note) -> bytes:
    """The text in UTF-8, with a plain line feed for each line end."""
    data = raw if raw.isascii() and not encoding else _decode(raw, encoding, note).encode()
    data = data.removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(f"line {line} holds a NUL byte: correct it, or pass --encoding (such as utf-16-le)")
    return data


def _decode(raw: bytes, encoding: str | None, note: Note) -> str:
    if not encoding:
        import chardet

        found = chardet.detect(raw, max_bytes=sys.maxsize, include_encodings=_ENCODINGS, compat_names=False)
        encoding = found["encoding"]
        # UTF-8 with one stray byte passes for cp1252, which would garble every accent in it.
        if not encoding or (encoding == "cp1252" and not raw.decode(errors="ignore").isascii()):
            raise ValueError("the file is not text in one known encoding: correct it, or pass --encoding")
        if not encoding.startswith("utf-8"):
            note(f"read the text as {encoding} (--encoding)")
    try:
        return raw.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"--encoding {encoding}: there is no such text encoding") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {encoding} text: correct it, or pass --encoding") from None


def with_plain_spaces(data: bytes) -> bytes:
    """For a file split at white space: outside quotes, tabs become spaces and no line ends in one."""
    parts = data.split(b'"')
    parts[::2] = [re.sub(rb" +\n", b"\n", part.replace(b"\t", b" ")) for part in parts[::2]]
    return b'"'.join(parts)


def records(lines: Iterable[bytes], sep: str, first: int = 1) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, the last line and the cells of each record."""
    reader = csv.reader(map(bytes.decode, lines), delimiter=sep, skipinitialspace=True)
    line = first
    for cells in reader:
        yield line, first + reader.line_num - 1, cells
        line = first + reader.line_num


def check_quotes(lines: list[bytes], sep: str, first: int) -> None:
    """Refuse a record with a stray quote, which has swallowed the lines up to the next one."""
    unpadded = (line.decode() if sep == " " else re.sub('" +', '"', line.decode()) for line in lines)
    try:
        list(csv.reader(unpadded, delimiter=sep, skipinitialspace=True, strict=True))
    except csv.Error:
        raise ValueError(f"line {first} has a quote that is not closed at the end of its cell") from None
