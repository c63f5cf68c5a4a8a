"""Three passes over a new node's rows, which fix its scales, its value and its risk.

Each pass takes the slots from `start` to `stop`, and needs the one before to be complete for the
whole node. Centre and scales are the node's own, so extreme rows elsewhere cost it no precision.
"""

from ..blocks import Array, Record
from ..compiling import inline_rule, rule
from ..records import (
    AMOUNT,
    ANOVA,
    BASE,
    CLASS,
    CLASS_WEIGHTS,
    N_SEARCHED,
    PEAK_FIRST,
    PEAK_SECOND,
    PEAK_WEIGHT,
    RATE,
    RISK,
    WEIGHT,
    N,
)
from ..work import Work
from .arithmetic import add_wide, fixed_weight, from_ordered, log, scale_for, to_ordered, widen
from .lanes import add, lane, lane_max, lane_sum, n_lanes, product, raise_to
from .windows import copies_of, first_slot, rows_of, stats_of, sums_of, tree_of, weight_of

NO_PEAK = int(to_ordered(-1e95))  # below every response


@rule
def find_peaks(work: Work, node: int, start: int, stop: int) -> None:
    """Count the rows and find the largest weight. Also the largest response and negated response,
    or for rates the largest weighted count and exposure."""
    tree, rows = tree_of(work, node), rows_of(work, node)
    response = work.responses[tree.response :]
    n = n_searched = heaviest = 0
    first = second = NO_PEAK
    for slot in range(start + lane(), stop, n_lanes()):
        row = rows[slot]
        copies, weight = copies_of(work, tree, row), weight_of(work, tree, row)
        n += copies
        if weight > 0:
            n_searched += copies
            heaviest = max(heaviest, to_ordered(weight))
            if work.method == ANOVA:
                key = to_ordered(response[row])
                first, second = max(first, key), max(second, ~key)
            elif work.method == RATE:
                first = max(first, to_ordered(weight * response[3 * row]))
                second = max(second, to_ordered(weight * response[3 * row + 1]))
    n, n_searched = lane_sum(n), lane_sum(n_searched)
    heaviest, first, second = lane_max(heaviest), lane_max(first), lane_max(second)
    if lane() == 0:
        sums = sums_of(work, node)
        add(sums, N, n)
        add(sums, N_SEARCHED, n_searched)
        raise_to(sums, PEAK_WEIGHT, heaviest)
        raise_to(sums, PEAK_FIRST, first)
        raise_to(sums, PEAK_SECOND, second)


@rule
def scales_of(work: Work, node: int) -> tuple[float, float, float, float, float]:
    """The scales of weights, bases and amounts; and for anova the lowest response and the range."""
    sums, size = sums_of(work, node), work.fronts[node].n_slots
    heaviest = from_ordered(sums[PEAK_WEIGHT]) * size
    first, second = from_ordered(sums[PEAK_FIRST]), from_ordered(sums[PEAK_SECOND])
    weight_scale = scale_for(heaviest)
    if work.method == RATE:
        return weight_scale, scale_for(max(second, 0.0) * size), scale_for(max(first, 0.0) * size), 0.0, 0.0
    if work.method == ANOVA and heaviest > 0:
        spread = abs(first + second)
        return weight_scale, weight_scale, scale_for(heaviest * spread), 0.0 - second, spread
    base_scale = scale_for(heaviest * tree_of(work, node).max_altered)
    return weight_scale, base_scale, base_scale, 0.0, 0.0


@rule
def add_up(work: Work, node: int, start: int, stop: int) -> None:
    """Sum the weights, and what else decides the node's value."""
    tree, rows, sums = tree_of(work, node), rows_of(work, node), sums_of(work, node)
    response, high_class, by_class = work.responses[tree.response :], tree.high_class, tree.channels > 1
    weight_scale, base_scale, amount_scale, lowest, _ = scales_of(work, node)
    weights = bases = amounts = 0
    for slot in range(start + lane(), stop, n_lanes()):
        row = rows[slot]
        weight = weight_of(work, tree, row)
        fixed = fixed_weight(weight, weight_scale)
        weights += fixed
        if work.method == ANOVA:
            amounts += int(weight * (response[row] - lowest) * amount_scale)
        elif work.method == RATE:
            amounts += fixed_weight(weight * response[3 * row], amount_scale)
            bases += fixed_weight(weight * response[3 * row + 1], base_scale)
        elif by_class:
            add(sums, CLASS_WEIGHTS + int(response[row]), fixed)
        elif work.method == CLASS:
            amounts += fixed * (response[row] == high_class)
    weights, bases, amounts = lane_sum(weights), lane_sum(bases), lane_sum(amounts)
    if lane() == 0:
        add(sums, WEIGHT, weights)
        add(sums, BASE, bases)
        add(sums, AMOUNT, amounts)


@rule
def estimate(work: Work, node: int) -> tuple[float, float]:
    """The node's mean or shrunken rate (0 for classes), and the scale of its rows' losses."""
    tree, sums, size = tree_of(work, node), sums_of(work, node), work.fronts[node].n_slots
    weight_scale, base_scale, amount_scale, lowest, spread = scales_of(work, node)
    heaviest, amount = from_ordered(sums[PEAK_WEIGHT]) * size, sums[AMOUNT] / amount_scale
    if work.method == ANOVA and heaviest > 0:
        return lowest + amount / (sums[WEIGHT] / weight_scale), scale_for(heaviest * spread * spread)
    if work.method == RATE and heaviest > 0:
        exposure = sums[BASE] / base_scale
        rate = amount / exposure  # shrinking the root's rate toward itself leaves it alone
        if work.nodes[node].depth > 0:
            rate = (amount + tree.shrink) / (exposure + tree.prior_exposure)
        # No log of a ratio of floats exceeds 1,500.
        return rate, scale_for(product(3000.0, amount) + product(2 * rate, exposure))
    return 0.0, scale_for(heaviest * tree.max_loss)


@inline_rule
def class_loss(work: Work, tree: Record, truth: int, predicted: int) -> float:
    """The loss of a prediction, times the true class's prior over its share."""
    by_class, n_classes = work.numbers[tree.costs + work.n_variables :], work.n_totals
    if tree.has_loss:
        return by_class[truth] * by_class[(2 + truth) * n_classes + predicted]
    return by_class[truth] if truth != predicted else 0.0


@inline_rule
def log_of_value(work: Work, value: float) -> float:
    return log(value) if work.method == RATE and value > 0 else 0.0


@inline_rule
def row_loss(work: Work, tree: Record, response: Array, row: int, value: float, log_value: float) -> float:
    """The loss of a row of weight 1 in a node of the given value."""
    observed = response[3 * row if work.method == RATE else row]
    if work.method == ANOVA:
        return (observed - value) * (observed - value)
    if work.method == RATE:
        surprise = product(observed, response[3 * row + 2] - log_value)
        return 2 * max(surprise + (product(value, response[3 * row + 1]) - observed), 0.0)
    return class_loss(work, tree, int(observed), int(value)) if work.method == CLASS else 0.0


@inline_rule
def has_room_to_split(work: Work, node: int) -> bool:
    tree, sums = tree_of(work, node), sums_of(work, node)
    large = sums[N] >= tree.minsplit and sums[N_SEARCHED] >= 2 * tree.minbucket
    return large and work.nodes[node].depth < tree.maxdepth


@rule
def _encode_classes(work: Work, node: int, start: int, stop: int) -> None:
    tree, rows, stats = tree_of(work, node), rows_of(work, node), stats_of(work, node)
    response, altered = work.responses[tree.response :], work.numbers[tree.costs + work.n_variables + work.n_totals :]
    high_class, by_class, step = tree.high_class, tree.channels > 1, tree.class_mask + 1
    scale = scales_of(work, node)[1] / step  # bases are multiples of `step`, which leaves room for the class
    for slot in range(start + lane(), stop, n_lanes()):
        row = rows[slot]
        observed = int(response[row])
        weight = 1.0 if work.even else weight_of(work, tree, row) * altered[observed]
        stats[slot] = fixed_weight(weight, scale) * step + (observed if by_class else observed == high_class)


@rule
def _encode_numbers(work: Work, node: int, start: int, stop: int) -> None:
    tree, rows, stats = tree_of(work, node), rows_of(work, node), stats_of(work, node)
    response = work.responses[tree.response :]
    _, base_scale, amount_scale, lowest, spread = scales_of(work, node)
    value, risk_scale = estimate(work, node)
    log_value = log_of_value(work, value)
    # A centre near the mean, with few enough bits that whole responses stay exact.
    grid = scale_for(spread) / 2**40
    centre = lowest + int((value - lowest) * grid) / grid if work.method == ANOVA else 0.0
    coarse = fine = 0
    for slot in range(start + lane(), stop, n_lanes()):
        row = rows[slot]
        weight = weight_of(work, tree, row)
        if work.method == RATE:
            base = fixed_weight(weight * response[3 * row + 1], base_scale)
            amount = fixed_weight(weight * response[3 * row], amount_scale)
        else:
            base = fixed_weight(weight, base_scale)
            amount = int(weight * (response[row] - centre) * amount_scale) if work.method == ANOVA else 0
        terms = widen(weight * row_loss(work, tree, response, row, value, log_value), risk_scale)
        coarse, fine = coarse + terms[0], fine + terms[1]
        if work.even:
            stats[slot] = amount
        else:
            stats[2 * slot], stats[2 * slot + 1] = amount, base
    add_wide(sums_of(work, node), RISK, coarse, fine)


@inline_rule
def encode_rows(work: Work, node: int, start: int, stop: int) -> None:
    """Sum the risk of a mean or a rate, and write what each row adds to the split search."""
    if work.method != CLASS:
        _encode_numbers(work, node, start, stop)
    elif has_room_to_split(work, node):
        _encode_classes(work, node, start, stop)
    if not work.single and has_room_to_split(work, node):
        tree, rows, copies = tree_of(work, node), rows_of(work, node), work.copies[first_slot(work, node) :]
        for slot in range(start + lane(), stop, n_lanes()):
            row = rows[slot]
            copies[slot] = copies_of(work, tree, row) if weight_of(work, tree, row) > 0 else 0
