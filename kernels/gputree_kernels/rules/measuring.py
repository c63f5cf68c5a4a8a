"""The passes over a new node's rows, which fix its scales, its value and its risk.

Each pass takes the slots from `start` to `stop`, and needs the one before to be complete for the
whole node. Centre and scales are the node's own, so extreme rows elsewhere cost it no precision.
"""

from ..blocks import Record
from ..compiling import inline_rule, rule
from ..records import (
    AMOUNT,
    ANOVA,
    CLASS,
    CLASS_WEIGHTS,
    EXPOSURE,
    GRADIENT,
    HESSIAN,
    LOG_RATE,
    MASS,
    N_SEARCHED,
    OBSERVED,
    PEAK_DEVIATION,
    PEAK_FIRST,
    PEAK_LOSS,
    PEAK_SECOND,
    PEAK_WEIGHT,
    RATE,
    RISK,
    ROW_WEIGHT,
    WEIGHT,
    N,
)
from ..work import Work
from .arithmetic import add_wide, fixed_weight, from_ordered, log, read_wide, scale_for, to_ordered, widen
from .gradients import encode_gradients, gradient_peaks, gradient_scales
from .lanes import add, lane, lane_max, lane_sum, n_lanes, product, raise_to, truncate
from .windows import copies_of, stats_of, sums_of, tree_of, values_of, weight_at

NO_PEAK = int(to_ordered(-1e95))  # below every response


@rule
def find_peaks(work: Work, node: int, start: int, stop: int) -> None:
    """Count the rows and find the largest weight. Also the largest response and negated response,
    or for rates the largest weighted count and exposure, or likewise gradient and Hessian."""
    observed, weights = values_of(work, node, OBSERVED), values_of(work, node, ROW_WEIGHT)
    n = n_searched = heaviest = 0
    first = second = NO_PEAK
    if work.single:
        n = n_searched = stop - start
    else:
        copies = copies_of(work, node)
        for slot in range(start + lane(), stop, n_lanes()):
            n, n_searched = n + abs(copies[slot]), n_searched + max(copies[slot], 0)
        n, n_searched = lane_sum(n), lane_sum(n_searched)
    for slot in range(start + lane(), stop, n_lanes()):
        heaviest = max(heaviest, to_ordered(weight_at(work, weights, slot)))
    if work.method == ANOVA:
        for slot in range(start + lane(), stop, n_lanes()):
            key, counts = to_ordered(observed[slot]), weight_at(work, weights, slot) > 0
            first, second = max(first, key if counts else NO_PEAK), max(second, ~key if counts else NO_PEAK)
    elif work.method == RATE:
        exposures = values_of(work, node, EXPOSURE)
        for slot in range(start + lane(), stop, n_lanes()):
            first = max(first, to_ordered(weights[slot] * observed[slot]))
            second = max(second, to_ordered(weights[slot] * exposures[slot]))
    elif work.method == GRADIENT and work.nodes[node].depth == 0:
        hessians = values_of(work, node, HESSIAN)
        for slot in range(start + lane(), stop, n_lanes()):
            peaks = gradient_peaks(work, weight_at(work, weights, slot), observed, hessians, slot)
            first, second = max(first, peaks[0]), max(second, peaks[1])
    heaviest, first, second = lane_max(heaviest), lane_max(first), lane_max(second)
    if lane() == 0:
        sums = sums_of(work, node)
        add(sums, N, n)
        add(sums, N_SEARCHED, n_searched)
        raise_to(sums, PEAK_WEIGHT, heaviest)
        raise_to(sums, PEAK_FIRST, first)
        raise_to(sums, PEAK_SECOND, second)


@rule
def scales_of(work: Work, node: int) -> tuple[float, float, float, float]:
    """The scales of weights, of masses, and of the amounts in `add_up`; and the origin of anova's."""
    if work.method == GRADIENT:
        weight_scale, mass_scale, amount_scale = gradient_scales(work, node)
        return weight_scale, mass_scale, amount_scale, 0.0
    sums, size = sums_of(work, node), work.fronts[node].n_slots
    heaviest = from_ordered(sums[PEAK_WEIGHT]) * size
    first, second = from_ordered(sums[PEAK_FIRST]), from_ordered(sums[PEAK_SECOND])
    weight_scale = scale_for(heaviest)
    if work.method == RATE:
        return weight_scale, scale_for(max(second, 0.0) * size), scale_for(max(first, 0.0) * size), 0.0
    if work.method == ANOVA and heaviest > 0:
        return (
            weight_scale,
            weight_scale,
            scale_for(heaviest * abs(first + second)),
            min(max(0.0, -second), first),
        )
    mass_scale = scale_for(heaviest * tree_of(work, node).max_altered)
    return weight_scale, mass_scale, mass_scale, 0.0


@rule
def add_up(work: Work, node: int, start: int, stop: int) -> None:
    """Sum the weights, and what else decides the node's value."""
    tree, sums = tree_of(work, node), sums_of(work, node)
    observed, weights = values_of(work, node, OBSERVED), values_of(work, node, ROW_WEIGHT)
    weight_scale, mass_scale, amount_scale, origin = scales_of(work, node)
    total = masses = amounts = 0
    for slot in range(start + lane(), stop, n_lanes()):
        total += fixed_weight(weight_at(work, weights, slot), weight_scale)
    if work.method == ANOVA:
        for slot in range(start + lane(), stop, n_lanes()):
            terms = widen(weight_at(work, weights, slot) * (observed[slot] - origin), amount_scale)
            masses, amounts = masses + terms[0], amounts + terms[1]
    elif work.method == RATE:
        exposures = values_of(work, node, EXPOSURE)
        for slot in range(start + lane(), stop, n_lanes()):
            amounts += fixed_weight(weights[slot] * observed[slot], amount_scale)
            masses += fixed_weight(weights[slot] * exposures[slot], mass_scale)
    elif tree.channels > 1:
        for slot in range(start + lane(), stop, n_lanes()):
            add(
                sums,
                CLASS_WEIGHTS + int(observed[slot]),
                fixed_weight(weight_at(work, weights, slot), weight_scale),
            )
    elif work.method == CLASS:
        for slot in range(start + lane(), stop, n_lanes()):
            amounts += fixed_weight(weight_at(work, weights, slot), weight_scale) * (
                observed[slot] == tree.high_class
            )
    total, masses, amounts = lane_sum(total), lane_sum(masses), lane_sum(amounts)
    if lane() == 0:
        add(sums, WEIGHT, total)
        add(sums, MASS, masses)
        add(sums, AMOUNT, amounts)


@rule
def _mean(work: Work, node: int) -> float:
    sums = sums_of(work, node)
    weight_scale, _, amount_scale, origin = scales_of(work, node)
    return origin + read_wide(sums, MASS, amount_scale) / (max(sums[WEIGHT], 1) / weight_scale)


@inline_rule
def needs_deviations(work: Work) -> bool:
    return work.method == ANOVA and not work.even


@rule
def find_deviations(work: Work, node: int, start: int, stop: int) -> None:
    """Find the largest weighted deviation and loss. The range tells little if light rows lie far out."""
    observed, weights, mean = (
        values_of(work, node, OBSERVED),
        values_of(work, node, ROW_WEIGHT),
        _mean(work, node),
    )
    deviation = loss = 0
    for slot in range(start + lane(), stop, n_lanes()):
        deviation = max(deviation, to_ordered(weights[slot] * abs(observed[slot] - mean)))
        loss = max(loss, to_ordered(weights[slot] * _squared_error(observed[slot], mean)))
    deviation, loss = lane_max(deviation), lane_max(loss)
    if lane() == 0:
        raise_to(sums_of(work, node), PEAK_DEVIATION, deviation)
        raise_to(sums_of(work, node), PEAK_LOSS, loss)


@rule
def estimate(work: Work, node: int) -> tuple[float, float, float, float]:
    """The node's mean or shrunken rate (0 for classes); the scales of its rows' losses and of their
    amounts in the search; and the centre of anova's."""
    tree, sums, size = tree_of(work, node), sums_of(work, node), work.fronts[node].n_slots
    _, mass_scale, amount_scale, origin = scales_of(work, node)
    heaviest = from_ordered(sums[PEAK_WEIGHT])
    if work.method == ANOVA and heaviest > 0:
        mean, deviation, loss = (
            _mean(work, node),
            from_ordered(sums[PEAK_DEVIATION]),
            from_ordered(sums[PEAK_LOSS]),
        )
        if work.even:
            deviation = max(
                abs(from_ordered(sums[PEAK_FIRST]) - mean), abs(from_ordered(sums[PEAK_SECOND]) + mean)
            )
            loss = deviation * deviation
        # A centre near the mean, with few enough bits that whole responses stay exact.
        grid = scale_for(deviation / heaviest) / 2**40
        centre = origin + int((mean - origin) * grid) / grid if abs(mean - origin) * grid < 2**52 else mean
        return mean, scale_for(loss * size), scale_for(deviation * size), centre
    if work.method == RATE and heaviest > 0:
        events, exposure = sums[AMOUNT] / amount_scale, sums[MASS] / mass_scale
        rate = events / exposure  # shrinking the root's rate toward itself leaves it alone
        if work.nodes[node].depth > 0:
            rate = (events + tree.shrink) / (exposure + tree.prior_exposure)
        # No log of a ratio of floats exceeds 1,500.
        return rate, scale_for(product(3000.0, events) + product(2 * rate, exposure)), amount_scale, 0.0
    return 0.0, scale_for(heaviest * size * tree.max_loss), amount_scale, 0.0


@inline_rule
def class_loss(work: Work, tree: Record, truth: int, predicted: int) -> float:
    """The loss of a prediction, times the true class's prior over its share."""
    by_class, n_classes = work.numbers[tree.costs + work.n_variables :], work.n_totals
    if tree.has_loss:
        return by_class[truth] * by_class[(2 + truth) * n_classes + predicted]
    return by_class[truth] if truth != predicted else 0.0


@inline_rule
def _log_rate(rate: float) -> float:
    return log(rate) if rate > 0 else 0.0  # a rate of 0 has no events to multiply this


@inline_rule
def _squared_error(observed: float, mean: float) -> float:
    return (observed - mean) * (observed - mean)


@inline_rule
def _deviance(count: float, exposure: float, own_log_rate: float, rate: float, log_rate: float) -> float:
    return 2 * max(product(count, own_log_rate - log_rate) + (product(rate, exposure) - count), 0.0)


@rule
def row_loss(work: Work, node: int, slot: int) -> float:
    """The weighted loss of a row under the value of its concluded node."""
    value, observed, loss = work.nodes[node].value, values_of(work, node, OBSERVED)[slot], 0.0
    if work.method == ANOVA:
        loss = _squared_error(observed, value)
    elif work.method == RATE:
        exposure, own_log_rate = values_of(work, node, EXPOSURE)[slot], values_of(work, node, LOG_RATE)[slot]
        loss = _deviance(observed, exposure, own_log_rate, value, _log_rate(value))
    elif work.method == CLASS:
        loss = class_loss(work, tree_of(work, node), int(observed), int(value))
    return weight_at(work, values_of(work, node, ROW_WEIGHT), slot) * loss


@inline_rule
def has_room_to_split(work: Work, node: int) -> bool:
    tree, sums = tree_of(work, node), sums_of(work, node)
    large = sums[N] >= tree.minsplit and sums[N_SEARCHED] >= 2 * tree.minbucket
    return large and work.nodes[node].depth < tree.maxdepth


@rule
def _encode_classes(work: Work, node: int, start: int, stop: int) -> None:
    tree, stats = tree_of(work, node), stats_of(work, node)
    observed, weights = values_of(work, node, OBSERVED), values_of(work, node, ROW_WEIGHT)
    altered = work.numbers[tree.costs + work.n_variables + work.n_totals :]
    high_class, by_class, step = tree.high_class, tree.channels > 1, tree.class_mask + 1
    scale = scales_of(work, node)[1] / step  # masses are multiples of `step`, which leaves room for the class
    for slot in range(start + lane(), stop, n_lanes()):
        code = int(observed[slot])
        weight = 1.0 if work.even else weights[slot] * altered[code]
        stats[slot] = fixed_weight(weight, scale) * step + (code if by_class else code == high_class)


@rule
def _encode_numbers(work: Work, node: int, start: int, stop: int) -> None:
    stats, observed, weights = (
        stats_of(work, node),
        values_of(work, node, OBSERVED),
        values_of(work, node, ROW_WEIGHT),
    )
    mass_scale = scales_of(work, node)[1]
    value, risk_scale, amount_scale, centre = estimate(work, node)
    coarse = fine = 0
    if work.method == RATE:
        exposures, log_rates, log_value = (
            values_of(work, node, EXPOSURE),
            values_of(work, node, LOG_RATE),
            _log_rate(value),
        )
        for slot in range(start + lane(), stop, n_lanes()):
            weight, count, exposure = weights[slot], observed[slot], exposures[slot]
            terms = widen(weight * _deviance(count, exposure, log_rates[slot], value, log_value), risk_scale)
            coarse, fine = coarse + terms[0], fine + terms[1]
            stats[2 * slot] = fixed_weight(weight * count, amount_scale)
            stats[2 * slot + 1] = fixed_weight(weight * exposure, mass_scale)
    else:
        for slot in range(start + lane(), stop, n_lanes()):
            weight = weight_at(work, weights, slot)
            terms = widen(weight * _squared_error(observed[slot], value), risk_scale)
            coarse, fine = coarse + terms[0], fine + terms[1]
            amount = truncate(weight * (observed[slot] - centre) * amount_scale)
            if work.even:
                stats[slot] = amount
            else:
                stats[2 * slot], stats[2 * slot + 1] = amount, fixed_weight(weight, mass_scale)
    add_wide(sums_of(work, node), RISK, coarse, fine)


@inline_rule
def encode_rows(work: Work, node: int, start: int, stop: int) -> None:
    """Sum the risk of a mean or a rate, and write what each row adds to the split search."""
    if work.method in (ANOVA, RATE):
        _encode_numbers(work, node, start, stop)
    elif work.method == GRADIENT:
        encode_gradients(work, node, start, stop)
    elif work.method == CLASS and has_room_to_split(work, node):
        _encode_classes(work, node, start, stop)
