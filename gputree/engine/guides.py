"""Choosing which trees can guide others, so that a split is searched for once.

Of trees that differ only in their limits, one with a smaller minbucket has tried every cut that the next
may take. So wherever the next allows its split, that is the next one's best too. cpu/guides.py copies it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest

from gputree.engine import budget
from gputree.engine.control import Control
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan, most_exact_levels
from gputree.engine.validation import TREE_BYTES_PER_ROW
from gputree.methods import Custom

_CHAINS_PER_THREAD = 2

Wave = dict[int, int | None]  # the positions of some plans, each with that of its guide


def waves(engine: Engine, plans: Sequence[Plan]) -> Iterator[Wave]:
    """The batches in which to grow lazy plans. Every guide is in the batch before its follower's."""
    chains = _chains(engine, plans)
    if len(chains) == len(plans):
        yield dict.fromkeys(range(len(plans)))
        return
    chain_bytes = 2 * TREE_BYTES_PER_ROW * engine.design.n_rows
    for some in budget.split(len(chains), chain_bytes, engine.resources.memory):
        guides: Sequence[int | None] = [None] * len(some)
        for followers in zip_longest(*chains[some.start : some.stop]):
            yield {own: guide for own, guide in zip(followers, guides, strict=True) if own is not None}
            guides = followers


def _chains(engine: Engine, plans: Sequence[Plan]) -> list[list[int]]:
    """Positions of plans, in lists in which each guides the next, and enough lists for all threads."""
    without_limits = cache(_without_limits)
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for at in sorted(range(len(plans)), key=lambda at: plans[at].control.minbucket):
        plan = plans[at]
        rows = id(plan.weights), id(plan.marks), plan.holdout
        kind = without_limits(plan.control), id(plan.criterion), rows
        alike[kind if _can_follow(engine, plan) else at].append(at)
    longest = max(len(plans) // (_CHAINS_PER_THREAD * engine.backend.threads), 1)
    return [own[start : start + longest] for own in alike.values() for start in range(0, len(own), longest)]


def _without_limits(control: Control) -> Control:
    return replace(control, cp=0.0, minsplit=2, minbucket=1, maxdepth=1)


def _can_follow(engine: Engine, plan: Plan) -> bool:
    """Only where the best split is the first in one order of all cuts, whatever the minbucket.

    Costs round the gains a second time, and a heuristic search of levels takes another path.
    """
    if engine.backend.name != "cpu" or isinstance(plan.criterion, Custom) or plan.control.cost is not None:
        return False
    channels = plan.criterion.search.channels
    return channels == 1 or engine.most_levels <= most_exact_levels(plan.control.max_exact_levels, channels)
