"""Giving a column of cells its type. The work is done once for each distinct cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd

from gputree.cli.files import dates
from gputree.cli.files.numerals import PLAIN, Numeral, is_number, numeral, proven_marks
from gputree.cli.files.options import Note, ReadOptions

_MISSING = frozenset(
    "NA N/A n/a N.A. n.a. <NA> NaN nan NAN NaT NULL null (null) \\N ? "  # noqa: SIM905
    "#N/A #NA #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #NV #WERT!".split()
)
# In lower case. These can be real levels, so they are missing only among numbers, dates and the like.
_NO_VALUE = frozenset(
    "none nil null na n/a nan -nan nd n.d. missing unknown . .. - -- --- \u2013 \u2014".split()  # noqa: SIM905
)
_TRUTH = {"true": True, "false": False}
_LOOSE_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "falsch", "faux"), False
)
_DAY_NUMBER = re.compile(r"\d{5}(?:[.,]\d+)?")
_FLOAT_DIGITS = 17
_POINT_MONEY = ("$", "US$", "USD", "£", "GBP", "¥", "₹")  # after these, a comma groups thousands
_WHOLE = re.compile(r"[-+]?\d{1,19}")


@dataclass
class Conventions:
    """What the first rows of a file show of its way of writing numbers and dates."""

    marks: set[str]
    orders: set[str]
    sep: str = ""

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any]], sep: str = "") -> "Conventions":
        found = cls(set(), set(), sep)
        for column in zip(*rows, strict=False):
            words = {cell.strip() for cell in column if isinstance(cell, str)}
            cells = list(filterfalse(spells_missing, words))
            # Plain numbers can prove only the point, so most columns of a wide file have nothing to add.
            if ("." in found.marks or "." not in "".join(cells)) and all(map(PLAIN.fullmatch, cells)):
                continue
            numerals = list(map(numeral, cells))
            if all(point or comma for point, comma, _ in numerals):
                found.marks |= proven_marks(numerals)
            else:
                found.orders |= dates.proven_orders(map(dates.DATE.fullmatch, cells))
        if sep == "," and found.marks:  # a quoted 1,5 says little about a bare 1.234 beside it
            found.marks.add(".")
        return found

    @property
    def mark(self) -> str | None:
        """The mark for cells that fit either."""
        return next(iter(self.marks)) if len(self.marks) == 1 else None

    @property
    def trusts_points(self) -> bool:
        """Whether 1.234 is a little over one."""
        return self.mark == "." or (not self.marks and self.sep != ";")


def tidy(cell: object) -> str:
    """A cell as text, without padding and with accents composed."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    return "" if cell is None or cell != cell else str(cell).removesuffix(".0")


def spells_missing(word: str) -> bool:
    """Whether a tidy cell is a usual way to leave out a number."""
    return not word or word in _MISSING or word.lower() in _NO_VALUE


class Column:
    """Cells that are strings, or numbers where the file stores them as such."""

    def __init__(
        self,
        name: str,
        cells: np.ndarray,
        place: Callable[[int], str],
        conventions: Conventions,
        options: ReadOptions,
        note: Note,
    ) -> None:
        self.name, self.place, self.conventions, self.options = name, place, conventions, options
        self.note: Note = lambda line: note(f"column {name!r}: {line}")
        self.codes, self.stored = pd.factorize(cells)
        self.words = [tidy(cell) for cell in self.stored]
        self.missing = _MISSING.difference(options.not_na).union(options.na, [""])
        # Positions of the distinct cells that must be values, unless the column is text.
        self.present = [
            index
            for index, word in enumerate(self.words)
            if not spells_missing(word) and word not in options.na
        ]
        self.cells = [self.words[index] for index in self.present]
        self.match_date = cache(dates.DATE.fullmatch)  # once for guessing the kind and for reading

    def read(self, kind: str | None) -> Any:
        """The column as an array of the given kind, or of the kind that its cells show."""
        self.guessed, kind = kind is None, kind or self._guess()
        if kind == "text":
            return self.text()
        values = getattr(self, f"_{kind}s")()
        if len(self.present) == len(self.words):
            return values[self.codes]
        self._note_missing(set(self.words).difference(self.cells), "--text with --not-na")
        position = np.full(len(self.words), -1)
        position[self.present] = np.arange(len(self.present))
        if kind == "boolean":
            values = pd.array(values, dtype="boolean")
        elif values.dtype.kind == "i" and np.abs(values).max() >= 2**53:  # floats would lose digits
            values = pd.array(values, dtype="Int64")
        return pd.api.extensions.take(values, position[self.codes], allow_fill=True)

    def text(self, levels: Mapping[str, str] | None = None) -> Any:
        """`levels` has the words that stand for a model's levels, even if they spell a missing value."""
        known = levels or {}
        missing = self.missing.difference(known).union(self.options.na, [""])
        self._note_missing(missing.intersection(self.words), "--not-na")
        labels = [None if word in missing else known.get(word, word) for word in self.words]
        return pd.Series(np.array(labels, dtype=object)).array.take(self.codes)

    def _note_missing(self, words: Iterable[str], flags: str) -> None:
        if guessed := sorted(set(words).difference(self.options.na, [""])):
            self.note(f"read {', '.join(map(repr, guessed))} as missing ({flags} keeps a word)")

    def _guess(self) -> str:
        cells = self.cells
        if not cells:
            return "number" if self.missing.issuperset(self.words) else "text"
        if all(cell.lower() in _TRUTH for cell in cells):
            return "boolean"
        if all(map(str.isdecimal, cells)):
            if any(cell[0] == "0" and len(cell) > 1 for cell in cells):
                self.note("kept as text for its leading zeros (--number reads it as numbers)")
                return "text"
            if any(len(cell.rstrip("0")) > _FLOAT_DIGITS and float(cell) >= 2**63 for cell in cells):
                self.note("kept as text, since numbers would lose digits (--number reads it as numbers)")
                return "text"
        if all(map(PLAIN.fullmatch, cells)):
            return "number"
        if all(cell[0] == "(" for cell in cells):  # labels such as (1), not debts
            return "text"
        tests: dict[str, Callable[[str], object]] = {
            "number": is_number,
            "date": self.match_date,
            "duration": lambda cell: ":" in cell and dates.microseconds(cell) is not None,
        }
        counts = np.bincount(self.codes)[self.present]
        for kind, fits in tests.items():
            if not any(map(fits, cells[:: len(cells) // 50 + 1])):
                continue
            stray = ~np.fromiter(map(fits, cells), bool, len(cells))
            share = counts[stray].sum() / counts.sum()
            # A few words among many values are faults to report; 2, 3, 4, 5more are levels.
            if not share or ((~stray).sum() >= 5 and share <= (0.25 if stray.sum() <= 3 else 0.02)):
                return kind
            if stray[0] and counts[stray].sum() == 1 < counts[~stray].sum():  # units, or the real header
                return kind
            closes = stray[-1] and counts[stray].sum() == 1 and self.codes[-1] == self.present[-1]
            if share <= 0.05 and closes and " " in cells[-1]:  # a footnote
                return kind
            if share <= 0.05 or (~stray).sum() > max(int(stray.sum()), 5):
                self.note(
                    f"read as text, since {cells[stray.argmax()]!r} is no {kind} (--na if it means missing)"
                )
        return "text"

    def _refuse(self, position: int, problem: str) -> ValueError:
        row = int(np.argmax(self.codes == self.present[position]))
        return ValueError(f"column {self.name!r}, {self.place(row)}: {self.cells[position]!r} {problem}")

    def _require(self, fits: Iterable[object], what: str) -> None:
        for position, fit in enumerate(fits):
            if not fit:
                raise self._refuse(
                    position,
                    f"is not {what}. Correct it, or pass --na if it means missing, --skip-row if the row "
                    "is not data, --header-row if it is the header"
                    + ", or --text to fit on the column as text"
                    * self.guessed,
                )

    def _numbers(self) -> np.ndarray:
        trusted = self.options.decimal == "." or (not self.options.decimal and self.conventions.trusts_points)
        plain = trusted and all(map(PLAIN.fullmatch, self.cells))
        spelled = self.cells if plain else self._respelled_numbers()
        values = np.fromiter(map(float, spelled), np.float64, len(spelled))
        absent = np.isin(values, [float(word) for word in self.options.na if PLAIN.fullmatch(word)])
        if absent.any():
            return np.where(absent, np.nan, values)
        if spelled and all(map(_WHOLE.fullmatch, spelled)) and np.abs(values).max() < 2.0**63:
            return np.fromiter(map(int, spelled), np.int64, len(spelled))
        return values

    def _respelled_numbers(self) -> list[str]:
        numerals = [
            numeral(cell) if isinstance(self.stored[index], str) else Numeral(cell, cell)
            for index, cell in zip(self.present, self.cells, strict=True)
        ]
        self._require((point or comma for point, comma, _ in numerals), "a number")
        mark = self.options.decimal or self._decimal_mark(numerals)
        spelled = [(comma if mark == "," else point) or "" for point, comma, _ in numerals]
        self._require(spelled, f"a number with the decimal mark {mark!r} (see --decimal)")
        for unit, _ in Counter(each.unit for each in numerals if each.unit).most_common(1):
            allowed = (unit,) if unit == "%" else (unit, "")
            self._require((each.unit in allowed for each in numerals), f"in {unit} as other cells are")
            self.note("read percentages as fractions" if unit == "%" else f"read as numbers, in {unit}")
        return spelled

    def _decimal_mark(self, numerals: list[Numeral]) -> str:
        proven = proven_marks(numerals)
        unsure = [position for position, each in enumerate(numerals) if each.point != each.comma]
        if not unsure:
            return "."
        commas = any("," in self.cells[position] for position in unsure)
        if proven:
            mark = min(proven, key=lambda mark: sum(each[mark == ","] is None for each in numerals))
        elif not commas and self.conventions.trusts_points:
            mark = "."
        elif self.conventions.mark:
            mark = self.conventions.mark
        elif all(numerals[at].unit in _POINT_MONEY and "," in self.cells[at] for at in unsure):
            mark = "."
        else:
            point, comma, _ = numerals[unsure[0]]
            raise self._refuse(
                unsure[0], f"is {point} with --decimal . or {comma} with --decimal , (pass one)"
            )
        if commas or mark == ",":
            self.note(f"took {mark!r} as the decimal mark (--decimal)")
        return mark

    def _booleans(self) -> np.ndarray:
        self._require((cell.lower() in _LOOSE_TRUTH for cell in self.cells), "true or false")
        return np.array([_LOOSE_TRUTH[cell.lower()] for cell in self.cells], dtype=bool)

    def _dates(self) -> np.ndarray:
        if self.cells and all(map(_DAY_NUMBER.fullmatch, self.cells)):
            raise self._refuse(0, "is not a date. If it is a spreadsheet's day number, format it as a date")
        matches = list(map(self.match_date, self.cells))
        self._require(matches, "a date")
        found = list(filter(None, matches))
        if any(len(date["year"] or "") == 2 for date in found):
            self.note("read two-digit years as 1969 to 2068")
        values = dates.timestamps(found, self.options.date_order or self._date_order(found))
        self._require(~np.isnat(values), "a date")
        return values

    def _date_order(self, found: list[re.Match[str]]) -> str:
        either = (
            at for at, date in enumerate(found) if date["mark"] and int(date["first"]) != int(date["second"])
        )
        unsure = next(either, None)
        if unsure is None:
            return "dmy"
        orders = dates.proven_orders(found) or self.conventions.orders
        if len(orders) != 1:
            raise self._refuse(
                unsure,
                "is in a column whose dates do not show whether the day or the month comes first: "
                "pass --date-order dmy or --date-order mdy",
            )
        (order,) = orders
        self.note(f"read dates with the {'day' if order == 'dmy' else 'month'} first (--date-order)")
        return order

    def _durations(self) -> np.ndarray:
        lengths = [dates.microseconds(cell) for cell in self.cells]
        self._require((length is not None for length in lengths), "a duration such as 1:30:00")
        if any(cell.count(":") == 1 for cell in self.cells):
            self.note("read times as hours:minutes (--text keeps them as text)")
        return np.array(lengths, dtype="timedelta64[us]")
