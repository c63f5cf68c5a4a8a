"""The record layouts and codes that Python and compiled code share.

Glossary. A *tree* is one member of a batch. A *row* is a row of the table. A tree numbers the rows
that it holds by *slot*, afresh at each level, so that a node owns a *window* of consecutive slots.
A *segment* is a node's slots in ascending order of one *variable*; it consists of *entries*, and
a *position* counts them. A *stem* is the parent of a root: it holds all rows, and passes on the
tree's own. Each row adds to three sums: a *count*, a *base* (its weight or exposure) and an
*amount* (its response), which for three or more classes falls into one of several *channels*.
"""

import numpy as np


def _record(**fields_by_type: str) -> np.dtype:
    fields = [(name, code) for code, names in fields_by_type.items() for name in names.split()]
    return np.dtype((np.record, np.dtype(fields, align=True)))


LEFT, NOWHERE, RIGHT = 1, 0, -1

ANOVA, CLASS, RATE, CUSTOM = range(4)

# Families of gain. Gini is SQUARES over the classes; the Poisson deviance is ENTROPY over one channel.
SQUARES, ENTROPY, TWO_CLASS_ENTROPY, AGREEMENT = range(4)

MAX_DEPTH = 30

# An entry is an int32: a slot, and two flags. Entries with a missing value come last.
SLOT = 2**30 - 1
MISSING = 2**30
SAME = -(2**31)  # the value equals that of the entry before
DROPPED = SLOT  # the new slot of a row that goes to neither child

# A node's splits are consecutive: the primary, `n_compete` competitors, `n_surrogate` surrogates.
# A row tries the primary, the first `n_fallback` surrogates, then the side `majority`.
# `left` and `right` are -1 in a leaf. `stay_risk` is the loss of the rows that go to neither child.
NODE = _record(
    f8="weight value risk stay_risk complexity",
    i8="n",
    i4="left right parent depth first_split n_compete n_surrogate n_fallback majority",
)

# A split on a factor has a side for each level, from `first_side` on. Otherwise `first_side` is -1,
# and values below `cut` go to `low_side`. A surrogate's `improve` is its agreement.
SPLIT = _record(i8="count first_side", f8="cut improve adj", i4="variable", i2="low_side exact")
SPLIT_WORDS = SPLIT.itemsize // 8

# `n_levels` is 0 unless the variable is an unordered factor.
VARIABLE = _record(i8="n_levels ordered factors_before levels_before")

# One tree of a batch.
#   marks       where its marks start. With holdout = 0 a row's mark is its multiplicity; otherwise
#               the tree holds one copy of each row whose mark is neither 0 nor `holdout`.
#   weights     where its row weights start, or -1 for ones
#   response    where its response starts. Rates have three columns: count, exposure, log of their ratio.
#   costs       where its numbers start: a cost per variable; then per class the prior over the class's
#               share, the factor that alters priors for the search, and, if `has_loss`, the loss matrix
#   channels    1, or the number of classes. Two classes take one channel, `high_class`.
#   class_mask  the low bits that hold a row's channel, or for two classes 1 if it is `high_class`
#   lazy        keep only the surrogates that rows of this table can need
#   shrink      the events added to each node by the prior on rates
#   alpha, prior_exposure: set by the engine from the root
TREE = _record(
    i8="""marks holdout weights response costs lazy minsplit minbucket maxdepth maxcompete maxsurrogate
        usesurrogate surrogatestyle rpart_surrogates max_exact_levels
        family channels low_class high_class class_mask has_loss""",
    f8="shrink max_altered max_loss cp alpha prior_exposure",
)

# What the engine knows about a node while it grows.
#   candidates  where its candidates start, or -1 if it is not searched
#   position    that of the primary split in its segment
#   ceiling     a bound on the complexity that its subtree can reach
#   floor       the gain to exceed; `gain_unit` turns a gain in fixed point into the user's units
#   leader      the best gain over cost that any variable has shown so far
FRONT = _record(
    i8="tree start n_slots candidates buckets first_tile position needs_surrogates",
    f8="ceiling floor gain_unit leader weight_scale base_scale risk_scale",
)

# The best split of a segment; `gain` is 0 if there is none. For a factor, `position` is the number
# of levels that take part. The count and the totals are over the rows with the variable.
CANDIDATE = _record(f8="gain", i8="position low_side count total_base total_amount exact")

# Columns of a node's row of `sums`, which lanes add to at once. Class weights follow them.
# The PEAK columns are maxima of floats, kept as ordered integers. Risks take two words.
# ARRIVALS counts the warps of one launch that are done with the node.
# Anova keeps one wide sum where BASE and AMOUNT are.
(
    N, N_SEARCHED, PEAK_WEIGHT, PEAK_FIRST, PEAK_SECOND, PEAK_DEVIATION, PEAK_LOSS, RISK, _, STAY_RISK, _,
    ARRIVALS, LEFT_WEIGHT, RIGHT_WEIGHT, LEFT_SIZE, RIGHT_SIZE, WEIGHT, BASE, AMOUNT, CLASS_WEIGHTS,
) = range(20)  # fmt: skip

# Columns of `values`. A batch has the first only, or the first two, or for rates all four.
OBSERVED, ROW_WEIGHT, EXPOSURE, LOG_RATE = range(4)

# Columns of a bucket, which holds the sums of one level of a factor. Amounts by channel follow.
# The position is that of any entry with the level.
LEVEL_POSITION, LEVEL_SIDE, LEVEL_ORDER, LEVEL_COUNT, LEVEL_BASE, LEVEL_AMOUNTS = range(6)

# `counters`: three totals and a flag that ends long searches; then three counts for each depth from -1 on.
N_NODES, N_SPLITS, N_SIDES, CANCELLED = range(4)
N_OPEN, N_BUCKETS, N_TILES = range(7, 10)  # of depth 0; add PER_DEPTH for each level below
PER_DEPTH = 3
N_COUNTERS = N_OPEN + PER_DEPTH * (MAX_DEPTH + 2)
