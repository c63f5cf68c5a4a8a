"""Splitting CSV and TSV files into cells. pandas parses the columns that are plain numbers."""

import io
import re
import warnings
from collections import Counter, deque
from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from gputree.data.files.columns import Conventions, tidy
from gputree.data.files.layout import (
    FOOT_ROWS,
    SAMPLE_ROWS,
    Grid,
    find_footnotes,
    find_header,
    note_empty_rows,
)
from gputree.data.files.numerals import PLAIN, is_number
from gputree.data.files.options import Note, ReadOptions
from gputree.data.files.records import measure, records

_NO_SEPARATOR = "\x1f"
_BLOCK = 2**18  # bytes
# From 3.1 on, pandas always rounds correctly and warns about this argument.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}


def read_delimited(
    raw: bytes,
    needs_cells: Callable[[list[str]], list[bool]],
    options: ReadOptions,
    note: Note,
    aligned: bool,
) -> Grid:
    """Split a file. `needs_cells` says, from the header, which columns may not be parsed as numbers."""
    data = _as_utf8(raw, options, note)
    skipped = set(options.skip_row)
    sep = options.sep
    if declared := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', data):
        sep = sep or declared[1].decode()
        skipped.add(1)
    sep = sep or _guess_separator(data, skipped, options, note)
    sample = _sample(data, sep, skipped, options)
    top = find_header(sample, "line", options, note)
    header = [tidy(cell) for cell in sample.get(top, [])]
    rows = [row for line, row in sample.items() if line > top]
    if not top:
        header = [f"V{at + 1}" for at in range(len(rows[0]))]
    elif _omits_row_names(header, rows, sep, data):
        header.insert(0, "")
    body, lines, width = _body(data, sep, top, header, rows, skipped, note, aligned)
    header = (header + [""] * width)[:width]
    conventions = Conventions.of(rows, sep)
    columns = _parse(body, sep, rows, needs_cells(header), conventions, options, note)
    return Grid(header, columns, lines, "line", conventions)


def _as_utf8(raw: bytes, options: ReadOptions, note: Note) -> bytes:
    encoding = options.encoding
    if not encoding:
        # A one-byte sample turns off the scoring of prose, which takes UTF-8 such as "€5" for Windows-1252.
        match = from_bytes(
            raw, steps=1, chunk_size=1, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
        ).best()
        if match is None:
            raise ValueError("the file is not UTF-8, UTF-16 or Windows-1252 text: pass --encoding")
        encoding = match.encoding
        if encoding != "utf_8":
            note(f"read the text as {encoding.replace('_', '-')} (--encoding)")
    try:
        data = raw if encoding == "utf_8" and not options.encoding else raw.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"cannot read the file with --encoding {encoding}: {error}") from None
    data = data.removeprefix("\ufeff".encode()).removesuffix(b"\x1a")  # the end-of-file mark of DOS
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in io.BytesIO(data).readline():
        raise ValueError("line 1 holds NUL bytes: if the file is text, pass --encoding (such as utf-16-le)")
    return data.replace(b"\0", b"")


def _sample(data: bytes, sep: str, skipped: set[int], options: ReadOptions) -> dict[int, list[str]]:
    """The first records that hold something, by line."""
    stream, sample = io.BytesIO(data), {}
    for line, _, cells in records(stream, sep):
        if line >= (options.header_row or 0) and line not in skipped and any(map(str.strip, cells)):
            sample[line] = cells
        if len(sample) >= (SAMPLE_ROWS if stream.tell() < _BLOCK else 10):
            break
    return sample


def _guess_separator(data: bytes, skipped: set[int], options: ReadOptions, note: Note) -> str:
    """The character that splits the most rows alike. A comma loses ties: it also occurs inside cells."""
    best, most = _NO_SEPARATOR, 0
    for sep in "\t;,| ":
        if sep == " " and most:
            break
        try:
            rows = list(_sample(data, sep, skipped, options).values())
        except ValueError:  # too long a cell, as a wide file has under the wrong separator
            continue
        split = [row for row in rows if len(row) > 1]
        if not split:
            continue
        width, count = Counter(map(len, split)).most_common(1)[0]
        if sep == " ":
            fits = count >= max(len(rows) - 1, 2) and len(rows[0]) >= max(width - 1, 2)
            fits = fits and any(map(PLAIN.fullmatch, split[-1])) and not is_number(" ".join(split[-1]))
        else:  # one column, with decimal commas or a stray mark, splits only below its header
            fits = len(rows[0]) > 1 or (len(rows[-1]) > 1 and count > 1) or count > len(rows) / 2
            fits = fits and not (sep == "," and len(rows[0]) == 1 and is_number(",".join(split[0])))
        # Ragged rows must not hand the choice to commas that the header lacks.
        score = count + (len(rows) if len(rows[0]) == width and rows[:2] == split[:2] else 0)
        if fits and score > most:
            best, most = sep, score
    if best not in (",", _NO_SEPARATOR):
        note(f"took {best!r} as the separator (--sep)")
    return best


def _omits_row_names(header: list[str], rows: list[list[str]], sep: str, data: bytes) -> bool:
    """Whether the header is one cell short because the rows start with names, as R's write.table has it."""
    return (
        (sep in "\t " or data.startswith(b'"'))
        and {len(row) for row in rows} == {len(header) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
    )


def _body(
    data: bytes,
    sep: str,
    top: int,
    header: list[str],
    rows: list[list[str]],
    skipped: set[int],
    note: Note,
    aligned: bool,
) -> tuple[bytes, np.ndarray, int]:
    """Check the records below the header. Return those to keep, their lines and their width."""
    stream = io.BytesIO(data)
    first = 1 + (next(last for line, last, _ in records(stream, sep) if line == top) if top else 0)
    body = stream.read()
    lines, spans, widths, empty = measure(body, sep, first)
    keep = ~np.isin(lines, list(skipped))
    if len(header) == 1:  # an empty line is a missing value, unless only empty lines follow
        keep[np.flatnonzero(np.r_[True, ~empty | (widths == 1) & (b'"' in body)])[-1] :] = False
        widths = np.where(empty, 1, widths)
    else:
        end = np.flatnonzero(np.r_[True, ~empty])[-1]
        foot = max(end - FOOT_ROWS, 0)
        if empty[foot:end].any():
            tail = io.BytesIO(b"".join(deque(io.BytesIO(body), int(spans[foot:].sum()))))
            last_rows = {line: cells for line, _, cells in records(tail, sep, int(lines[foot]))}
            empty |= np.isin(lines, find_footnotes(last_rows, "line", note))
            end = np.flatnonzero(np.r_[True, ~empty])[-1]
        if aligned and end:  # bare separators are a row of missing values, unlike a blank line
            empty[:end] &= widths[:end] != widths[end - 1]
        note_empty_rows(int(np.count_nonzero((keep & empty)[:end])), note)
        keep &= ~empty
    # A separator may end the header, the rows or both, but a row that differs from the rest may be shifted.
    named = max((at + 1 for at, name in enumerate(header) if name), default=0)
    width = int(np.bincount(widths[keep]).argmax()) if keep.any() else len(header)
    if width < named or (width > len(header) and any(tidy(row[-1]) for row in rows if len(row) == width)):
        width = len(header)
    for at in np.flatnonzero(keep & (widths != width))[:1]:
        shown = "" if sep == _NO_SEPARATOR else f" split at {sep!r}"
        raise ValueError(
            f"line {lines[at]} has {widths[at]} cell{'s' * int(widths[at] != 1)}{shown} where {width} are "
            f"expected. Correct it, pass --skip-row {lines[at]}, or check --sep and --header-row"
        )
    if not keep.all():
        body = b"".join(compress(io.BytesIO(body), np.repeat(keep, spans).tolist()))
    return body, lines[keep], width


def _parse(
    body: bytes,
    sep: str,
    rows: list[list[str]],
    needs_cells: list[bool],
    conventions: Conventions,
    options: ReadOptions,
    note: Note,
) -> list[np.ndarray]:
    width = len(needs_cells)
    if not body or body.isspace():
        return [np.full(body.count(b"\n"), "", dtype=object)] * width
    mark = options.decimal or ("." if conventions.trusts_points else conventions.mark)
    gaps = sorted({"", "NA", "NaN", "nan"}.difference(options.not_na).union(options.na))

    def split(numeric: list[int], textual: list[int]) -> dict[int, np.ndarray]:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=sep,
            names=range(width),
            usecols=None if len(numeric) + len(textual) == width else numeric + textual,
            dtype=dict.fromkeys(textual, object) or None,
            decimal=mark or ".",
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, gaps),
            skipinitialspace=True,
            skip_blank_lines=False,
            **_EXACT,
        )
        return {at: column.to_numpy() for at, column in frame.items()}

    rows = [row for row in rows if len(row) == width]
    numeric = [
        at
        for at in range(width)
        if mark not in (None, sep)
        and not needs_cells[at]
        and all(PLAIN.fullmatch(row[at].strip().replace(",", ".")) or row[at] in gaps for row in rows[:5])
    ]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # read again below
        columns = split(numeric, sorted(set(range(width)).difference(numeric)))
    again = [at for at in numeric if columns[at].dtype.kind not in "if"]
    parsed = [at for at in numeric if columns[at].dtype.kind in "if"]
    whole = [at for at in parsed if not (columns[at] > np.floor(columns[at])).any()]
    if mark == "," and not options.decimal and len(whole) < len(parsed):
        note("took ',' as the decimal mark (--decimal)")
    if whole and _has_leading_zero(body, sep):
        again += whole
    else:  # as floats, long whole numbers have lost digits
        again += [at for at in whole if columns[at].dtype.kind == "f" and (abs(columns[at]) >= 2**53).any()]
    if again:
        columns |= split([], again)
    return [columns[at] for at in range(width)]


def _has_leading_zero(body: bytes, sep: str) -> bool:
    """Whether some cell may start like 007."""
    codes = np.frombuffer(body, np.uint8)
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK + 2]
        opens = (block[:-2] <= ord('"')) | (block[:-2] == ord(sep))  # white space comes before the quote
        if (opens & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)).any():
            return True
    return re.match(rb"0\d", body) is not None
