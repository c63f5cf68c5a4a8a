"""Node bookkeeping: making children, turning their sums into results, and choosing which to search."""

from ..blocks import Array
from ..compiling import inline_rule, rule
from ..records import (
    AMOUNT,
    ANOVA,
    CLASS,
    CLASS_WEIGHTS,
    CUSTOM,
    GRADIENT,
    LEFT_SIZE,
    MASS,
    N_BUCKETS,
    N_NODES,
    N_OPEN,
    N_SIDES,
    N_SPLITS,
    PEAK_FIRST,
    PEAK_SECOND,
    PER_DEPTH,
    RATE,
    RIGHT_SIZE,
    RISK,
    SQUARES,
    STAY_RISK,
    WEIGHT,
    N,
)
from ..work import Work
from .arithmetic import TOLERANCE, read_wide
from .gains import MARGIN
from .gradients import conclude_gradients
from .lanes import claim, product
from .measuring import NO_PEAK, class_loss, estimate, has_room_to_split, scales_of
from .windows import reads_table, root_of, sums_of, tree_of


@rule
def make_node(work: Work, node: int, tree: int, parent: int, number: int) -> None:
    """Start a leaf. A stem has the parent -1 and all the slots; `share_window` gives others theirs."""
    record, front, sums = work.nodes[node], work.fronts[node], sums_of(work, node)
    record.left = record.right = -1
    record.parent = parent
    record.depth = work.nodes[parent].depth + 1 if parent >= 0 else -1
    record.first_split = record.n_compete = record.n_surrogate = record.n_fallback = record.majority = 0
    record.stay_risk = record.complexity = front.padding_gain = 0.0
    front.tree, front.number = tree, number
    front.start, front.n_slots = 0, work.n_rows
    front.first_drawn, front.stop_drawn = 0, work.n_variables
    front.candidates = front.position = -1
    front.needs_surrogates = front.needs_majority = 0
    for column in range(CLASS_WEIGHTS + work.n_totals):
        sums[column] = 0
    sums[PEAK_FIRST] = sums[PEAK_SECOND] = NO_PEAK


@rule
def make_children(work: Work, node: int) -> None:
    """Give a stem its root, or a node that has a primary split its two children."""
    record, front = work.nodes[node], work.fronts[node]
    n_children = 1 if record.depth < 0 else 2
    left = root_of(work, node) if record.depth < 0 else claim(work.counters, N_NODES, 2)
    record.left, record.right = left, left + 1 if n_children == 2 else -1
    for child in range(n_children):
        make_node(work, left + child, front.tree, node, max(2 * front.number + child, 1))


@inline_rule
def children_of(work: Work, node: int) -> tuple[int, int]:
    """The range of the children of a node that is divided."""
    record = work.nodes[node]
    return record.left + 0, max(record.left, record.right) + 1


@inline_rule
def is_divided(work: Work, node: int) -> bool:
    """Whether the node passes its rows on: it is a stem, or it has a primary split."""
    return work.nodes[node].depth < 0 or work.fronts[node].position >= 0


@inline_rule
def is_open(work: Work, node: int) -> bool:
    """Whether a node is worth a search."""
    return work.fronts[node].candidates >= 0


@inline_rule
def _goes_on(work: Work, node: int) -> bool:
    return is_open(work, node) or is_divided(work, node)


@inline_rule
def needs_partition(work: Work, node: int) -> bool:
    """Whether a child will be searched or has been divided, and must get its segments from this node's."""
    if work.nodes[node].left < 0:
        return False
    first, stop = children_of(work, node)
    return (_goes_on(work, first) or _goes_on(work, stop - 1)) and not reads_table(work, first)


@rule
def share_window(work: Work, node: int) -> None:
    """Give the two ends of a node's window to its children, once all its rows have their new slots."""
    record, front, sums = work.nodes[node], work.fronts[node], sums_of(work, node)
    left = work.fronts[record.left]
    left.start, left.n_slots = front.start, sums[LEFT_SIZE]
    if record.right >= 0:
        right = work.fronts[record.right]
        right.start, right.n_slots = front.start + front.n_slots - sums[RIGHT_SIZE], sums[RIGHT_SIZE]
        record.stay_risk = read_wide(sums, STAY_RISK, front.risk_scale)


@rule
def _conclude_classes(work: Work, node: int) -> float:
    """Set the class weights, the first class of least risk, and that risk. Return the Gini impurity."""
    record, tree, sums = work.nodes[node], tree_of(work, node), sums_of(work, node)
    n_classes, scale = work.n_totals, work.fronts[node].weight_scale
    totals, by_class = work.totals[node * n_classes :], work.numbers[tree.costs + work.n_variables :]
    if tree.channels == 1:
        sums[CLASS_WEIGHTS + tree.low_class] = sums[WEIGHT] - sums[AMOUNT]
        sums[CLASS_WEIGHTS + tree.high_class] += sums[AMOUNT]
    altered_weight = pairs = 0.0
    likeliest = 0
    for truth in range(n_classes):
        totals[truth] = sums[CLASS_WEIGHTS + truth] / scale
        altered = product(totals[truth], by_class[n_classes + truth])
        pairs += product(altered, altered_weight)
        altered_weight += altered
        if totals[truth] * by_class[truth] > totals[likeliest] * by_class[likeliest] * (1 + TOLERANCE):
            likeliest = truth
    # Without a loss matrix only the likeliest class can have the least risk.
    first, last = (
        (0, max(tree.channels, tree.high_class + 1)) if tree.has_loss else (likeliest, likeliest + 1)
    )
    for predicted in range(first, last):
        risk = 0.0
        for truth in range(n_classes):
            risk += product(totals[truth], class_loss(work, tree, truth, predicted))
        if predicted == first or risk < record.risk * (1 - TOLERANCE):
            record.value, record.risk = predicted, risk
    return 2 * pairs / altered_weight if pairs > 0 else 0.0


@rule
def conclude(work: Work, node: int) -> None:
    """Turn a measured node's sums into its value and risk, and open it if it is worth a search."""
    record, front, tree, sums = work.nodes[node], work.fronts[node], tree_of(work, node), sums_of(work, node)
    front.weight_scale, front.mass_scale, _, _ = scales_of(work, node)
    record.value, front.risk_scale, amount_scale, _ = estimate(work, node)
    record.n, record.weight = sums[N], sums[WEIGHT] / front.weight_scale
    record.risk = read_wide(sums, RISK, front.risk_scale)
    # The size of the terms that a gain is a difference of. It is 0 if there is nothing to gain.
    terms = front.gain_unit = 1.0
    if work.method == ANOVA:
        terms, front.gain_unit = record.risk, front.mass_scale / amount_scale / amount_scale
    elif work.method == CLASS:
        terms = _conclude_classes(work, node)
        front.gain_unit = (2 if tree.channels == 1 and tree.family == SQUARES else 1) / amount_scale
    elif work.method == RATE:
        terms, exposure = sums[AMOUNT] / amount_scale, sums[MASS] / front.mass_scale
        work.totals[2 * node], work.totals[2 * node + 1] = terms, exposure
        front.gain_unit = 2 / amount_scale
        if record.depth == 0 and terms > 0:
            tree.prior_exposure = tree.shrink * exposure / terms
    front.floor = TOLERANCE * terms / front.gain_unit
    if work.method == GRADIENT:
        promising = conclude_gradients(work, node)
    else:
        promising = (work.method == CUSTOM or may_pay(work, node)) and terms > 0
    if promising and has_room_to_split(work, node):
        counters = work.counters[PER_DEPTH * record.depth :]
        front.candidates = claim(counters, N_OPEN, 1) * work.n_variables
        if work.n_factors:
            n_buckets = min(front.n_slots * work.n_factors, work.n_levels) + work.n_factors
            front.buckets = claim(counters, N_BUCKETS, n_buckets)


@rule
def may_pay(work: Work, node: int) -> bool:
    """Set the node's ceiling, and say whether a split of it could survive the complexity pass."""
    record, front, tree = work.nodes[node], work.fronts[node], tree_of(work, node)
    if record.depth == 0:
        # A little low, so that rounding never stops a node that the complexity pass will ask for.
        tree.alpha = tree.cp * record.risk * MARGIN
        front.ceiling = record.risk
    else:
        front.ceiling = min(record.risk, work.fronts[record.parent].ceiling - tree.alpha)
    return front.ceiling > tree.alpha or tree.cp < 0


@rule
def room_needed(work: Work, counters: Array, depth: int) -> tuple[int, int, int, int, int]:
    """How many nodes, splits, sides, candidates and buckets splitting the nodes of a depth can take."""
    n_open = counters[N_OPEN + PER_DEPTH * depth]
    return (
        counters[N_NODES] + 2 * n_open,
        counters[N_SPLITS] + n_open * work.splits_per_node,
        counters[N_SIDES] + n_open * work.sides_per_node,
        n_open * work.n_variables,
        counters[N_BUCKETS + PER_DEPTH * depth] * work.bucket_width,
    )
