"""The records of delimited text: their lines, their cells and their quotes."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np

_QUOTE, _NEWLINE = b'"\n'


def records(stream: io.BytesIO, sep: str, first: int = 1) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, the last line and the cells of each record."""
    reader = csv.reader(map(bytes.decode, stream), delimiter=sep, skipinitialspace=True)
    line = first
    try:
        for cells in reader:
            yield line, first + reader.line_num - 1, cells
            line = first + reader.line_num
    except csv.Error:
        raise ValueError(
            f"line {line} has a quote that is never closed, or a cell too long to read"
        ) from None


def measure(body: bytes, sep: str, first: int) -> tuple[np.ndarray, ...]:
    """For each record: its first line, its count of lines, its count of cells and whether it is empty."""
    if sep == " " or not _quotes_enclose_cells(body, sep):
        return _measure_one_by_one(body, sep, first)
    if body and not body.endswith(b"\n"):
        body += b"\n"
    others = bytes(set(range(256)).difference((ord(sep), _QUOTE, _NEWLINE)))
    marks = np.frombuffer(body.translate(None, others), np.uint8)
    if _QUOTE in body:
        quotes = marks == _QUOTE
        bare = ~(np.logical_xor.accumulate(quotes) | quotes)
        stops = np.flatnonzero(bare[marks == _NEWLINE]) + 1
        marks = marks[bare]
    else:
        stops = np.arange(np.count_nonzero(marks == _NEWLINE)) + 1
    widths = np.diff(np.flatnonzero(marks == _NEWLINE), prepend=-1)
    spans = np.diff(stops, prepend=0)
    starts = stops - spans
    blank = dict(_blank_lines(body, sep))
    widths[np.isin(starts, [line for line, text in blank.items() if sep not in text and '"' not in text])] = 0
    return first + starts, spans, widths, np.isin(starts, list(blank))


def _quotes_enclose_cells(body: bytes, sep: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled, so that counting them finds the cells."""
    if _QUOTE not in body:
        return True
    codes = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    outside = codes.take(np.r_[quotes[::2] - 1, quotes[1::2] + 1], mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, (ord(sep), _QUOTE, _NEWLINE)).all())


def _blank_lines(body: bytes, sep: str) -> Iterator[tuple[int, str]]:
    """The lines, counted from 0, that hold only empty cells."""
    space = rb"[^\S\n]|\xc2\xa0"
    blank = rb'(?:%b|%b|"(?:%b)*+"(?!"))*+(?=\n)' % (space, re.escape(sep.encode()), space)
    if found := re.match(blank, body):
        yield 0, found[0].decode()
    line = counted = 0
    for found in re.finditer(rb"\n(%b)" % blank, body):
        line, counted = line + body.count(b"\n", counted, found.end()), found.end()
        yield line, found[1].decode()


def _measure_one_by_one(body: bytes, sep: str, first: int) -> tuple[np.ndarray, ...]:
    stream, start, found = io.BytesIO(body), 0, []
    for line, last, cells in records(stream, sep, first):
        end = stream.tell()
        if last > line or end == len(body):
            _check_quotes(body[start:end].decode(), sep, line)
        found.append((line, last - line + 1, len(cells), not any(map(str.strip, cells))))
        start = end
    lines, spans, widths, empty = np.array(found, dtype=np.int64).reshape(-1, 4).T
    return lines, spans, widths, empty.astype(bool)


def _check_quotes(record: str, sep: str, line: int) -> None:
    """Refuse a stray quote, which would swallow the lines up to the next one."""
    quoted = r' *+"(?:[^"]|"")*+"'
    mark = re.escape(sep)
    cell = rf'(?:{quoted} *|(?! *")[^{mark}\n]*| *"[^"\n]*"[^{mark}\n]*)'
    if not re.fullmatch(rf"(?>{cell}(?={mark}|\n|$))(?:{mark}(?>{cell}(?={mark}|\n|$)))*\n?", record):
        raise ValueError(f"line {line} has a quote that is not closed at the end of its cell")
