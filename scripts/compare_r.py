"""Compare gputree with a live R rpart on seeded random tables and options.

    python scripts/compare_r.py [--cases 200] [--seed 0] [--rscript Rscript]

Each case is fitted twice: unpruned, to compare the splits node by node, and with its own cp and folds, to
compare the cp table, importance and predictions. A difference from R passes only if the naive reference in
tests/ both agrees with gputree and met a tie, or one of the cases in docs/differences.md, that could cause
it. Nothing is compared below a node that R divides differently. Exits 1 if any case fails.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import gputree

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import naive
from compare import SPLITS, assert_close, assert_close_tree
from tables import METHODS, random_folds, random_options, random_table, random_weights

NEW_ROWS = 40
# The reference's notes that can account for a difference.
SPLIT_TIES = {"split tie", "level tie"}
PRUNING = {"complexity tie", "row stays"}
LISTED = {"row stays", "level at a cut"}


@dataclass
class Case:
    formula: str
    table: pd.DataFrame
    new: pd.DataFrame
    weights: np.ndarray
    folds: np.ndarray
    options: dict[str, Any]

    def write(self, folder: Path) -> None:
        folder.mkdir()
        rows = pd.concat([self.table.assign(weight=self.weights, fold=self.folds), self.new])
        booleans = rows.select_dtypes(["bool", "boolean"]).columns
        rows = rows.astype(dict.fromkeys(booleans, "Int64"))
        rows.to_csv(folder / "rows.csv", index=False, float_format=float.hex)
        options = pd.Series(
            {name: np.ravel(value) for name, value in self.options.items()} | {"formula": self.formula}
        )
        options.explode().to_csv(folder / "options.csv", index_label="name", header=["value"])


def make_case(seed: int) -> Case:
    """A random case that avoids the listed differences which the input alone decides."""
    rng = np.random.default_rng(seed)
    method, n_rows, n_classes = METHODS[seed % 4], int(rng.integers(40, 300)), int(rng.integers(2, 5))
    kind = rng.choice(["unit", "integer", "fractional", "zeros"])
    # R routes a row of weight 0 differently if its level is otherwise absent.
    n_factors = 0 if kind == "zeros" else int(rng.integers(0, 4))
    shape = {"n_classes": n_classes, "n_factors": n_factors, "gaps": rng.choice([0, 0.1, 0.25])}
    formula, table = random_table(seed, n_rows + NEW_ROWS, method, **shape)
    for name in table.select_dtypes("category"):  # R sees only the levels that occur
        table[name] = table[name].cat.remove_unused_categories()

    # With values that are exact in binary, R finds no gain in a constant node and no negative class weight.
    weights = (
        np.ones(n_rows) if kind == "unit" else np.round(random_weights(seed, n_rows, kind) * 1024) / 1024
    )
    if method == "anova":
        table["y"] = np.round(table["y"] * 1024) / 1024
    options = random_options(seed, method, n_classes=n_classes, n_predictors=4 + n_factors)
    options["factor_surrogates"] = "rpart"
    for name, broken in {"maxcompete": 1, "maxsurrogate": 2}.items():
        if options.get(name) == broken:
            options[name] = 3
    if shape["gaps"] and rng.random() < 0.7:  # rows that stay leave R's cp table incomparable
        options |= {"usesurrogate": 2, "maxsurrogate": options.get("maxsurrogate") or 5}
    if kind == "zeros" and method in ("poisson", "exp"):
        options["shrink"] = options.get("shrink") or 1.0
    if "loss" in options and rng.random() < 0.5:  # R's xerror is right only for a symmetric loss
        options["loss"] = np.maximum(options["loss"], np.transpose(options["loss"])).tolist()
    return Case(formula, table[:n_rows], table[n_rows:], weights, random_folds(seed, n_rows), options)


def read_fit(folder: Path, name: str, case: Case) -> SimpleNamespace:
    """One of R's fits, in the shape of a Tree."""
    parts = ("frame", "splits", "where", "cptable", "importance", "predictions")
    r = SimpleNamespace(**{part: pd.read_csv(folder / f"{name}.{part}.csv") for part in parts})
    r.frame, r.where, r.importance = r.frame.set_index("node"), r.where["node"], r.importance.set_index("var")
    if case.options["method"] == "class":
        r.frame["yval"] = case.table["y"].cat.categories[r.frame["yval"] - 1]
    r.splits["left"] = [left if left in ("<", ">=") else tuple(left.split()) for left in r.splits["left"]]
    r.cptable = r.cptable.rename(columns={"rel error": "rel_error"})
    return r


def close(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-7, atol=1e-9, equal_nan=True)


def splits_by_node(fit: Any) -> dict[int, list[tuple[Any, ...]]]:
    nodes: dict[int, list[tuple[Any, ...]]] = {node: [] for node in fit.frame.index}
    for split in fit.splits[SPLITS].itertuples(index=False):
        nodes[split.node].append(split)
    return nodes


def same_splits(ours: list[Any], theirs: list[Any]) -> bool:
    labels = [[(s.role, s.var, s.left, s.count) for s in splits] for splits in (ours, theirs)]
    figures = [[(s.threshold, s.improve, s.adj) for s in splits] for splits in (ours, theirs)]
    return labels[0] == labels[1] and close(*figures)


def rows_under(fit: Any, node: int) -> list[bool]:
    return [end >> max(0, end.bit_length() - node.bit_length()) == node for end in fit.where.tolist()]


class Comparison:
    """One fit by gputree and by R. `excuses` gathers the notes that account for their differences."""

    def __init__(self, case: Case, r: SimpleNamespace, **options: Any) -> None:
        self.case, self.r = case, r
        self.options = case.options | {"weights": case.weights, "xval": case.folds} | options
        self.fit = gputree.rpart(case.formula, case.table, **self.options)
        self.excuses: set[str] = set()

    @cached_property
    def reference(self) -> Any:
        folds = self.options["xval"] if np.ndim(self.options["xval"]) else None
        reference = naive.rpart(self.case.formula, self.case.table, **self.options | {"xval": folds})
        assert_close_tree(self.fit, reference)
        return reference

    def excuse(self, difference: str, causes: set[str], notes: set[str]) -> None:
        assert causes & notes, difference
        self.excuses |= causes & notes

    def notes_at(self, node: int) -> set[str]:
        return next(other.notes for other in self.reference.root.preorder() if other.number == node)

    def compare_nodes(self) -> list[int]:
        """Compare the nodes that hold the same rows. Return those where the primary split differs."""
        fit, r, tied, waiting = self.fit, self.r, [], [1]
        splits = splits_by_node(fit), splits_by_node(r)
        frames = [tree.frame.to_dict("index") for tree in (fit, r)]
        # R drops gains under 1e-10 of the largest so far. Costs are within a factor of 4 of each other.
        floor = 4e-10 * fit.splits["improve"][fit.splits["role"] == "primary"].max()
        while waiting:
            node = waiting.pop()
            ours, theirs = (frame[node] for frame in frames)
            difference = f"node {node}: gputree {ours} {splits[0][node]}, R {theirs} {splits[1][node]}"
            assert close(*([row[key] for key in ("n", "wt", "dev")] for row in (ours, theirs))), difference
            if fit.method != "class":
                assert close(ours["yval"], theirs["yval"]), difference
            elif ours["yval"] != theirs["yval"]:
                self.excuse(difference, {"class tie"}, self.notes_at(node))

            best = [[s for s in side[node] if s.role != "surrogate"] for side in splits]
            if len(best[0]) > len(best[1]) and best[0][len(best[1])].improve <= floor:
                self.excuses.add("tiny gain")
                del best[0][len(best[1]) :]
                if not best[0]:
                    continue
            same_primary = same_splits(best[0][:1], best[1][:1])
            if not same_splits(*best):
                # Only another order of tied levels can change the gains themselves.
                same_gains = close(*([s.improve for s in side] for side in best))
                ties = SPLIT_TIES | ({"competitor tie"} if same_primary else set())
                self.excuse(difference, ties if same_gains else {"level tie"}, self.notes_at(node))
            if same_primary:
                surrogates = ([s for s in side[node] if s.role == "surrogate"] for side in splits)
                assert same_splits(*surrogates), difference
            else:
                tied.append(node)
            for child in (2 * node, 2 * node + 1) if all(best) else ():
                if rows_under(fit, child) == rows_under(r, child):
                    waiting.append(child)
                else:
                    assert not same_primary, f"node {child} holds other rows"
        return tied

    def compare_pruned(self, tied_splits: bool) -> None:
        """Compare the whole fit, given whether R chose another split at a node that pruning looks at."""
        for check in (self.check_tree, self.check_cptable):
            try:
                check()
            except AssertionError as error:
                self.excuse(
                    str(error), PRUNING | (SPLIT_TIES if tied_splits else set()), self.reference.notes
                )
                return
        self.compare_xerror()

    def check_tree(self) -> None:
        fit, r = self.fit, self.r
        primaries = (tree.splits[tree.splits["role"] == "primary"][SPLITS] for tree in (fit, r))
        assert same_splits(*(list(table.itertuples()) for table in primaries)), "the pruned trees differ"
        assert list(fit.where) == list(r.where), "rows end in other nodes"
        assert_close(
            fit.variable_importance.sort_index().to_frame("value"), r.importance.sort_index(), "importance"
        )
        predicted = fit.predict(self.case.new, type="prob" if fit.method == "class" else None)
        routed = r.predictions.notna().all(axis=1).to_numpy()
        assert close(pd.DataFrame(predicted)[routed], r.predictions[routed].astype(float)), (
            "predictions differ"
        )

    def check_cptable(self) -> None:
        columns = ["CP", "nsplit", "rel_error"]
        assert close(self.fit.frame["complexity"], self.r.frame["complexity"]), "complexities differ"
        table = self.r.cptable
        # Rounding can make R list one cp twice. The first listing is the tree pruned at that cp.
        self.r.cptable = table[~np.isclose(table["CP"], table["CP"].shift(), rtol=1e-11, atol=1e-13)]
        assert close(self.fit.cptable[columns], self.r.cptable[columns]), "the cp tables differ"

    def compare_xerror(self) -> None:
        ours, theirs = (tree.cptable[["xerror", "xstd"]] for tree in (self.fit, self.r))
        if close(ours, theirs):
            return
        loss = np.array(self.options.get("loss", 0))
        notes = self.reference.fold_notes
        causes = {"root only": len(self.fit.frame) == 1, "asymmetric loss": (loss != loss.T).any()}
        listed = {cause for cause, applies in causes.items() if applies}
        difference = f"xerror: gputree {ours.to_numpy().tolist()}, R {theirs.to_numpy().tolist()}"
        self.excuse(difference, listed or SPLIT_TIES | PRUNING | LISTED | {"class tie"}, notes | listed)


def compare(case: Case, folder: Path) -> set[str]:
    """Raise AssertionError on an unexplained difference, and return the causes of the explained ones."""
    error = folder / "error.txt"
    assert not error.exists(), f"R stopped: {error.read_text()}"
    full = Comparison(case, read_fit(folder, "full", case), cp=-1, xval=0)
    tied = full.compare_nodes()
    risk = full.fit.frame["dev"]
    pruned = Comparison(case, read_fit(folder, "fit", case))
    pruned.compare_pruned(any(risk[tied] > case.options.get("cp", 0.01) * risk[1]))
    return full.excuses | pruned.excuses


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed; the others count on")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has rpart and survival")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    cases = {seed: make_case(seed) for seed in range(args.seed, args.seed + args.cases)}
    outcomes: Counter[str] = Counter()
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed, case in cases.items():
            case.write(Path(scratch, str(seed)))
        subprocess.run([args.rscript, Path(__file__).with_suffix(".R"), scratch], check=True)
        for seed, case in cases.items():
            try:
                causes = compare(case, Path(scratch, str(seed)))
            except Exception as error:  # one broken case must not hide the others
                print(f"seed {seed}, {case.options}: {type(error).__name__}: {error}")
                outcomes["fail"] += 1
            else:
                tally.update(causes)
                ties = [cause.endswith("tie") for cause in causes]
                outcomes["agree" if not causes else "tied" if all(ties) else "listed"] += 1
    for cause, count in tally.most_common():
        print(f"{count:6}  {cause}")
    print(
        f"{len(cases)} cases: {outcomes['agree']} agree, {outcomes['tied']} differ at a tie, "
        f"{outcomes['listed']} meet a listed difference, {outcomes['fail']} fail"
    )
    return 1 if outcomes["fail"] else 0


if __name__ == "__main__":
    sys.exit(main())
