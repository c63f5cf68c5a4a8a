"""Cutting work into parts that fit in memory. No result depends on where the cuts fall."""

from itertools import accumulate

from gputree_kernels.threads import stretches

_BYTES_PER_PART = 2**28
_PARTS_PER_BUDGET = 16  # most of a budget is for the table and the workspace


def split(
    n_items: int,
    sizes: float | list[int],
    memory: float | None = None,
    least: int = 1,
    most: int | None = None,
) -> list[range]:
    """Consecutive items in parts whose temporary arrays are small beside the budget, `memory`.

    `sizes` has the bytes of any item, or of each. `least` and `most` bound a part of items of one size.
    """
    room = _BYTES_PER_PART if memory is None else min(_BYTES_PER_PART, memory / _PARTS_PER_BUDGET)
    if not isinstance(sizes, list):
        length = max(int(room // max(sizes, 1)), least)
        return stretches(n_items, min(length, most or length))
    parts = [before // room for before in accumulate(sizes, initial=0)]
    starts = [item for item in range(n_items) if item == 0 or parts[item] != parts[item - 1]]
    return list(map(range, starts, [*starts[1:], n_items]))
