"""Choosing a node's primary split, competitors and surrogates from the candidates of its variables.

All lanes must enter these rules.
"""

import math

from ..blocks import Record
from ..compiling import inline_rule, rule
from ..records import (
    ANOVA,
    LEFT,
    LEFT_WEIGHT,
    LEVEL_POSITION,
    LEVEL_SIDE,
    N_SIDES,
    N_SPLITS,
    NOWHERE,
    RIGHT,
    RIGHT_WEIGHT,
    SLOT,
)
from ..work import Work
from .arithmetic import TOLERANCE, best_of_lanes, rounded
from .lanes import claim, lane, n_lanes, product, sync_lanes
from .windows import buckets_of, copies_of, entries_of, sums_of, tree_of, value_at

_LEAST_ADJ = 1e-10


@inline_rule
def _between(low: float, high: float) -> float:
    """A cut with low < cut <= high: the midpoint, wherever floats have one."""
    cut = product(low + high, 0.5)
    if math.isinf(cut):
        cut = product(low, 0.5) + product(high, 0.5)
    return cut if low < cut <= high else high


@rule
def _take_best(work: Work, node: int) -> tuple[float, int]:
    """Remove the best remaining candidate. Return its score, or 0 if there is none, and variable."""
    candidates = work.candidates[work.fronts[node].candidates :]
    best, best_variable = 0.0, 0
    sync_lanes()
    for variable in range(lane(), work.n_variables, n_lanes()):
        if rounded(candidates[variable].gain) > rounded(best):
            best, best_variable = candidates[variable].gain, variable
    best, best_variable = best_of_lanes(best, best_variable)
    if lane() == 0:
        candidates[best_variable].gain = 0.0
    return best, best_variable


@rule
def _write_split(work: Work, node: int, variable: int, split: Record, for_surrogate: bool) -> None:
    """Write down where a candidate sends each value. For one lane."""
    candidate, kind = work.candidates[work.fronts[node].candidates + variable], work.variables[variable]
    split.variable, split.low_side, split.exact = variable, candidate.low_side, candidate.exact
    split.count = 0 if for_surrogate else candidate.count
    if kind.n_levels:
        split.cut, split.first_side = math.nan, claim(work.counters, N_SIDES, kind.n_levels)
        sides, buckets = work.sides[split.first_side :], buckets_of(work, node, variable)
        for code in range(kind.n_levels):
            sides[code] = NOWHERE
        for level in range(candidate.position):
            bucket = buckets[level * work.bucket_width :]
            sides[int(value_at(work, node, variable, bucket[LEVEL_POSITION]))] = bucket[LEVEL_SIDE]
        return
    above = candidate.position
    if not (for_surrogate or work.single):  # rows of weight 0 have no say in the cut
        entries, copies = entries_of(work, node, variable), copies_of(work, node)
        while copies[entries[above] & SLOT] < 0:
            above += 1
    cut = _between(
        value_at(work, node, variable, candidate.position - 1), value_at(work, node, variable, above)
    )
    split.cut, split.first_side = int(cut) + 0.5 if kind.ordered else cut, -1


@rule
def choose_splits(work: Work, node: int) -> None:
    """Keep the primary split and its competitors, and decide whether surrogates are needed."""
    record, front, tree = work.nodes[node], work.fronts[node], tree_of(work, node)
    candidates = work.candidates[front.candidates :]
    for variable in range(lane(), work.n_variables, n_lanes()):
        gain = candidates[variable].gain
        candidates[variable].gain = gain / work.numbers[tree.costs + variable] if gain > front.floor else 0.0
    for rank in range(1 + tree.maxcompete):
        score, variable = _take_best(work, node)
        if score == 0:
            break
        if lane() == 0:
            if rank == 0:
                front.position = candidates[variable].position
                leaves_rows = work.n_gaps[variable] > 0 or (
                    work.variables[variable].n_levels > 0 and front.position < work.n_values[variable]
                )
                wanted = not tree.lazy or (leaves_rows and tree.usesurrogate > 0)
                front.needs_surrogates = tree.maxsurrogate if wanted else 0
                record.first_split = claim(
                    work.counters, N_SPLITS, 1 + tree.maxcompete + front.needs_surrogates
                )
            record.n_compete = rank
            split = work.splits[record.first_split + rank]
            _write_split(work, node, variable, split, False)
            split.improve = score * front.gain_unit / (record.risk if work.method == ANOVA else 1.0)
            split.adj = 0.0
    sync_lanes()


@inline_rule
def _agreement(work: Work, node: int, candidate: Record) -> tuple[float, float]:
    """The weight that a surrogate is measured against, and the share that the majority rule gets right."""
    sums = sums_of(work, node)
    weight, lead = sums[LEFT_WEIGHT] + sums[RIGHT_WEIGHT], sums[LEFT_WEIGHT] - sums[RIGHT_WEIGHT]
    if tree_of(work, node).surrogatestyle == 1:
        weight, lead = candidate.total_mass, candidate.total_amount
    return float(weight), ((weight + abs(lead)) >> 1) / max(weight, 1)


@inline_rule
def least_agreement(mass: int, amount: int) -> float:
    """A numeric surrogate must do better than sending all its rows one way."""
    return float((mass + abs(amount)) >> 1) * (1 + TOLERANCE)


@rule
def choose_surrogates(work: Work, node: int) -> None:
    """Keep the best surrogates, and set the rule for rows that they leave undecided."""
    record, front, tree, sums = work.nodes[node], work.fronts[node], tree_of(work, node), sums_of(work, node)
    candidates, primary = work.candidates[front.candidates :], work.splits[record.first_split].variable
    for variable in range(lane(), work.n_variables, n_lanes()):
        candidate, agree = candidates[variable], 0.0
        if variable != primary and candidate.gain > 0:
            weight, majority = _agreement(work, node, candidate)
            useful = work.variables[variable].n_levels > 0 or candidate.gain > least_agreement(
                candidate.total_mass, candidate.total_amount
            )
            if useful and candidate.gain / weight - majority > _LEAST_ADJ * (1 - majority):
                agree = candidate.gain / weight
        candidate.gain = agree
    for rank in range(front.needs_surrogates):
        agree, variable = _take_best(work, node)
        if agree == 0:
            break
        if lane() == 0:
            split = work.splits[record.first_split + 1 + record.n_compete + rank]
            _write_split(work, node, variable, split, True)
            _, majority = _agreement(work, node, candidates[variable])
            split.improve, split.adj = agree, (agree - majority) / (1 - majority)
            record.n_surrogate = rank + 1
    if lane() == 0:
        record.n_fallback = record.n_surrogate if tree.usesurrogate > 0 else 0
        lead = sums[LEFT_WEIGHT] - sums[RIGHT_WEIGHT]
        if tree.usesurrogate == 2 and abs(lead) > TOLERANCE * (sums[LEFT_WEIGHT] + sums[RIGHT_WEIGHT]):
            record.majority = LEFT if lead > 0 else RIGHT
    sync_lanes()
