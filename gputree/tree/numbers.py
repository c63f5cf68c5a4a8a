"""Numbers, vectors and tables as R prints them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

DIGITS = 7
_CONSOLE_WIDTH = 80
_POWERS_OF_TEN = np.array([10.0**power for power in range(309)])  # np.power's vary with the processor


def _special(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def general(value: float, digits: int = DIGITS) -> str:
    return f"{value:.{digits}g}" if math.isfinite(value) else _special(value)


def aligned(
    values: ArrayLike, digits: int = DIGITS, least_decimals: int = 0, groups: np.ndarray | None = None
) -> list[str]:
    """R's `format`: one notation and one width, which show each value to `digits` significant digits.

    `groups` gives each value a whole number from 0, and aligns it only with those of the same number.
    """
    numbers = np.asarray(values, np.float64) + 0.0  # the sum turns -0 into 0
    groups = np.zeros(len(numbers), np.intp) if groups is None else groups
    finite, negative = np.isfinite(numbers), numbers < 0
    needed, powers = _figures_and_powers(np.where(finite, numbers, 0.0), digits)
    whole = _largest(powers.clip(0) + 1 + (negative & finite), groups)
    decimals, figures = _largest(needed - powers - 1, groups), _largest(needed, groups)
    frame = 4 + _largest(abs(powers) >= 100, groups)  # as in e+05
    scientific_width = _largest(negative, groups) + figures + (figures > 1) + frame
    fixed = whole + decimals + (decimals > 0) <= scientific_width
    places = np.where(fixed, decimals.clip(least_decimals), figures - 1)
    texts = [
        ("%.*f" if is_fixed else "%.*e") % (count, number) if math.isfinite(number) else _special(number)
        for number, is_fixed, count in zip(numbers.tolist(), fixed.tolist(), places.tolist(), strict=True)
    ]
    return list(map(str.rjust, texts, widest(texts, groups).tolist()))


def _figures_and_powers(numbers: np.ndarray, digits: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each number rounded to `digits`: its figures but for trailing zeros, and its power of ten."""
    scientific = f"%.{digits - 1}e " * len(numbers) % tuple(numbers.tolist())  # -1.250000e+03
    parts = np.fromstring(scientific.replace(".", "").replace("e", " "), np.int64, sep=" ")
    mantissas, powers = parts[::2], parts[1::2]
    zeros = np.count_nonzero(mantissas[:, None] % 10 ** np.arange(1, digits) == 0, axis=1)
    return digits - zeros, powers


def _largest(counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each count, the largest in its group, and at least 0."""
    most = np.zeros(groups.max(initial=0) + 1, np.int64)
    np.maximum.at(most, groups, counts.astype(np.int64))
    return most[groups]


def widest(texts: Sequence[str], groups: np.ndarray) -> np.ndarray:
    """For each text, the length of the longest in its group."""
    return _largest(np.fromiter(map(len, texts), np.int64, len(texts)), groups)


def rounded(values: np.ndarray, groups: np.ndarray | None = None) -> list[str]:
    """R's `format(signif(values))`, which rounds in floating point and so may drop a last digit."""
    ordinary = (abs(values) > 1e-290) & (abs(values) < 1e290)
    numbers = np.where(ordinary, values, 1.0)
    powers = DIGITS - 1 - np.floor(np.log10(abs(numbers))).astype(np.intp)
    up, down = _POWERS_OF_TEN[powers.clip(0)], _POWERS_OF_TEN[(-powers).clip(0)]  # one of them is 1
    return aligned(np.where(ordinary, np.rint(numbers * up / down) * down / up, values), groups=groups)


def rounded_apart(values: np.ndarray) -> list[str]:
    """As `rounded`, with each value in its own notation and width."""
    return rounded(values, np.arange(len(values)))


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
