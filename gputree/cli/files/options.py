"""The choices that settle an ambiguous file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Note = Callable[[str], None]


def ignore(line: str) -> None:
    """A `Note` for callers that do not want to hear of guesses."""


@dataclass(frozen=True)
class ReadOptions:
    """One field for each command-line flag: `header_row` is --header-row. Rows count from 1."""

    encoding: str | None = None
    sep: str | None = None  # one character, or "tab"
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy" or "mdy"
    header_row: int | None = None  # 0: the file has no header
    sheet: str | None = None  # a name, or a position from 1
    skip_row: Sequence[int] = ()
    na: Sequence[str] = ()  # more spellings of a missing value
    not_na: Sequence[str] = ()  # usual spellings that are real values in text
    text: Sequence[str] = ()  # columns to keep as text
    number: Sequence[str] = ()  # columns to read as numbers

    def __post_init__(self) -> None:
        if self.sep in ("tab", "\\t"):
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"--sep must be one ASCII character or 'tab', not {self.sep!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order must be dmy or mdy, not {self.date_order!r}")
        if (self.header_row or 0) < 0 or min(self.skip_row, default=1) < 1:
            raise ValueError("--header-row and --skip-row count rows from 1")
        if both := set(self.text) & set(self.number):
            raise ValueError(f"column {min(both)!r} is named by both --text and --number")
