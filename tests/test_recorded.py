"""gputree reproduces results recorded from R's rpart.

A case leaves out any figure that rests on rounding in a tie or on one of the differences from R.
"""

import json

import numpy as np
import pytest

import gputree
from tables import DATA, load

CASES = [json.loads(line) for line in (DATA / "recorded.jsonl").read_text().splitlines()]


def fit_case(case, table):
    row = np.arange(len(table))
    folds = (row * 7 + row // 3) % case["folds"] + 1
    weights = 0.5 + row * 389 % 1021 / 512 if case["weighted"] else None
    return gputree.rpart(case["formula"], table, xval=folds, weights=weights, **case["options"])


def with_gaps(table):
    row, column = np.indices(table.shape)
    return table.mask((row * 3 + column * 7 + row // 5) % 4 == 0)


def splits(fit, role):
    for split in fit.splits[fit.splits["role"] == role].to_dict("records"):
        left = split["left"]
        rule = [split["threshold"], left] if isinstance(left, str) else [None, list(left)]
        yield [split["node"], split["var"], *rule, split["improve"], split["adj"], split["count"]]


def xerror_as_in_r(fit):
    """R's xstd depends on the unit of the weights. Ours is R's for weights of mean 1."""
    root = fit.frame.iloc[0]
    return (fit.cptable[["xerror", "xstd"]].to_numpy() * [1, (root["n"] / root["wt"]) ** 0.5]).tolist()


PARTS = {
    "tree": lambda fit, _: map(list, fit.frame[["var", "n", "wt", "dev"]].itertuples()),
    "yval": lambda fit, _: fit.frame["yval"].astype(str if fit.method == "class" else float),
    "primaries": lambda fit, _: splits(fit, "primary"),
    "competitors": lambda fit, _: splits(fit, "competitor"),
    "surrogates": lambda fit, _: splits(fit, "surrogate"),
    "complexity": lambda fit, _: fit.frame["complexity"],
    "cptable": lambda fit, _: fit.cptable[["CP", "nsplit", "rel_error"]].to_numpy().tolist(),
    "xerror": lambda fit, _: xerror_as_in_r(fit),
    "importance": lambda fit, _: sorted(map(list, fit.variable_importance.items())),
    "gaps": lambda fit, table: fit.predict(with_gaps(table), type="node"),
    "text": lambda fit, _: map(str.rstrip, str(fit).splitlines()),
}


def roughly(value):
    if isinstance(value, list):
        return [roughly(entry) for entry in value]
    return pytest.approx(value, rel=1e-7, abs=1e-9) if isinstance(value, int | float) else value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_case(case):
    table = load(case["data"])
    fit = fit_case(case, table)
    for part, expected in case["expected"].items():
        assert list(PARTS[part](fit, table)) == roughly(expected), part
