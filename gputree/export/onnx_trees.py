"""Trees as tables, and the ONNX graph that follows them.

ONNX's own tree operators have no surrogates. Here a row is in one *state* in each tree: at a split, or at
the end in a node. A state has a successor for a missing value, then for the values below and above its cut,
or else for each level. The next surrogate is just another successor, so the tables are linear in the splits.
"""

import numpy as np

from gputree.export.outputs import splits_in_use
from gputree_kernels.inputs import Trees
from gputree_kernels.records import LEFT, RIGHT

_NUMBERS_PER_BATCH = 2**16  # rows go down the trees a batch at a time, which bounds the memory

# From `x`, row x variable, to `sums`, row x column. The last batch is filled up with the last row.
# CumSum adds in order, as `predict` does; ReduceSum need not.
DESCENT = """
descent (double[rows, variables] x) => (double[rows, columns] sums)
<int64 zero = {0}, int64 one = {1}, int64 last = {-1}, int64[1] axis0 = {0}, int64[1] axis1 = {1},
 int32 for_missing = {0}, int32 for_present = {1}, double lowest = {0}, bool yes = {1}>
{
    row_shape = Shape<end = 1>(x)
    n_rows = Squeeze(row_shape)
    last_row = Sub(n_rows, one)
    wanted = Min(n_rows, most_rows)
    batch_size = Max(wanted, one)
    rounded_up = Add(last_row, batch_size)
    n_batches = Div(rounded_up, batch_size)
    members = Range(zero, batch_size, one)
    batch_rows = Unsqueeze(batch_size, axis0)
    state_shape = Concat<axis = 0>(batch_rows, axis1)
    starts = Expand(roots, state_shape)
    batches = Loop(n_batches, yes) <body = batch (int64 number, bool go) => (bool go_on, double[b, c] own) {
        go_on = Identity(go)
        first_row = Mul(number, batch_size)
        positions = Add(first_row, members)
        picks = Min(positions, last_row)
        some = Gather(x, picks)
        ends = Loop(most_steps, yes, starts) <body = step (int64 turn, bool was_moving, int32[b, t] states)
                => (bool moving, int32[b, t] next_states) {
            variable = Gather(variables, states)
            value = GatherElements<axis = 1>(some, variable)
            cut = Gather(cuts, states)
            is_factor = IsNaN(cut)
            is_above = GreaterOrEqual(value, cut)
            above = Cast<to = 11>(is_above)
            choice = Where(is_factor, value, above)
            is_missing = IsNaN(value)
            known_choice = Where(is_missing, lowest, choice)
            whole_choice = Cast<to = 6>(known_choice)
            present_place = Add(whole_choice, for_present)
            place = Where(is_missing, for_missing, present_place)
            first = Gather(first_successors, states)
            entry = Add(first, place)
            next_states = Gather(successors, entry)
            furthest = ReduceMax<keepdims = 0>(next_states)
            moving = GreaterOrEqual(furthest, n_nodes)
        }>
        added = Gather(terms, ends)
        by_round = Reshape(added, round_shape)
        running = CumSum(by_round, one)
        own = Gather<axis = 1>(running, last)
    }>
    padded = Reshape(batches, sum_shape)
    sums = Slice(padded, axis0, row_shape)
}
"""


def descent_tables(
    trees: Trees, needed: list[int], terms: np.ndarray, per_round: int
) -> dict[str, np.ndarray]:
    """What DESCENT reads. `needed` lists the variables of `x`, ascending.

    The states are the nodes, then the splits in use.
    """
    nodes, n_nodes = trees.nodes, len(trees.nodes)
    used, owners = splits_in_use(trees)
    splits, states = trees.splits[used], n_nodes + np.arange(len(used))
    entries = np.arange(n_nodes)  # the state of a row that comes to a node
    inner, primaries = np.unique(owners, return_index=True)
    entries[inner] = states[primaries]

    def follow(sides: np.ndarray, node: np.ndarray, undecided: np.ndarray) -> np.ndarray:
        children = [entries[nodes["left"][node]], entries[nodes["right"][node]]]
        return np.select([sides == LEFT, sides == RIGHT], children, undecided)

    is_last = np.diff(owners, append=-1) != 0
    undecided = np.where(is_last, follow(nodes["majority"][owners], owners, owners), states + 1)
    is_factor = splits["first_side"] >= 0
    counts = 1 + np.where(is_factor, trees.n_levels[splits["variable"]], 2)
    firsts = np.cumsum(counts) - counts
    split_of = np.repeat(np.arange(len(used)), counts)
    choices = np.arange(len(split_of)) - firsts[split_of] - 1
    sides = splits["low_side"][split_of] * np.where(choices == 0, 1, -1) * (choices >= 0)
    by_level = is_factor[split_of] & (choices >= 0)
    sides[by_level] = trees.sides[(splits["first_side"][split_of] + choices)[by_level]]
    successors = follow(sides, owners[split_of], undecided[split_of])

    def after_nodes(of_nodes: np.ndarray, of_splits: np.ndarray, dtype: type = np.int32) -> np.ndarray:
        return np.concatenate([of_nodes, of_splits]).astype(dtype)

    # A node tests a last variable that is always missing, and is its own successor.
    width = terms.shape[1] * per_round
    cuts = np.where(is_factor, np.nan, splits["cut"])
    return {
        "roots": entries[trees.roots].astype(np.int32)[None],
        "variables": after_nodes(np.full(n_nodes, len(needed)), np.searchsorted(needed, splits["variable"])),
        "cuts": after_nodes(np.zeros(n_nodes), cuts, np.float64),
        "first_successors": after_nodes(np.arange(n_nodes), n_nodes + firsts),
        "successors": after_nodes(np.arange(n_nodes), successors),
        "terms": np.asarray(terms, np.float64),
        "n_nodes": np.array(n_nodes, np.int32),
        "most_steps": np.array(len(used), np.int64),
        "most_rows": np.array(max(_NUMBERS_PER_BATCH // (len(trees.roots) * terms.shape[1]), 1), np.int64),
        "round_shape": np.array([0, -1, width], np.int64),
        "sum_shape": np.array([-1, width], np.int64),
    }
