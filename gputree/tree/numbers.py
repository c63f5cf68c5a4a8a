"""Numbers, vectors and tables as R prints them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

DIGITS = 7
_CONSOLE_WIDTH = 80


def _special(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def general(value: float, digits: int = DIGITS) -> str:
    return f"{value:.{digits}g}" if math.isfinite(value) else _special(value)


def aligned(values: Iterable[float], digits: int = DIGITS, least_decimals: int = 0) -> list[str]:
    """R's `format`: one notation and one width, which show each value to `digits` significant digits."""
    numbers = [float(value) + 0.0 for value in values]  # the sum turns -0 into 0
    whole, decimals, figures, frame = 1, 0, 1, 4
    for number in filter(math.isfinite, numbers):
        mantissa, _, exponent = f"{abs(number):.{digits - 1}e}".partition("e")
        needed, power = len(mantissa.replace(".", "").rstrip("0")), int(exponent)
        whole, decimals = max(whole, max(power, 0) + 1 + (number < 0)), max(decimals, needed - power - 1)
        figures, frame = max(figures, needed), max(frame, 1 + len(exponent))
    scientific_width = any(number < 0 for number in numbers) + figures + (figures > 1) + frame
    fixed = whole + decimals + (decimals > 0) <= scientific_width
    style = f".{max(decimals, least_decimals)}f" if fixed else f".{figures - 1}e"
    texts = [format(number, style) if math.isfinite(number) else _special(number) for number in numbers]
    width = max(map(len, texts), default=0)
    return [text.rjust(width) for text in texts]


def rounded(values: Iterable[float], digits: int = DIGITS) -> list[str]:
    """R's `format(signif(values))`, which rounds in floating point and so may drop a last digit."""
    return aligned((_significant(float(value), digits) for value in values), digits)


def _significant(value: float, digits: int) -> float:
    if not 1e-290 < abs(value) < 1e290:
        return value
    power = digits - 1 - math.floor(math.log10(abs(value)))
    scale = 10.0 ** abs(power)
    return round(value * scale) / scale if power > 0 else round(value / scale) * scale


def padded(texts: Sequence[str]) -> list[str]:
    width = max(map(len, texts), default=0)
    return [text.ljust(width) for text in texts]


def table_lines(columns: Mapping[str, np.ndarray], digits: int) -> list[str]:
    """A matrix with numbered rows."""
    cells = [[name, *aligned(column, digits)] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    names = padded(["", *map(str, range(1, len(cells[0])))])
    return [" ".join([name, *map(str.rjust, row, widths)]) for name, *row in zip(names, *cells, strict=True)]


def vector_lines(texts: Sequence[str]) -> list[str]:
    """Words, wrapped, with each line led by the position of its first."""
    if not texts:
        return ["character(0)"]
    texts, margin = padded(texts), len(str(len(texts))) + 2
    step = max((_CONSOLE_WIDTH - margin) // (len(texts[0]) + 1), 1)
    return [
        " ".join([f"[{at + 1}]".rjust(margin), *texts[at : at + step]]) for at in range(0, len(texts), step)
    ]


def named_lines(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Names over their values, wrapped."""
    width = max(map(len, [*names, *texts]))
    step = max(_CONSOLE_WIDTH // (width + 1), 1)
    return [
        "".join(f"{entry:>{width}} " for entry in line[at : at + step])
        for at in range(0, len(names), step)
        for line in (names, texts)
    ]
