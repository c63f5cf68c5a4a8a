"""Numbers as people and spreadsheets spell them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

PLAIN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)

_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | str.maketrans(  # full-width forms
    "\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '"
)
_MONEY = r"R\$|US\$|[$€£¥₹]|EUR|USD|GBP|CHF"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<money>{_MONEY}) ?)?(?P<inner>[-(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d{1,4})?"
    rf" ?(?P<unit>{_MONEY}|%)?(?P<close>\))?",
    re.ASCII,
)
# By decimal mark: (whole part, group separator, fraction). 12,34,567 is the Indian grouping.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ])(?:\d{3}\2)*\d{3}|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ])(?:\d{3}\2)*\d{3})(?:,(\d*))?"),
}


class Numeral(NamedTuple):
    """A cell respelled for `float` under each decimal mark; None where the mark does not fit."""

    point: str | None
    comma: str | None
    unit: str = ""


NO_NUMERAL = Numeral(None, None)


def numeral(cell: str) -> Numeral:
    """Read a sign, a currency or percent sign, and digit groups from a stripped cell."""
    found = _DRESSED.fullmatch(cell if cell.isascii() else cell.translate(_TO_ASCII))
    if not found:
        return Numeral(cell, cell) if PLAIN.fullmatch(cell) else NO_NUMERAL
    signs = [sign for sign in found.group("open", "sign", "inner") if sign]
    if len(signs) > 1 or ("(" in signs) != bool(found["close"]) or (found["money"] and found["unit"]):
        return NO_NUMERAL
    sign = "-" if signs and signs != ["+"] else ""
    unit, power = found["money"] or found["unit"] or "", found["power"] or ""
    if unit == "%":
        power = f"e{int(power[1:] or 0) - 2}"

    def respelled(mark: str) -> str | None:
        parts = _DIGITS[mark].fullmatch(found["digits"])
        if not parts:
            return None
        whole = parts[1] if parts[1].isdigit() else re.sub(r"\D", "", parts[1])
        return f"{sign}{whole}{'' if parts[3] is None else '.' + parts[3]}{power}"

    return Numeral(respelled("."), respelled(","), unit)


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(numeral(cell.strip())[:2])
    return isinstance(cell, int | float)


def proven_marks(numerals: Iterable[Numeral]) -> set[str]:
    """The decimal marks that some cell needs: 0,5 needs a comma, but 1,234 fits either."""
    return {"." if point else "," for point, comma, _ in numerals if bool(point) != bool(comma)}
