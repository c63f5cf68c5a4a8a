"""Check the vector operations that have their own code for each kind of processor."""

import numpy as np

from gputree_kernels.blocks import stack_int32, stack_words
from gputree_kernels.compiling import entry
from gputree_kernels.cpu.vector_memory import append, load
from gputree_kernels.cpu.vector_type import WIDTH
from gputree_kernels.cpu.vectors import floats, last


@entry
def pack(items, room, mask):
    buffer = stack_int32(WIDTH)
    for lane in range(WIDTH):
        buffer[lane] = items[lane]
    count = append(buffer, room, load(buffer), mask)
    for lane in range(WIDTH):
        items[lane] = buffer[lane]
    return count


@entry
def convert(value):
    words = stack_words(WIDTH)
    for lane in range(WIDTH):
        words[lane] = value
    return last(floats(load(words)))


if __name__ == "__main__":
    rng, lanes = np.random.default_rng(0), np.arange(WIDTH, dtype=np.int32)
    for room in [WIDTH] * 2000 + list(range(1, WIDTH)) * 50:
        items, mask = lanes - 5, int(rng.integers(2**room))
        count = pack(items, room, mask)
        assert items[:count].tolist() == (lanes[mask >> lanes & 1 == 1] - 5).tolist()
        assert items[room:].tolist() == (lanes[room:] - 5).tolist()
    for value in [
        0,
        -1,
        2**63 - 1,
        -(2**63),
        *(rng.integers(-(2**62), 2**62, 2000) >> rng.integers(62, size=2000)),
    ]:
        assert convert(int(value)) == float(value)
    print("right")
