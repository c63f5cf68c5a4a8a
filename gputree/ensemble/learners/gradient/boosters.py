"""Boosters, and the rounds in which many of them advance together on a device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gputree.engine import slim
from gputree.engine.forest import ForestBuilder
from gputree.engine.growing import Engine
from gputree.engine.plans import Draw, Gradients, Plan
from gputree.engine.rounds import Rounds, most_at_once, open_rounds
from gputree.ensemble import mtry
from gputree.ensemble.additive import Additive
from gputree.ensemble.learners.gradient.losses import Target
from gputree.ensemble.learners.gradient.passes import BOOSTER, HELD_OUT, SQUARED, UNUSED, Step, take_step
from gputree_kernels.inputs import Trees
from gputree_kernels.repeatable import fill_random

if TYPE_CHECKING:
    from gputree.ensemble.learners.gradient.learner import GradientBoosting

_MOST_STEP = 20.0  # of a leaf, on a logarithmic scale
_BYTES_PER_ROW = 56  # of a line: its share of the pools, and of the arrays of `Step`
_RECENT_ROUNDS = 32  # after which new trees are slimmed
_ROW_STREAM, _VARIABLE_STREAM = range(2)


class Booster:
    """One sequence of rounds on the rows in the mask `training`. A fold's also scores those `held_out`.

    Its trees depend on its training rows alone, and not on where those lie among the others.
    """

    def __init__(
        self,
        learner: "GradientBoosting",
        target: Target,
        training: np.ndarray,
        held_out: Any = None,
        keeps_trees: bool = True,
    ) -> None:
        self.learner, self.target, self.training, self.held_out = learner, target, training, held_out
        self.base, self.curvatures = target.start(training)
        self.control = learner.control_for(target.design, training)
        self.size = 0  # the rounds so far
        self.scores: np.ndarray | None = None  # line x row, while it waits between rounds
        self.parts: list[Trees] | None = [] if keeps_trees else None

    def resume(self, start: Additive, engine: Engine) -> None:
        """Go on from a model of the same rows."""
        rows = np.arange(engine.design.n_rows)
        self.scores = engine.with_rows(rows, lambda some: start.sums(some, start.size)).T
        self.base, self.size, self.parts = np.full(start.width, start.base), start.size, [start.trees]

    def model(self, like: Callable[[Trees, np.ndarray], Additive], size: int) -> Additive | None:
        """Its first rounds, or None if it has none. `like` makes a model of trees and their scales."""
        if not self.parts or not size:
            return None
        trees = slim.join(self.parts)
        model = replace(like(trees, np.full(len(trees.roots), self.learner.learning_rate)), base=self.base)
        return next(model.pieces([min(size, model.size)]))

    def plans(self, n_variables: int) -> list[Plan]:
        """One for each line. The rounds overwrite their marks and gradients."""
        learner, target, is_squared = self.learner, self.target, self.target.loss == SQUARED
        settings: dict[str, Any] = {
            "unit_hessian": is_squared,
            "l2": learner.l2,
            "min_hessian": learner.min_hessian,
            "min_gain": learner.min_gain,
            "max_step": math.inf if is_squared else _MOST_STEP,
            "smoothing": learner.smoothing,
        }
        shared = Plan(
            self.control,
            target.criterion,
            target.weights,
            self.training.astype(np.int32),
            lazy=True,
            draw=Draw(mtry.n_drawn(learner.mtry, n_variables), 0),
            imitated=np.ones(n_variables, bool),
        )
        slopes = np.ones((target.width, 2, len(self.training)))
        return [shared._replace(gradients=Gradients(own, **settings)) for own in slopes]

    def places(self) -> np.ndarray:
        places = np.where(self.training, np.cumsum(self.training, dtype=np.int32) - 1, np.int32(UNUSED))
        if self.held_out is not None:
            places[self.held_out] = HELD_OUT
        return places

    def record(self) -> dict[str, Any]:
        """The fields of its BOOSTER that do not depend on the others."""
        n_training = int(np.count_nonzero(self.training))
        fields = {
            "key": _keys(self.learner.seed, _ROW_STREAM, 1)[0],
            "first_round": self.size,
            "n_training": n_training,
            "n_drawn": max(round(self.learner.subsample * n_training), 1),
            "low_bits": n_training.bit_length() // 2,
            "learning_rate": self.learner.learning_rate,
            "loss_scale": 1.0,
        }
        if self.held_out is not None:
            weights = self.target.weights_of(self.held_out)
            most_loss = self.target.most_loss(self.training | self.held_out)
            exponent = math.frexp(most_loss)[1] + math.frexp(weights.max() * len(weights))[1]
            scale = math.ldexp(1.0, min(61 - exponent, 1000))
            fields |= {"n_held_out": len(weights), "most_loss": most_loss, "loss_scale": scale}
        return fields

    def variable_keys(self) -> np.ndarray:
        """Each line's key for the next round. It goes up by one a round."""
        moving = np.cumsum(self.curvatures > 0)  # so that a class which is absent changes no other's draws
        return (_keys(self.learner.seed, _VARIABLE_STREAM, len(moving) + 1)[moving] >> 1) + self.size


def _keys(seed: int, stream: int, count: int) -> np.ndarray:
    keys = np.empty(count, np.int64)
    fill_random(seed, stream, keys)
    return keys


def room_for(engine: Engine, boosters: Sequence[Booster]) -> tuple[int, int]:
    """How many of these boosters the budget lets be a team, and how many of its trees grow at once."""
    n_variables, width = len(engine.design.schema.variables), boosters[0].target.width
    kinds = {(own.learner.control, own.target.weights is None): own for own in boosters}.values()

    def most_trees(bytes_per_row: int) -> int:
        typical = (own.plans(n_variables)[0] for own in kinds)
        return min(most_at_once(engine, plan, len(boosters) * width, bytes_per_row) for plan in typical)

    n_in_turns = most_trees(width * _BYTES_PER_ROW)  # first, so that a refusal names the true need
    n_trees = most_trees(_BYTES_PER_ROW)
    return (n_trees // width, n_trees) if n_trees >= width else (1, n_in_turns)


class Team:
    """Boosters whose scores, gradients and samples stay on the device from round to round."""

    def __init__(self, boosters: Sequence[Booster]) -> None:
        self.boosters, self.n_rounds = boosters, 0
        self._width = boosters[0].target.width
        self._shelves = [booster.parts for booster in boosters if booster.parts is not None]
        lines = np.arange(len(boosters) * self._width).reshape(-1, self._width)
        self._kept_lines = lines[[booster.parts is not None for booster in boosters]]
        self._recent: ForestBuilder | None = None
        self._tallies: np.ndarray = np.zeros(2 * len(boosters), np.int64)
        self._step: Step

    def play(self, engine: Engine, most_trees: int, after_round: Callable[["Team"], bool]) -> None:
        """Play rounds until `after_round` says to stop. The boosters get their trees, also on Ctrl-C."""
        n_variables = len(engine.design.schema.variables)
        try:
            plans = [plan for booster in self.boosters for plan in booster.plans(n_variables)]
            with open_rounds(engine, plans, most_trees) as rounds:
                del plans  # the pools are copies of their arrays
                self._prepare(rounds)
                self._play_round(rounds)
                while not after_round(self):
                    self._play_round(rounds)
                for booster, scores in zip(self.boosters, self.scores(), strict=True):
                    booster.scores = scores
        finally:
            self._hand_out()

    def scores(self) -> np.ndarray:
        """Booster x line x row, on the host."""
        scores = self._backend.download(self._step.scores, len(self._step.scores), np.float64)
        return scores.reshape(len(self.boosters), self._width, -1)

    def losses(self) -> np.ndarray:
        """Each booster's total held-out loss. Call it after every round, or never."""
        tallies = self._backend.download(self._step.tallies, len(self._tallies), np.int64).copy()
        words, self._tallies = tallies - self._tallies, tallies
        return (words[::2] + words[1::2] * 2.0**-30) / self._loss_scales

    def newest(self, number: int) -> Trees:
        """The last round's trees of one booster."""
        return slim.slimmed(self._grown, None, self._grown.roots.reshape(-1, self._width)[number])

    def _prepare(self, rounds: Rounds) -> None:
        backend, boosters = rounds.backend, self.boosters
        targets = list(dict.fromkeys(booster.target for booster in boosters))
        weights = [own.weights for own in targets if own.weights is not None]
        first_weights = np.cumsum([0, *(own.weights is not None for own in targets)]) * rounds.n_rows
        records = np.zeros(len(boosters), BOOSTER)
        scores = np.empty((len(boosters), self._width, rounds.n_rows))
        for at, booster in enumerate(boosters):
            target, place = booster.target, targets.index(booster.target)
            for name, value in booster.record().items():
                records[name][at] = value
            records["observed"][at] = place * target.observed.size
            records["weights"][at] = -1 if target.weights is None else first_weights[place]
            scores[at] = booster.base[:, None] if booster.scores is None else booster.scores
            booster.scores = None
        self._backend, self._loss_scales = backend, records["loss_scale"].copy()
        self._keys = np.concatenate([booster.variable_keys() for booster in boosters])
        depths = np.array([np.roll(booster.learner.depths, -booster.size) for booster in boosters])
        self._depths = depths.repeat(self._width, axis=0).T  # turn x line
        self._step = Step(
            loss=targets[0].loss,
            n_rows=rounds.n_rows,
            width=self._width,
            boosters=backend.upload(records),
            observed=backend.upload(np.array([target.observed for target in targets])),
            weights=backend.upload(np.array(weights) if weights else np.ones(1)),
            curvatures=backend.upload(np.array([booster.curvatures for booster in boosters])),
            tallies=backend.upload(self._tallies.copy()),
            places=backend.upload(np.array([booster.places() for booster in boosters])),
            marks=rounds.marks,
            leaves=rounds.leaves,
            scores=backend.upload(scores),
            slopes=rounds.responses,
        )
        rounds.for_rows(take_step, self._step, len(boosters))

    def _play_round(self, rounds: Rounds) -> None:
        self._grown = grown = rounds.grow(
            self._keys + self.n_rounds, self._depths[self.n_rounds % len(self._depths)]
        )
        if self._shelves:
            self._recent = self._recent or ForestBuilder(grown, _RECENT_ROUNDS)
            self._recent.add(grown, grown.roots[self._kept_lines.ravel()])
        rounds.route(grown)
        self._step.bind(nodes=rounds.nodes, n_rounds=self.n_rounds + 1)
        rounds.for_rows(take_step, self._step, len(self.boosters))
        self.n_rounds += 1
        if self.n_rounds % _RECENT_ROUNDS == 0:
            self._shelve()

    def _hand_out(self) -> None:
        for booster in self.boosters:
            booster.size += self.n_rounds
        self._shelve()

    def _shelve(self) -> None:
        """Sort the recent trees by booster. A booster may get a round more than its size, after Ctrl-C."""
        if self._recent is not None and len((trees := self._recent.trees()).roots):
            roots = trees.roots.reshape(-1, *self._kept_lines.shape)
            parts = [slim.slimmed(trees, None, roots[:, at].ravel()) for at in range(len(self._shelves))]
            self._recent = None
            for shelf, part in zip(self._shelves, parts, strict=True):
                shelf.append(part)
