"""Splitting CSV and TSV files into cells.

pandas parses a clean file once. Only where its result shows blank, ragged or wrapped rows are the
records gone through one by one, to leave some out or to name the line at fault.
"""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd

from gputree.cli.files.columns import Conventions, tidy
from gputree.cli.files.layout import (
    FOOT_ROWS,
    SAMPLE_ROWS,
    Grid,
    find_footnotes,
    find_header,
    note_empty_rows,
)
from gputree.cli.files.numerals import PLAIN, is_number
from gputree.cli.files.options import Note, ReadOptions
from gputree.cli.files.text import as_utf8, check_quotes, records, with_plain_spaces

_NO_SEPARATOR = "\x1f"
_BLOCK = 2**18  # bytes
_CODE = re.compile(r"0\d+")


def read_delimited(
    raw: bytes,
    may_be_numbers: Callable[[list[str]], list[bool]],
    options: ReadOptions,
    note: Note,
    aligned: bool,
) -> Grid:
    """Split a file. `may_be_numbers` says, from the header, which columns pandas may parse as numbers."""
    data = as_utf8(raw, options.encoding, note)
    skipped = set(options.skip_row)
    sep = options.sep
    if declared := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', data):
        sep = sep or declared[1].decode()
        skipped.add(1)
    sep = sep or _guess_separator(data, skipped, options, note)
    if sep == " ":
        data = with_plain_spaces(data)
    sample = _sample(data, sep, skipped, options)
    top = find_header(sample, "line", options, note)
    rows = [row for line, row in sample.items() if line > top]
    header = _full_header(sample.get(top), rows, sep, data)
    stream = io.BytesIO(data)
    first = 1 + (next(last for line, last, _ in records(stream, sep) if line == top) if top else 0)
    blank_end = len(data[-_BLOCK:]) - len(data[-_BLOCK:].rstrip(b"\n "))
    body = data[stream.tell() : len(data) - blank_end]
    whole_rows = [row for row in rows if len(row) == len(header)]
    conventions = Conventions.of(whole_rows, sep)
    mark = options.decimal or ("." if conventions.trusts_points else conventions.mark)
    missing = ["", "NA", "NaN", "nan", *options.na]
    numeric = [
        at
        for at, allowed in enumerate(may_be_numbers(header))
        if allowed
        and mark not in (None, sep)
        and _are_numbers({row[at] for row in whole_rows}.difference(missing))
    ]

    def parse(body: bytes) -> list[np.ndarray]:
        return _parse(body, sep, len(header), numeric, mark or ".", missing)

    columns = None
    if len(whole_rows) == len(rows) and max(skipped, default=0) < first:
        with suppress(pd.errors.ParserError):
            columns = parse(body)
    if columns and _has_a_full_row_per_line(body, sep, columns):
        lines = first + np.arange(len(columns[0]))
    else:
        body, lines = _choose_records(body, sep, first, len(header), skipped, note, aligned)
        columns = parse(body)
    if mark == "," and not options.decimal and any(cells.dtype.kind == "f" for cells in columns):
        note("took ',' as the decimal mark (--decimal)")
    return Grid(header, columns, lines, "line", conventions)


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
    best, most, widest = _NO_SEPARATOR, 0, 0
    for sep in "\t;,| ":
        if sep == " " and best not in ("\t", _NO_SEPARATOR):
            break
        start = with_plain_spaces(data[: 16 * _BLOCK]) if sep == " " else data
        rows = list(_sample(start, sep, skipped, options).values())
        split = [row for row in rows if len(row) > 1]
        if not split:
            continue
        width, count = Counter(map(len, split)).most_common(1)[0]
        if sep == " ":
            fits = width > widest and count >= max(len(rows) - 1, 2) and len(rows[0]) >= max(width - 1, 2)
            fits = fits and any(map(PLAIN.fullmatch, split[-1])) and not is_number(" ".join(split[-1]))
        else:  # one column, with decimal commas or a stray mark, splits only below its header
            fits = len(rows[0]) > 1 or (len(rows[-1]) > 1 and count > 1) or count > len(rows) / 2
            fits = fits and not (sep == "," and len(rows[0]) == 1 and is_number(",".join(split[0])))
        # Ragged rows must not hand the choice to commas that the header lacks.
        score = count + (len(rows) if len(rows[0]) == width and rows[:2] == split[:2] else 0)
        if fits and score > most:
            best, most, widest = sep, score, width
    if best not in (",", _NO_SEPARATOR):
        note(f"took {best!r} as the separator (--sep)")
    return best


def _full_header(cells: list[str] | None, rows: list[list[str]], sep: str, data: bytes) -> list[str]:
    """A name, which may be empty, for each cell of a row."""
    widths = Counter(map(len, rows))
    header = [tidy(cell) for cell in cells] if cells else [f"V{at + 1}" for at in range(len(rows[0]))]
    width = max(widths, key=widths.__getitem__, default=len(header))
    if width > len(header) and any(tidy(row[-1]) for row in rows if len(row) == width):
        # R's write.table starts each row with its name, and leaves that out of the header.
        has_row_names = set(widths) == {len(header) + 1} and len({row[0] for row in rows}) == len(rows)
        return ["", *header] if has_row_names and (sep in "\t " or data.startswith(b'"')) else header
    return header if any(header[width:]) else (header + [""] * width)[:width]  # a separator may end a line


def _are_numbers(cells: set[str]) -> bool:
    return all(
        PLAIN.fullmatch(cell.strip().replace(",", ".")) and not _CODE.fullmatch(cell) for cell in cells
    )


def _has_a_full_row_per_line(body: bytes, sep: str, columns: list[np.ndarray]) -> bool:
    """Whether no row is short, wrapped or empty. pandas pads a short row, so its separators are counted."""
    n_rows = len(columns[0])
    quoted = _text_of(columns).count(sep.encode()) if b'"' in body else 0
    if _count(body, "\n") != n_rows - 1 or _count(body, sep) - quoted != n_rows * (len(columns) - 1):
        return False
    empty = np.arange(n_rows)
    for cells in sorted(columns, key=lambda cells: cells.dtype == object):  # numbers are quicker to test
        if cells.dtype == object:
            empty = empty[np.fromiter(map(str.strip, cells[empty]), object) == ""]
        else:
            empty = empty[np.isnan(cells[empty])]
    return len(columns) == 1 or not len(empty)


def _choose_records(
    body: bytes, sep: str, first: int, width: int, skipped: set[int], note: Note, aligned: bool
) -> tuple[bytes, np.ndarray]:
    """Check the records of the body, which starts at line `first`. Return those to keep and their lines."""
    text = (body + b"\n").splitlines(keepends=True) if body else []
    found = []
    for line, last, cells in records(text, sep, first):
        if last > line or (cells and cells[-1].endswith("\n")):
            check_quotes(text[line - first : last - first + 1], sep, line)
        found.append((line, last - line + 1, len(cells), any(map(str.strip, cells))))
    lines, spans, widths, filled = np.array(found, np.int64).reshape(-1, 4).T
    keep = ~np.isin(lines, list(skipped))
    if width == 1:  # an empty line is a missing value
        widths[filled == 0] = 1
    elif len(lines):
        foot = lines[max(int(filled.nonzero()[0].max(initial=0)) - FOOT_ROWS, 0)]
        last_rows = {line: cells for line, _, cells in records(text[foot - first :], sep, int(foot))}
        is_row = (filled == 1) & ~np.isin(lines, find_footnotes(last_rows, "line", note))
        inside = lines < lines[is_row].max(initial=0)
        if aligned:  # bare separators are a row of missing values, unlike a blank line
            is_row |= inside & (widths == width)
        note_empty_rows(int(np.count_nonzero(keep & inside & ~is_row)), note)
        keep &= is_row
    for at in np.flatnonzero(keep & (widths != width))[:1]:
        shown = "" if sep == _NO_SEPARATOR else f" split at {sep!r}"
        raise ValueError(
            f"line {lines[at]} has {widths[at]} cell{'s' * int(widths[at] != 1)}{shown} where {width} are "
            f"expected. Correct it, pass --skip-row {lines[at]}, or check --sep and --header-row"
        )
    return b"".join(compress(text, np.repeat(keep, spans).tolist())), lines[keep]


def _parse(
    body: bytes, sep: str, width: int, numeric: list[int], mark: str, missing: list[str]
) -> list[np.ndarray]:
    """The columns. Those of `numeric` are numbers, unless that would lose something; the rest are strings."""
    if not body or body.isspace():
        return [np.full(body.count(b"\n"), "", dtype=object)] * width
    # pandas is slower when it skips spaces, and numbers and later steps shed theirs anyway.
    padded = sep == " " or f"{sep} ".encode() in body[:_BLOCK] or (b'"' in body and b' "' in body)

    def split(numeric: list[int], textual: list[int]) -> dict[int, np.ndarray]:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=sep,
            names=range(width),
            usecols=None if len(numeric) + len(textual) == width else numeric + textual,
            dtype=dict.fromkeys(textual, object) or None,
            decimal=mark,
            keep_default_na=False,
            na_values=dict.fromkeys(numeric, missing),
            skipinitialspace=padded,
            skip_blank_lines=False,
        )
        return {at: column.to_numpy() for at, column in frame.items()}

    textual = sorted(set(range(width)).difference(numeric))
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # read again below
        columns = split(numeric, textual)
    again = [at for at in numeric if columns[at].dtype.kind not in "if"]
    whole = [at for at in numeric if at not in again and _are_whole(columns[at])]
    zeros = _leading_zeros(body, sep) if whole else 0
    if zeros and zeros != _leading_zeros(_text_of([columns[at] for at in textual]), sep):
        again += whole
    else:  # as floats, long whole numbers have lost digits
        again += [at for at in whole if columns[at].dtype.kind == "f" and (abs(columns[at]) >= 2**53).any()]
    if again:
        columns |= split([], again)
    return [columns[at] for at in range(width)]


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind == "i" or not any(
        (part > np.floor(part)).any() for part in (values[:100], values)
    )


def _text_of(columns: list[np.ndarray]) -> bytes:
    """The cells of the text columns, one to a line."""
    return "\n".join("\n".join(cells.tolist()) for cells in columns if cells.dtype == object).encode()


def _count(data: bytes, character: str) -> int:
    """As `bytes.count`, which takes one byte at a time."""
    codes = np.frombuffer(data, np.uint8)
    blocks = (codes[start : start + _BLOCK] for start in range(0, len(codes), _BLOCK))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _leading_zeros(data: bytes, sep: str) -> int:
    """The number of cells and words that start like 007."""
    codes = np.frombuffer(data, np.uint8)
    count = int(re.match(rb"0\d", data) is not None)
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK + 2]
        opens = (block[:-2] <= ord('"')) | (block[:-2] == ord(sep))  # white space comes before the quote
        count += int(np.count_nonzero(opens & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)))
    return count
