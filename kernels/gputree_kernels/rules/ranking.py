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
)
from ..work import Work
from .arithmetic import TOLERANCE, best_of_lanes, rounded
from .cuts import least_agreement, score_of
from .lanes import claim, lane, n_lanes, product, slot_mask, sync_lanes
from .nodes import make_children
from .variables import variable_in_turn
from .windows import buckets_of, copies_of, entries_of, sums_of, tree_of, value_at

_LEAST_ADJ = 1e-10


@inline_rule
def cut_between(work: Work, variable: int, low: float, high: float) -> float:
    """A cut with low < cut <= high: the midpoint, wherever floats have one."""
    cut = product(low + high, 0.5)
    if math.isinf(cut):
        cut = product(low, 0.5) + product(high, 0.5)
    cut = cut if low < cut <= high else high
    return int(cut) + 0.5 if work.variables[variable].ordered else cut


@rule
def _take_best(work: Work, node: int, for_surrogate: bool) -> tuple[float, int]:
    """Remove the best remaining candidate. Return its score, or 0 if there is none, and variable."""
    front = work.fronts[node]
    candidates = work.candidates[front.candidates :]
    first, stop = (0, work.n_variables) if for_surrogate else (front.first_drawn, front.stop_drawn)
    best, best_turn = 0.0, 0
    sync_lanes()
    for turn in range(first + lane(), stop, n_lanes()):
        score = candidates[turn if for_surrogate else variable_in_turn(work, node, turn)].score
        if rounded(score) > rounded(best):
            best, best_turn = score, turn
    best, best_turn = best_of_lanes(best, best_turn)
    variable = best_turn if for_surrogate else variable_in_turn(work, node, best_turn)
    if lane() == 0:
        candidates[variable].score = 0.0
    return best, variable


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
    if candidate.position == 0:  # missing values go low, and all others high
        split.cut, split.first_side = -math.inf, -1
        return
    above = candidate.position + 0
    if not (for_surrogate or work.single):  # rows of weight 0 have no say in the cut
        entries, copies = entries_of(work, node, variable), copies_of(work, node)
        while copies[entries[above] & slot_mask(work.sketch_bits)] < 0:
            above += 1
    low, high = value_at(work, node, variable, candidate.position - 1), value_at(work, node, variable, above)
    split.cut, split.first_side = cut_between(work, variable, low, high), -1


@inline_rule
def _adopt_primary(work: Work, node: int, variable: int) -> None:
    """Make the children, and decide how the rows that the split leaves undecided will be routed."""
    record, front, tree = work.nodes[node], work.fronts[node], tree_of(work, node)
    candidate = work.candidates[front.candidates + variable]
    front.position, record.majority = candidate.position, candidate.missing_side
    if tree.imitated >= 0:
        front.needs_majority = record.majority == NOWHERE
        wanted = record.majority == NOWHERE and work.numbers[tree.imitated + variable] != 0
    else:
        lacks_levels = work.variables[variable].n_levels > 0 and front.position < work.n_values[variable]
        leaves_rows = work.n_gaps[variable] > 0 or lacks_levels
        wanted = not tree.lazy or (leaves_rows and tree.usesurrogate > 0)
        front.needs_majority = wanted and tree.maxsurrogate > 0
    front.needs_surrogates = tree.maxsurrogate if wanted else 0
    record.first_split = claim(work.counters, N_SPLITS, 1 + tree.maxcompete + front.needs_surrogates)
    make_children(work, node)


@rule
def choose_splits(work: Work, node: int) -> None:
    """Keep the primary split and its competitors, from the variables that the node has just searched."""
    record, front = work.nodes[node], work.fronts[node]
    candidates = work.candidates[front.candidates :]
    for turn in range(front.first_drawn + lane(), front.stop_drawn, n_lanes()):
        variable = variable_in_turn(work, node, turn)
        candidates[variable].score = score_of(work, node, variable, candidates[variable].gain)
    for rank in range(1 + tree_of(work, node).maxcompete):
        score, variable = _take_best(work, node, False)
        if score == 0:
            break
        if lane() == 0:
            if rank == 0:
                _adopt_primary(work, node, variable)
            record.n_compete = rank
            split = work.splits[record.first_split + rank]
            _write_split(work, node, variable, split, False)
            split.improve = score * front.gain_unit / (record.risk if work.method == ANOVA else 1.0)
            split.adj = 0.0
    sync_lanes()


@inline_rule
def choose_majority(work: Work, node: int) -> None:
    """Once the sides have been weighed, set the one for rows that nothing else decides. For one lane."""
    tree, sums = tree_of(work, node), sums_of(work, node)
    lead = sums[LEFT_WEIGHT] - sums[RIGHT_WEIGHT]
    if abs(lead) <= TOLERANCE * (sums[LEFT_WEIGHT] + sums[RIGHT_WEIGHT]):
        work.nodes[node].majority = LEFT if tree.imitated >= 0 else NOWHERE
    elif tree.usesurrogate == 2 or tree.imitated >= 0:
        work.nodes[node].majority = LEFT if lead > 0 else RIGHT


@inline_rule
def _agreement(work: Work, node: int, candidate: Record) -> tuple[float, float]:
    """The weight that a surrogate is measured against, and the share that the majority rule gets right."""
    sums = sums_of(work, node)
    weight, lead = sums[LEFT_WEIGHT] + sums[RIGHT_WEIGHT], sums[LEFT_WEIGHT] - sums[RIGHT_WEIGHT]
    if tree_of(work, node).surrogatestyle == 1:
        weight, lead = candidate.total_mass, candidate.total_amount
    return float(weight), ((weight + abs(lead)) >> 1) / max(weight, 1)


@rule
def choose_surrogates(work: Work, node: int) -> None:
    """Keep the best surrogates. A surrogate's gain is the weight that it sends the primary's way."""
    record, front, tree = work.nodes[node], work.fronts[node], tree_of(work, node)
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
        candidate.score = agree
    for rank in range(front.needs_surrogates):
        agree, variable = _take_best(work, node, True)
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
    sync_lanes()
