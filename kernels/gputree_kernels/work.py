"""The argument block of the tree-growing engine."""

import numpy as np

from .blocks import Block, array, integer, opener
from .records import CANDIDATE, FRONT, NODE, SPLIT, TREE, VARIABLE


class Work(Block):
    """All arrays are flat; the comments give their shapes. Nodes 0 to n_trees - 1 are the stems."""

    # The table.
    n_rows = integer()
    n_variables = integer()
    n_factors = integer()
    n_levels = integer()  # over all unordered factors
    variables = array(VARIABLE)
    x = array(np.float64)  # variable x row
    order = array(np.int32)  # variable x position: the segments of a stem
    n_gaps = array(np.int64)  # by variable
    n_values = array(np.int64)  # by variable: distinct values

    # The batch. Trees point into the four pools.
    method = integer()
    n_totals = integer()  # by node: class weights, or events and exposure
    single = integer()  # every row of a tree has one copy and a positive weight
    even = integer()  # ... and the same mass, so masses need not be stored
    stats_width = integer()
    n_trees = integer()
    trees = array(TREE)
    marks = array(np.int32)
    weights = array(np.float64)
    responses = array(np.float64)
    numbers = array(np.float64)

    # By tree x slot. A tree has one spare slot, to which dropped rows are moved.
    # Three arrays move with the rows, and so exist twice over: for even depths, and for odd ones.
    rows = array(np.int32)
    copies = array(np.int32)  # unless `single`; negated for a row of weight 0
    values = array(np.float64)  # column x ...
    n_columns = integer()
    directions = array(np.int8)
    targets = array(np.int32)  # the slot at the next level
    # A row's mass with its class in the low bits; or its amount, and then its mass unless `even`.
    # For the surrogate search: one word, the row's weight times its direction.
    stats = array(np.int64)
    lists = array(np.int32)  # tree x variable x position
    odd_lists = integer()  # where odd depths keep theirs; 0 if lists are partitioned in place

    # The trees so far.
    counters = array(np.int64)
    nodes = array(NODE)
    fronts = array(FRONT)
    sums = array(np.int64)  # node x (CLASS_WEIGHTS + n_totals)
    totals = array(np.float64)  # node x n_totals
    splits = array(SPLIT)
    split_words = array(np.int64)  # the same memory, for adding to a split's count
    sides = array(np.int8)
    splits_per_node = integer()
    sides_per_node = integer()

    # One level's scratch.
    candidates = array(CANDIDATE)  # searched node x variable
    buckets = array(np.int64)
    bucket_width = integer()
    scratch = array(np.int64)  # worker x scratch_width
    scratch_width = integer()

    # CPU only.
    board = array(np.int64)
    spare_lists = array(np.int32)  # worker x a little over n_rows

    # CUDA only. A tile is the part of a window that one warp takes.
    tile_size = integer()
    tile_nodes = array(np.int32)  # 2 x tile, interleaved: for even depths, and for odd ones
    tile_sums = array(np.int64)  # 1 + column x variable x tile
    tile_prefixes = array(np.int64)  # their running total, which may wrap around
    tile_best = array(np.int64)  # variable x tile x 2


open_work = opener(Work)
