"""Growing plans directly, for what no single public call shows."""

import numpy as np

from gputree.data.design import prepare
from gputree.engine import forest
from gputree.engine.control import Control
from gputree.engine.devices import Resources
from gputree.engine.growing import Engine
from gputree.engine.plans import Plan
from gputree.methods import fit_criterion


def plan_for(formula, table, control, weights=None, **fields):
    design = prepare(formula, table)
    return design, Plan(Control(**control), fit_criterion(None, design, {}, weights), weights, **fields)


def grow(design, plans, device="cpu", threads=None):
    """The unpruned trees, in preorder."""
    engine = Engine(design, Resources(device, threads), plans[0].control, plans[0].criterion, len(plans))
    return forest.join(engine.grow(plans, lambda trees, _: forest.select(trees)))


def assert_same_trees(a, b):
    for name in ("nodes", "splits"):
        for field in getattr(a, name).dtype.names:
            np.testing.assert_array_equal(getattr(a, name)[field], getattr(b, name)[field], field)
    np.testing.assert_array_equal(a.sides, b.sides)
