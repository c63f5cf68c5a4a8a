"""The record layouts and codes that Python and compiled code share. docs/architecture.md has the glossary."""

import numpy as np

_FLOAT, _INT, _INT32, _INT16 = np.float64, np.int64, np.int32, np.int16


def _record(**fields: type) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


LEFT, NOWHERE, RIGHT = 1, 0, -1

ANOVA, CLASS, RATE, CUSTOM, GRADIENT = range(5)

# Families of gain. Gini is SQUARES over the classes; the Poisson deviance is ENTROPY over one channel.
SQUARES, ENTROPY, TWO_CLASS_ENTROPY, AGREEMENT = range(4)

MAX_DEPTH = 30

# An entry is an int32: a slot, and two flags. Entries with a missing value come last.
# The CPU's lists may keep a sketch in the slot's upper bits, so rules read a slot through `slot_mask`.
SLOT = 2**30 - 1
MISSING = 2**30
SAME = -(2**31)  # the value equals that of the entry before
DROPPED = SLOT  # the new slot of a row that goes to neither child

# A node's splits are consecutive: the primary, `n_compete` competitors, `n_surrogate` surrogates.
# A row tries the primary, the first `n_fallback` surrogates, then the side `majority`.
NODE = _record(
    weight=_FLOAT,
    value=_FLOAT,
    risk=_FLOAT,
    stay_risk=_FLOAT,  # the loss of the rows that go to neither child
    complexity=_FLOAT,
    n=_INT,
    left=_INT32,  # -1 in a leaf
    right=_INT32,
    parent=_INT32,
    depth=_INT32,
    first_split=_INT32,
    n_compete=_INT32,
    n_surrogate=_INT32,
    n_fallback=_INT32,
    majority=_INT32,
)

SPLIT = _record(
    count=_INT,
    first_side=_INT,  # where a factor's sides start, one for each level; otherwise -1
    cut=_FLOAT,
    improve=_FLOAT,  # a surrogate's agreement
    adj=_FLOAT,
    variable=_INT32,
    low_side=_INT16,  # where values below the cut go
    exact=_INT16,
)
SPLIT_WORDS = SPLIT.itemsize // 8

# What slim trees keep of the two. Fields of one name mean the same, so `routing` reads either pair.
SLIM_NODE = _record(
    weight=_FLOAT,
    value=_FLOAT,
    left=_INT32,
    right=_INT32,
    first_split=_INT32,
    n_fallback=_INT16,
    n_compete=np.int8,  # always 0
    majority=np.int8,
)
MOST_FALLBACKS = 2**15 - 1

SLIM_SPLIT = _record(
    first_side=_INT,
    cut=_FLOAT,
    gain=_FLOAT,  # of a primary split: its improvement, in units of risk for anova too
    variable=_INT32,
    low_side=_INT32,
)

VARIABLE = _record(
    n_levels=_INT,  # 0 unless the variable is an unordered factor
    ordered=_INT,
    factors_before=_INT,
    levels_before=_INT,
)

# One tree of a batch. The controls have rpart's names.
TREE = _record(
    marks=_INT,  # where its marks start
    holdout=_INT,  # 0 if marks are multiplicities; else it takes the rows marked neither 0 nor this
    whole=_INT,  # whether it holds every row of the table
    weights=_INT,  # where its row weights start, or -1 for ones
    response=_INT,  # where its response starts, column by column
    costs=_INT,  # where its numbers start: a cost per variable, then its criterion's
    lazy=_INT,  # keep only the surrogates that rows of this table can need
    imitated=_INT,  # where its numbers say which variables' splits get surrogates, or -1. See `Plan`.
    guide=_INT,  # the root of the tree whose splits it may take, or -1
    mtry=_INT,  # the variables that a node draws
    draws_more=_INT,  # whether a node that they cannot split draws further ones
    key=_INT,  # of those draws
    minsplit=_INT,
    minbucket=_INT,
    maxdepth=_INT,
    maxcompete=_INT,
    maxsurrogate=_INT,
    usesurrogate=_INT,
    surrogatestyle=_INT,
    rpart_surrogates=_INT,
    max_exact_levels=_INT,
    cp=_FLOAT,
    family=_INT,
    channels=_INT,  # 1, or the number of classes. Two classes take one channel, `high_class`.
    low_class=_INT,
    high_class=_INT,
    class_mask=_INT,  # the low bits that hold a row's channel, or for two classes 1 if it is `high_class`
    has_loss=_INT,
    shrink=_FLOAT,  # the events added to each node by the prior on rates
    max_altered=_FLOAT,
    max_loss=_FLOAT,
    l2=_FLOAT,  # this and the next four are for gradients
    min_hessian=_FLOAT,
    min_gain=_FLOAT,
    max_step=_FLOAT,
    smoothing=_FLOAT,  # the Hessian with which a factor's levels are drawn toward the node's step
    alpha=_FLOAT,  # this and the next are set by the engine, from the root
    prior_exposure=_FLOAT,
)

# What the engine knows about a node while it grows.
FRONT = _record(
    tree=_INT,
    number=_INT,  # rpart's: 1 for a root, and 2t and 2t + 1 below t
    start=_INT,  # its window
    n_slots=_INT,
    candidates=_INT,  # where its candidates start, or -1 if it is not open
    buckets=_INT,
    first_tile=_INT,  # on a GPU
    slab=_INT,  # this and the next are for growing by bins
    tag=_INT,
    guide=_INT,  # the node whose splits it has taken, or -1
    first_drawn=_INT,  # the turns of the variables that it searches
    stop_drawn=_INT,
    position=_INT,  # that of the primary split in its segment, or -1
    needs_surrogates=_INT,
    needs_majority=_INT,
    padding=_INT,  # added to the mass of each side
    least_mass=_INT,  # of a side, with its padding
    padding_gain=_FLOAT,  # what padding adds to every gain
    ceiling=_FLOAT,  # a bound on the complexity that its subtree can reach
    floor=_FLOAT,  # the gain to exceed
    gain_unit=_FLOAT,  # turns a gain in fixed point into the user's units
    weight_scale=_FLOAT,
    mass_scale=_FLOAT,
    risk_scale=_FLOAT,
    sketch_rate=_FLOAT,  # on the CPU: the amount to expect of a sketch's unit of mass
    sketch_gain=_FLOAT,  # turns a gain from sketches into one in fixed point
)

# The best split of a segment. The count and the totals are over the rows that have the variable.
CANDIDATE = _record(
    gain=_FLOAT,  # in fixed point; 0 if there is no split
    # Between the CPU's screen and the choice, the score is a bound on a segment not yet searched, or else 0.
    score=_FLOAT,  # what it is ranked by; 0 once it has been taken, or if it is of no use
    count=_INT,
    total_mass=_INT,
    total_amount=_INT,
    position=_INT32,  # of the cut; for a factor, the number of levels that take part
    low_side=_INT16,
    missing_side=np.int8,  # NOWHERE unless the search has found missing values a side
    exact=np.int8,
)

# Columns of a node's row of `sums`, which lanes add to at once. Maxima of floats are kept as integers.
N = 0
N_SEARCHED = 1  # the rows of positive weight
PEAK_WEIGHT = 2
PEAK_FIRST = 3  # this and the next depend on the method; see `find_peaks`
PEAK_SECOND = 4
PEAK_DEVIATION = 5
PEAK_LOSS = 6
RISK = 7  # two words
STAY_RISK = 9  # two words
ARRIVALS = 11  # the warps of one launch that are done with the node
LEADER = 12  # the score to reach: the best so far, or after a screen the least that will be kept
LEFT_WEIGHT = 13
RIGHT_WEIGHT = 14
LEFT_SIZE = 15
RIGHT_SIZE = 16
WEIGHT = 17
MASS = 18  # anova keeps one sum of two words in this and the next
AMOUNT = 19
CLASS_WEIGHTS = 20  # one for each class

# Columns of `values`. A batch has the first only, or as many as its method uses.
OBSERVED, ROW_WEIGHT, EXPOSURE, LOG_RATE = range(4)
HESSIAN = EXPOSURE  # and the gradient is what is observed

# Columns of a bucket, which holds the sums of one level of a factor. Amounts by channel follow.
# The position is that of any entry with the level.
LEVEL_POSITION, LEVEL_SIDE, LEVEL_ORDER, LEVEL_COUNT, LEVEL_MASS, LEVEL_AMOUNTS = range(6)

# `counters`: three totals, a flag that ends long searches, how far the CPU has come, and its slabs.
N_NODES, N_SPLITS, N_SIDES, CANCELLED, DEPTH, FIRST_PARENT, FIRST_NODE, STOP_NODE, N_SLABS = range(9)
# Then five counts for each depth from -1 on. These are depth 0's; add PER_DEPTH for each depth below.
N_OPEN, N_BUCKETS, N_TILES, N_LARGE, N_SMALL = range(14, 19)
PER_DEPTH = 5
N_COUNTERS = N_OPEN + PER_DEPTH * (MAX_DEPTH + 2)
