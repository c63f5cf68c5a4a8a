"""A slow, obvious, recursive reference for one tree. It shares no code with gputree.

`rpart` takes gputree's keywords, with plain column names in the formula, fold labels for `xval`, and
priors, losses and costs in order. With three classes it tries every subset of a factor's levels, so keep
those few. The result has the tables of a `Tree`. Nodes also keep `notes` of the ties they met and of
the places where R takes another course, for scripts/compare_r.py.
"""

import re
from functools import cmp_to_key
from types import SimpleNamespace

import numpy as np
import pandas as pd

from naive_methods import TIE, Anova, Classes, Rates, exceeds, rescaled_time, tied_best
from naive_nodes import LEFT, NOWHERE, RIGHT, ROUNDING, Node, Split, Variable, heavier, settle

DEFAULTS = {
    "method": None, "weights": None, "xval": None, "cost": None, "minsplit": None, "minbucket": None,
    "cp": 0.01, "maxdepth": 30, "maxcompete": 4, "maxsurrogate": 5, "usesurrogate": 2, "surrogatestyle": 0,
    "factor_surrogates": "paper", "split": "gini", "prior": None, "loss": None, "shrink": None,
    "xval_loss": "deviance",
}  # fmt: skip


def cuts(x):
    values = np.unique(x[~np.isnan(x)])
    return (values[:-1] + values[1:]) / 2


def ranked(splits, notes):
    """By descending `improve`; the earlier variable wins a tie."""
    splits, order = [split for split in splits if split], []
    while splits:
        best = tied_best([split.improve for split in splits])
        if len(best) > 1:
            notes.add("competitor tie" if order else "split tie")
        order.append(splits.pop(best[0]))
    return order


class Reference:
    def __init__(self, formula, table, options):
        self.options = o = SimpleNamespace(**DEFAULTS | options)
        if o.minsplit is None:
            o.minsplit = 20 if o.minbucket is None else 3 * o.minbucket
        o.minbucket = max(1, round(o.minsplit / 3) if o.minbucket is None else o.minbucket)
        if o.maxsurrogate == 0:
            o.usesurrogate = 0

        function, response, terms = re.fullmatch(r"(?:(\w+)\()?(.*?)\)? ~ (.*)", formula).groups()
        response = response.split(", ")
        names = [name for name in table if name not in response] if terms == "." else terms.split(" + ")
        kept = (table[response].notna().all(axis=1) & table[names].notna().any(axis=1)).to_numpy()
        table = table[kept]
        self.w = np.ones(len(table)) if o.weights is None else np.asarray(o.weights, float)[kept]
        self.variables = [self.variable(table[name]) for name in names]
        self.cost = dict(zip(names, o.cost or [1] * len(names), strict=True))
        self.x = self.read(table)
        self.choose_method(function, table[response])

        rows = np.arange(len(table))
        self.fold_notes = set()
        self.root_risk = self.risk(rows, self.model.value(rows, rows, set()))
        self.alpha = o.cp * self.root_risk
        self.root, self.notes = self.tree(rows, self.alpha)
        self.frame, self.splits, self.variable_importance = self.tables()
        self.cptable = self.cp_table(None if o.xval is None else np.asarray(o.xval)[kept])
        self.where = self.predict(table, "node")

    @staticmethod
    def variable(column):
        if pd.api.types.is_numeric_dtype(column):
            return Variable(column.name, None, True)
        factor = column.astype("category").cat
        return Variable(column.name, list(factor.categories), factor.ordered)

    def read(self, table):
        return {variable.name: variable.read(table) for variable in self.variables}

    def choose_method(self, function, response):
        o, y = self.options, response.iloc[:, -1]
        by_type = "anova" if y.dtype.kind in "if" else "class"
        self.method = o.method or {"Surv": "exp", "cbind": "poisson"}.get(function, by_type)
        if self.method == "anova":
            self.model = Anova(y.to_numpy(float), self.w)
        elif self.method == "class":
            factor = y.astype("category").cat
            self.classes = list(factor.categories)
            codes = factor.codes.to_numpy(int)
            self.model = Classes(codes, self.w, len(self.classes), o.split, o.prior, o.loss)
        else:
            *times, events = response.to_numpy(float).T
            time = times[-1] if times else np.ones(len(events))
            if self.method == "exp":
                events = events - (events.max() == 2)
                time = rescaled_time(times[0] if len(times) == 2 else 0, time, events)
            self.model = Rates(time, events, self.w, o.shrink, o.xval_loss)

    def risk(self, rows, value):
        rows = rows[self.w[rows] > 0]
        return max(0.0, self.w[rows] @ self.model.loss(rows, value))

    def level_sets(self, x, terms, notes):
        """The candidate sets of an unordered factor's levels, in the order they are tried."""
        present = list(np.unique(x))
        if not self.model.sorts_levels:
            codes = (s ^ (s // 2) for s in range(1, 2 ** (len(present) - 1)))
            return [[level for bit, level in enumerate(present) if code >> bit & 1] for code in codes]
        keys = {level: self.model.key(terms[x == level].sum(axis=0)) for level in present}
        tolerance = TIE * max(map(abs, keys.values()))

        def compare(a, b):
            if abs(keys[a] - keys[b]) > tolerance:
                return keys[a] - keys[b]
            notes.add("level tie")
            return 0

        present.sort(key=cmp_to_key(compare))
        return [present[:size] for size in range(1, len(present))]

    def best_split(self, variable, node):
        """A variable's best split of a node, or None, and notes of the ties within it."""
        x, notes = self.x[variable.name], set()
        rows = node.rows[~np.isnan(x[node.rows]) & (self.w[node.rows] > 0)]
        x = x[rows]
        if len(set(x)) < 2:
            return None, notes
        terms = self.model.terms(rows)
        if variable.ordered:
            candidates = cuts(x)
            inside = x < candidates[:, None]
        else:
            candidates = self.level_sets(x, terms, notes)
            inside = np.array([np.isin(x, levels) for levels in candidates])
        a, b = inside @ terms, ~inside @ terms
        admissible = np.minimum(inside.sum(axis=1), (~inside).sum(axis=1)) >= self.options.minbucket
        gains = np.where(admissible, self.model.gain(a, b), 0)
        best, *others = tied_best(gains)
        if gains[best] <= self.model.floor(terms.sum(axis=0), node.risk):
            return None, notes

        score_a, score_b = self.model.score(a[best]), self.model.score(b[best])
        side = LEFT if exceeds(score_b, score_a) else RIGHT
        if others or (side == RIGHT and not exceeds(score_a, score_b)):
            notes.add("candidate tie")
        improve = gains[best] / (node.risk if self.method == "anova" else 1) / self.cost[variable.name]
        if variable.ordered:
            return Split(variable, improve, candidates[best], side, count=len(rows)), notes
        sides = {level: side if level in candidates[best] else -side for level in np.unique(x)}
        return Split(variable, improve, sides=sides, count=len(rows)), notes

    def best_surrogate(self, variable, rows, primary):
        """A variable's best imitation of the directions `primary`, or None."""
        x, w = self.x[variable.name][rows], self.w[rows]
        decided = [w[primary == side].sum() for side in (LEFT, RIGHT)]
        candidates = cuts(x)
        used = (primary != NOWHERE) & ~np.isnan(x) & (w > 0)
        x, w, primary = x[used], w[used], primary[used]
        left, right = w * (primary == LEFT), w * (primary == RIGHT)
        if variable.ordered:
            low = x < candidates[:, None]
            admissible = np.minimum(low.sum(axis=1), (~low).sum(axis=1)) >= 2
            if not admissible.any():
                return None
            agreement = np.column_stack([low @ left + ~low @ right, low @ right + ~low @ left])
            position, flipped = divmod(tied_best((agreement * admissible[:, None]).ravel())[0], 2)
            split = Split(variable, 0, candidates[position], RIGHT if flipped else LEFT)
        else:
            usual = heavier(left.sum(), right.sum()) or RIGHT
            sides = {level: heavier(left @ (x == level), right @ (x == level)) or usual for level in set(x)}
            split = Split(variable, 0, sides=sides)
            counted = split.direct(x) == (LEFT if self.options.factor_surrogates == "paper" else primary)
            if min(counted.sum(), (~counted).sum()) < 2:
                return None
        totals = [left.sum(), right.sum()] if self.options.surrogatestyle else decided
        blind = max(totals) / sum(totals)
        split.improve = w @ (split.direct(x) == primary) / sum(totals)
        if not exceeds(split.improve, blind):
            return None
        split.adj = (split.improve - blind) / (1 - blind)
        return split if split.adj > 1e-10 else None

    def route(self, node, x, rows, notes):
        """Each row's side, and how many rows each rule that was tried has sent."""
        sides, counts = np.full(len(rows), NOWHERE), []
        for split in [node.splits[0], *(node.surrogates if self.options.usesurrogate else [])]:
            waiting = sides == NOWHERE
            values = x[split.variable.name][rows[waiting]]
            sides[waiting] = split.direct(values)
            counts.append(np.count_nonzero(sides[waiting]))
            if split.variable.levels and split.cut in values:
                notes.add("level at a cut")
        if self.options.usesurrogate == 2:
            sides[sides == NOWHERE] = node.majority
        if NOWHERE in sides:
            notes.add("row stays")
        return sides, counts

    def divide(self, node):
        """Find a node's splits and surrogates. Return its rows' sides, or None without a split."""
        found = [self.best_split(variable, node) for variable in self.variables]
        node.splits = ranked([split for split, _ in found], node.notes)[: 1 + self.options.maxcompete]
        for split, notes in found:
            wins = node.splits and split is node.splits[0]
            renamed = {"candidate tie": "split tie" if wins else "competitor tie"}
            node.notes |= {renamed.get(note, note) for note in notes}
        if not node.splits:
            return None
        chosen, rows = node.splits[0].variable, node.rows
        primary = node.splits[0].direct(self.x[chosen.name][rows])
        node.majority = heavier(self.w[rows] @ (primary == LEFT), self.w[rows] @ (primary == RIGHT))
        others = [self.best_surrogate(other, rows, primary) for other in self.variables if other != chosen]
        node.surrogates = ranked(others, set())[: self.options.maxsurrogate]
        sides, counts = self.route(node, self.x, rows, node.notes)
        for surrogate, count in zip(node.surrogates, counts[1:], strict=False):
            surrogate.count = count
        return sides

    def tree(self, training, alpha):
        """Grow a tree by rpart's recursion. Return its root and the notes of every node visited."""
        visited = []

        def grow(number, rows, ceiling):
            notes = set()
            value = self.model.value(rows, training, notes)
            risk = self.risk(rows, value)
            node = Node(number, rows, value, risk, notes, alpha, (risk, 0))
            visited.append(node)
            bound, slack = min(risk, ceiling), ROUNDING * risk
            if len(rows) < self.options.minsplit or number.bit_length() > self.options.maxdepth:
                return node
            if bound <= alpha + slack or (sides := self.divide(node)) is None:
                return node

            left = grow(2 * number, rows[sides == LEFT], bound - alpha)
            best_so_far = max(risk - left.risk, (risk - left.claim[0]) / (left.claim[1] + 1))
            ceiling = risk if number == 1 else ceiling
            right = grow(2 * number + 1, rows[sides == RIGHT], min(ceiling, best_so_far) - alpha)
            node.children, node.staying_risk = (left, right), self.risk(rows[sides == NOWHERE], value)
            settle(node)
            if abs(node.complexity - alpha) <= slack:
                notes.add("complexity tie")
            if node.complexity <= alpha + slack:
                node.children, node.splits, node.surrogates, node.claim = (), [], [], (risk, 0)
            return node

        root = grow(1, training, np.inf)
        for node in root.preorder():
            for child in node.children:
                child.complexity = min(child.complexity, node.complexity)
        return root, set().union(*(node.notes for node in visited))

    def descend(self, node, x, rows, notes):
        """Yield each node with the rows that reach it, parents first."""
        yield node, rows
        if node.children:
            sides, _ = self.route(node, x, rows, notes)
            for child, side in zip(node.children, (LEFT, RIGHT), strict=True):
                yield from self.descend(child, x, rows[sides == side], notes)

    def cp_table(self, folds):
        levels = []
        for value in sorted((n.complexity for n in self.root.preorder() if n.children), reverse=True):
            if not levels or exceeds(levels[-1], value):
                levels.append(value)
        levels = np.array([*levels, self.alpha] if levels else [self.root.complexity])
        risks, sizes = np.array([self.root.pruned(level) for level in levels]).T
        table = {"CP": levels, "nsplit": sizes, "rel_error": risks}
        if folds is not None:
            rows = np.flatnonzero(self.w)
            with np.errstate(invalid="ignore"):
                thresholds = np.fmin.accumulate([10 * levels[0], *np.sqrt(levels[:-1] * levels[1:])])
                if not self.root.children:  # a root is scored by the folds' roots
                    thresholds[0] = np.finfo(float).max / 2
                held_out = self.held_out(folds, thresholds)[rows]
                losses = np.column_stack([self.model.held_out_loss(rows, values) for values in held_out.T])
                w = self.w[rows]
                table["xerror"] = w @ losses
                table["xstd"] = np.sqrt(w @ (losses - table["xerror"] / w.sum()) ** 2 * self.w.mean())
        return pd.DataFrame(table).div(self.root_risk).assign(nsplit=sizes.astype(int))

    def held_out(self, folds, thresholds):
        """Each row's prediction by its fold's tree, pruned at each threshold."""
        values = np.zeros((len(folds), len(thresholds)), int if self.method == "class" else float)
        for fold in np.unique(folds):
            share = self.w[folds != fold].sum() / self.w.sum()
            root, notes = self.tree(np.flatnonzero(folds != fold), self.alpha * share)
            reached = {0: np.full(len(thresholds), True)}
            for node, rows in self.descend(root, self.x, np.flatnonzero(folds == fold), notes):
                values[np.ix_(rows, reached[node.number // 2])] = node.value
                reached[node.number] = exceeds(node.complexity, thresholds * share)
                if node.children and np.isclose(node.complexity, thresholds * share, TIE, 0).any():
                    notes.add("complexity tie")
            self.fold_notes |= notes
        return values

    def label(self, node):
        return self.classes[node.value] if self.method == "class" else node.value

    def tables(self):
        nodes, frame, splits, importance = self.root.preorder(), [], [], {}
        for node in nodes:
            name = node.splits[0].variable.name if node.splits else "<leaf>"
            sizes = len(node.rows), self.w[node.rows].sum()
            counts = len(node.splits[1:]), len(node.surrogates)
            frame.append(
                (name, *sizes, node.risk, self.label(node), node.complexity / self.root_risk, *counts)
            )
            roles = {"primary": node.splits[:1], "competitor": node.splits[1:], "surrogate": node.surrogates}
            for role, members in roles.items():
                for split in members:
                    name, figures = split.variable.name, (split.improve, split.adj, split.count)
                    splits.append((node.number, role, name, *split.describe(), *figures))
                    if role != "competitor":
                        worth = node.splits[0].improve * (node.risk if self.method == "anova" else 1)
                        importance[name] = importance.get(name, 0) + worth * (split.adj or 1)
        frame_columns = ["var", "n", "wt", "dev", "yval", "complexity", "ncompete", "nsurrogate"]
        split_columns = ["node", "role", "var", "threshold", "left", "improve", "adj", "count"]
        return (
            pd.DataFrame(frame, [node.number for node in nodes], frame_columns),
            pd.DataFrame(splits, columns=split_columns),
            pd.Series(importance, dtype=float).sort_values(ascending=False),
        )

    def predict(self, data, type=None):
        ends = np.empty(len(data), object)
        for node, rows in self.descend(self.root, self.read(data), np.arange(len(data)), set()):
            ends[rows] = node
        if type == "prob":
            masses = np.array([self.model.masses(node.rows) for node in ends])
            return pd.DataFrame(masses / masses.sum(axis=1, keepdims=True), data.index, self.classes)
        return pd.Series([node.number if type == "node" else self.label(node) for node in ends], data.index)


def rpart(formula, table, **options):
    return Reference(formula, table, options)
