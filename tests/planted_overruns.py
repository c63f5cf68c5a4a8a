"""Run with GPUTREE_CHECKED=1. Each access is tried just inside its array and just outside, in a child."""

import os
import sys

import numpy as np

import gputree
from gputree_kernels.blocks import Block, array, opener, stack_words
from gputree_kernels.compiling import entry
from gputree_kernels.cpu import backend, vector_memory, vector_type, vectors
from gputree_kernels.records import NODE
from gputree_kernels.rules.lanes import claim
from tables import random_table


class Arrays(Block):
    longs = array(np.int64)
    ints = array(np.int32)
    nodes = array(NODE)
    unbound = array(np.int64)


open_arrays = opener(Arrays)

# For each kind of access to 40 items: an index that is just inside, and its neighbour outside.
EDGES = {
    "read": (39, 40),
    "write": (0, -1),
    "before a tail": (0, -1),
    "record": (39, 40),
    "atomic": (39, 40),
    "stack": (39, 40),
    "vector load": (24, 25),
    "vector store": (24, 25),
    "masked load": (37, 38),
    "gather high": (39, 40),
    "gather low": (0, -1),
    "gather pairs": (19, 20),
    "append": (24, 25),
    "masked append": (37, 38),
    "unbound": (0, 1),
}


@entry
def access(address, kind, index):
    block, stack = open_arrays(address), stack_words(40)
    longs, ints = block.longs, block.ints
    zeros = vector_memory.load(ints)
    indices = vectors.where(~32, zeros, index)  # the index in one lane alone
    if kind == 0:
        return longs[index]
    if kind == 1:
        longs[index] = 1
    elif kind == 2:
        return longs[5:][index]
    elif kind == 3:
        block.nodes[index].left = 1
    elif kind == 4:
        claim(longs, index, 1)
    elif kind == 5:
        stack[index] = 1
    elif kind == 6:
        return vectors.last(vector_memory.load(longs[index:]))
    elif kind == 7:
        vector_memory.store(ints[index:], zeros)
    elif kind == 8:
        return vector_memory.load_first(ints[index:], 3)[1]
    elif kind in (9, 10):
        return vectors.total(vector_memory.gather(longs, indices))
    elif kind == 11:
        return vectors.total(vector_memory.gather_pairs(longs, indices)[1])
    elif kind == 12:
        vector_memory.append(ints[index:], vector_type.WIDTH, zeros, 1)
    elif kind == 13:
        vector_memory.append(ints[index:], 3, zeros, 7)
    elif index:
        return block.unbound[0]
    return 0


@entry
def read_numpy(items, index):
    return items[index]


def fails(function, *arguments):
    sys.stdout.flush()
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    try:
        function(*arguments)
    except IndexError:
        os._exit(1)
    os._exit(0)


def fit_with_a_short_array():
    """The real loops, with the spare lists cut to a length that the partition exceeds."""
    backend.WIDTH = -45  # which leaves room for 10 of the 100 rows
    gputree.rpart(*random_table(0, 100, "anova"), threads=1)


if __name__ == "__main__":
    arrays = Arrays(longs=np.zeros(40, np.int64), ints=np.zeros(40, np.int32), nodes=np.zeros(40, NODE))
    access(arrays.address, 0, 0)  # compiles, as do the next two lines, once for all children
    read_numpy(arrays.longs, 0)
    gputree.rpart(*random_table(0, 100, "anova"), threads=1)
    for kind, (name, (inside, outside)) in enumerate(EDGES.items()):
        assert not fails(access, arrays.address, kind, inside), name
        assert fails(access, arrays.address, kind, outside), name
    assert fails(read_numpy, arrays.longs, 40)
    assert fails(fit_with_a_short_array)
    print("caught")
