"""Time `contributions` against XGBoost's `pred_contribs`, on boosted models of like size.

python benchmarks/contributions.py [--threads N]
"""

import argparse
import timeit
from functools import partial

import numpy as np
import pandas as pd
import xgboost

import gputree
from gputree_kernels.threads import usable_cores

N_TRAINING_ROWS, N_VARIABLES = 20_000, 20
JOBS = [(3, 300, 10_000), (6, 300, 2000), (12, 30, 1000)]  # depth, trees, and rows to explain


def main() -> None:
    parser = argparse.ArgumentParser(description="Time contributions against XGBoost's.")
    parser.add_argument("--threads", type=int, default=usable_cores())
    threads = parser.parse_args().threads
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N_TRAINING_ROWS, N_VARIABLES))
    y = np.sin(2 * x[:, :10]).sum(axis=1) + x[:, 10] * x[:, 11] + rng.normal(size=len(x))
    lines = []
    for depth, n_trees, n_rows in JOBS:
        common = {"learning_rate": 0.1, "subsample": 1.0}
        ours = gputree.gradient_boosting(
            x, y, mfinal=n_trees, maxdepth=depth, minbucket=5, l2=1, mtry=1.0, device="cpu", **common
        )
        options = {"max_depth": depth, "min_child_weight": 5, "tree_method": "exact", "nthread": threads}
        theirs = xgboost.train(options | common, xgboost.DMatrix(x, y), n_trees)
        calls = (
            partial(ours.contributions, x[:n_rows], threads=threads),
            partial(theirs.predict, xgboost.DMatrix(x[:n_rows]), pred_contribs=True),
        )
        seconds, their_seconds = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        lines.append(
            {
                "depth": depth,
                "trees": n_trees,
                "rows": n_rows,
                "nodes": sum(len(tree.frame) for tree in ours.trees),
                "XGBoost nodes": sum(text.count("\n") for text in theirs.get_dump()),
                "seconds": seconds,
                "XGBoost seconds": their_seconds,
                "ratio": their_seconds / seconds,
            }
        )
    print(f"XGBoost {xgboost.__version__}, {threads} thread(s), best of three")
    print(pd.DataFrame(lines).to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
