"""Trees of a grid that copy their splits from one with a smaller minbucket."""

import numpy as np
import pytest

import gputree
from engines import assert_same_trees, grow, plan_for
from gputree.engine import guides
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from tables import METHODS, random_options, random_table, random_weights

pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")
GRID = {"minbucket": [1, 2, 5, 12], "minsplit": [2, 15], "cp": [0, 0.004], "maxdepth": [3, 30]}


@pytest.mark.parametrize("seed", range(32))
def test_guides_change_no_score(seed, monkeypatch):
    method = METHODS[seed % 4]
    formula, table = random_table(seed, 400, method, gaps=0.15 * (seed % 3 > 0))
    options = {name: own for name, own in random_options(seed, method).items() if name not in [*GRID, "cost"]}
    if kind := [None, "fractional", "zeros"][seed // 4 % 3]:
        options["weights"] = random_weights(seed, len(table), kind)
    options |= {"xval": 4, "threads": 1 + seed % 2, "device": "cpu"}
    guided = gputree.grid_search(formula, table, GRID, **options)
    monkeypatch.setattr(guides, "_can_follow", lambda *_: False)
    alone = gputree.grid_search(formula, table, GRID, **options)
    np.testing.assert_array_equal(guided.scores, alone.scores)
    assert guided.table.equals(alone.table)


@pytest.mark.parametrize("method", METHODS)
def test_a_guided_tree_is_the_one_that_a_search_gives(method):
    formula, table = random_table(3, 600, method)
    design, loose = plan_for(formula, table, {"cp": 0, "minsplit": 2, "minbucket": 1}, lazy=True)
    strict = loose._replace(control=Control(cp=0, minsplit=10, minbucket=5))
    guided = strict._replace(guide=grow(design, [loose]))
    assert_same_trees(grow(design, [guided]), grow(design, [strict]))


def test_a_guide_is_followed_without_a_search():
    formula, table = random_table(3, 600, "anova")
    design, plan = plan_for(formula, table, {"cp": 0, "maxdepth": 1}, lazy=True)
    searched = grow(design, [plan])
    cost = np.ones(len(design.schema.variables))
    cost[searched.splits["variable"][0]] = 1e6
    other = grow(design, [plan._replace(control=Control(cp=0, maxdepth=1, cost=tuple(cost)))])
    guided = grow(design, [plan._replace(guide=other)])
    assert guided.splits["variable"][0] == other.splits["variable"][0] != searched.splits["variable"][0]


def test_each_tree_follows_the_one_with_the_next_smaller_minbucket():
    design, plan = plan_for(*random_table(0, 50, "anova"), {}, lazy=True)
    other_rows = plan._replace(marks=np.arange(50, dtype=np.int32) % 2, holdout=1)
    plans = [own._replace(control=Control(minbucket=n)) for own in (plan, other_rows) for n in (9, 1, 4)]
    engine = Engine(design, Resources("cpu", 1), plan.control, plan.criterion, len(plans))
    assert list(guides.waves(engine, plans)) == [{1: None, 4: None}, {2: 1, 5: 4}, {0: 2, 3: 5}]
