"""A model's predictions as steps of a program: the export of `predict`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputree.data.columns import Label, spelling
from gputree.data.schema import Schema
from gputree.ensemble.additive import TINY, Additive
from gputree.ensemble.state import EnsembleState
from gputree.export.program import Program, Value
from gputree.export.variables import export_offset, export_variable
from gputree.methods import Classes
from gputree.tree.state import State
from gputree_kernels.inputs import Trees
from gputree_kernels.rules.descent import PROBABILITIES, VALUE, VOTE


class Outputs(NamedTuple):
    prediction: Value
    probabilities: Sequence[Value] = ()  # by class


class OneTree:
    def __init__(self, state: State) -> None:
        self.schema = state.schema
        self.trees = state.trees
        self.criterion = state.criterion
        self.offsets = ()  # a tree predicts without them

    def write(self, program: Program) -> Outputs:
        terms = self.trees.nodes["value"][:, None]
        if not isinstance(self.criterion, Classes):
            return Outputs(_add_up(program, self.schema, self.trees, terms)[0])
        terms = np.hstack([terms, self.criterion.probabilities(self.trees.totals)])
        code, *probabilities = _add_up(program, self.schema, self.trees, terms)
        return Outputs(program.label(code, _labels(self.schema)), probabilities)


class ManyTrees:
    def __init__(self, state: EnsembleState, mfinal: int | None) -> None:
        self.schema = state.schema
        self.model = state.model.take(slice(state.size(mfinal)))
        self.offsets = state.schema.offsets if state.learner.adds_offset else ()

    def write(self, program: Program) -> Outputs:
        model, decider = self.model, self.model.decider
        terms = _terms(model) if decider is model else np.hstack([_terms(model), _terms(decider)])
        sums = _add_up(program, self.schema, model.trees, terms, model.per_round)
        if offsets := [export_offset(program, self.schema, term) for term in self.offsets]:
            sums = [program.total([*offsets, *sums])]
        linked = _link(program, model, sums[: model.width])
        if not isinstance(model.criterion, Classes):
            return Outputs(linked[0])
        if decider.term == VOTE:
            merits = sums[-decider.width :]
        elif model.criterion.losses is None:
            merits = linked
        else:
            merits = [program.total(linked, gains) for gains in (-model.criterion.losses.T).tolist()]
        labels, order = _labels(self.schema), model.preference.tolist()
        winner = program.first_largest([merits[code] for code in order])
        return Outputs(program.label(winner, [labels[code] for code in order]), linked)


Exportable = OneTree | ManyTrees


def splits_in_use(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """The splits that a row may try, node by node and in that order; and the node of each."""
    inner = np.flatnonzero(trees.nodes["left"] >= 0)
    counts = 1 + trees.nodes["n_fallback"][inner].astype(np.int64)
    owners = np.repeat(inner, counts)
    ranks = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    return trees.nodes["first_split"][owners] + ranks + (ranks > 0) * trees.nodes["n_compete"][owners], owners


def _add_up(
    program: Program, schema: Schema, trees: Trees, terms: np.ndarray, per_round: int = 1
) -> list[Value]:
    splits, variables = trees.splits.copy(), {}
    used = splits_in_use(trees)[0]
    used = used[np.argsort(splits["variable"][used], kind="stable")]
    needed, starts = np.unique(splits["variable"][used], return_index=True)
    for at, own in zip(needed.tolist(), np.split(used, starts)[1:], strict=True):
        variables[at], splits["cut"][own] = export_variable(program, schema, at, splits["cut"][own])
    return program.add_up(trees._replace(splits=splits), variables, terms, per_round)


def _terms(model: Additive) -> np.ndarray:
    """What each node adds to a row's sums, node x column. The first round brings the base."""
    trees = model.trees
    if model.term == VALUE:
        terms = trees.nodes["value"][:, None]
    elif model.term == PROBABILITIES:
        terms = model.node_probabilities
    else:
        terms = trees.nodes["value"][:, None] == np.arange(model.width)
    bounds = np.append(trees.roots, len(trees.nodes))
    terms = terms * np.repeat(model.scale, np.diff(bounds))[:, None]
    for tree, base in enumerate(np.broadcast_to(model.base, model.width).reshape(model.per_round, -1)):
        terms[bounds[tree] : bounds[tree + 1]] += base
    return terms


def _link(program: Program, model: Additive, sums: list[Value]) -> list[Value]:
    """As `additive.LINKS`."""
    match model.link:
        case "identity":
            return sums
        case "mean":
            return [program.apply("/", each, program.number(model.size)) for each in sums]
        case "exp":
            return [program.apply("exp", each) for each in sums]
        case "share":
            return _shares(program, sums)
        case "logistic":
            return _softmax(program, [program.number(0), *sums])
        case "softmax":
            return _softmax(program, sums)
    raise program.refusal(f"the link {model.link!r}", "it has no translation")


def _shares(program: Program, masses: list[Value]) -> list[Value]:
    total = program.largest([program.total(masses), program.number(TINY)])
    return [program.apply("/", mass, total) for mass in masses]


def _softmax(program: Program, sums: list[Value]) -> list[Value]:
    peak = program.largest(sums)
    return _shares(program, [program.apply("exp", program.apply("-", each, peak)) for each in sums])


def _labels(schema: Schema) -> Sequence[Label]:
    """The classes as values of one type that a target has: as text, if need be."""
    labels = schema.class_labels
    too_large = any(type(label) is int and abs(label) >= 2**63 for label in labels)
    return list(map(spelling, labels)) if too_large or len(set(map(type, labels))) > 1 else labels
