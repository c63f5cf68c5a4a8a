"""The argument block of the tree-growing engine."""

import numpy as np

from .blocks import Block, array, integer, opener
from .records import CANDIDATE, FRONT, NODE, SPLIT, TREE, VARIABLE


class Work(Block):
    """All arrays are flat; the comments give their shapes. The first nodes are the stems, then the roots."""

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
    draws_variables = integer()  # some tree has an mtry
    may_imitate = integer()  # some node may need surrogates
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
    targets = array(np.int32)  # the slot at the next depth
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

    # One depth's scratch.
    candidates = array(CANDIDATE)  # searched node x variable
    shuffles = array(np.int32)  # searched node x 2 x variable, if `draws_variables`
    buckets = array(np.int64)
    bucket_width = integer()
    scratch = array(np.int64)  # worker x scratch_width
    scratch_width = integer()

    # CPU only.
    board = array(np.int64)
    steps = array(np.int64)  # the addresses of compiled functions
    room = array(np.int64)  # for each thing that `room_needed` counts
    spare_lists = array(np.int32)  # worker x spare_width
    spare_width = integer()  # a little over n_rows
    n_groups = integer()  # into which a search's variables are cut, to share them out
    has_guides = integer()  # see cpu/guides.py
    guide_nodes = array(NODE)
    guide_splits = array(SPLIT)
    guide_words = array(np.int64)  # the same memory, for copying a split
    guide_sides = array(np.int8)
    sketch_bits = integer()  # see cpu/sketches.py
    mass_bits = integer()
    sorts_below = integer()  # see cpu/node_sorting.py
    ranks = array(np.int32)  # by variable and row, with these strides
    rank_variable_stride = integer()
    rank_row_stride = integer()
    sort_scratch = array(np.int64)  # worker x 2 x `sorts_below`

    # CPU only, when growing by bins. See cpu/binned.
    by_bins = integer()
    codes = array(np.uint16)  # variable x row
    first_bins = array(np.int64)  # by variable, and one more
    bin_starts = array(np.int32)  # by bin: its first position in `order`
    bin_values = array(np.float64)  # by bin: its least
    mixed_bins = array(np.int8)  # by bin: whether it has several values
    has_mixed_bins = integer()
    least_subtracting = integer()  # the mtry from which a larger child's sums are found by subtraction
    slabs = array(np.int64)  # slab x `slab_width`, each with the sums of every bin
    slab_width = integer()
    bin_scratch = array(np.int64)  # worker x `bin_scratch_width`
    bin_scratch_width = integer()
    lower_ends = array(np.int32)  # by candidate
    leaves = array(np.int32)  # tree x row

    # CUDA only. See cuda/tiles.py.
    tile_size = integer()
    small_size = integer()
    tile_nodes = array(np.int32)  # tile x 2: for even depths, and for odd ones
    open_nodes = array(np.int32)  # open node x (large, small) x 2, likewise
    tile_sums = array(np.int64)  # 1 + tile x variable, by `tile_width`
    small_sums = array(np.int64)  # searched node x variable, by `tile_width`
    tile_width = integer()


open_work = opener(Work)
