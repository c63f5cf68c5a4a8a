"""The time to predict one row through 300 trees of depth 6, beside LightGBM: python benchmarks/one_row.py"""

import itertools
import timeit

import lightgbm
import numpy as np
import pandas as pd

import gputree

N_TREES, DEPTH, N_CALLS = 300, 6, 2000


def microseconds(predict, rows, **options):
    """The best of several rounds, each over many different rows."""
    supply = itertools.cycle(rows)
    return 1e6 * min(timeit.repeat(lambda: predict(next(supply), **options), number=N_CALLS)) / N_CALLS


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 20))
    y = x[:, :6].sum(axis=1) + x[:, 7] * x[:, 8] + rng.normal(size=len(x))
    table = pd.DataFrame(x).add_prefix("x")
    arrays, dicts = list(x[:, None]), table.to_dict("records")
    for objective, response in ("regression", y), ("binary", y > 0):
        model = gputree.gradient_boosting(table, response, mfinal=N_TREES, maxdepth=DEPTH)
        settings = {"objective": objective, "max_depth": DEPTH, "verbose": -1}
        peer = lightgbm.train(settings, lightgbm.Dataset(x, response), N_TREES)
        kind = "prob" if objective == "binary" else None
        times = {
            "LightGBM, array": microseconds(peer.predict, arrays, num_threads=1),
            "gputree, array": microseconds(model.predict, arrays, type=kind),
            "gputree, dict": microseconds(model.predict, dicts, type=kind),
        }
        for name, time in times.items():
            print(f"{objective:12}{name:18}{time:6.1f} µs{time / times['LightGBM, array']:6.2f}x")


if __name__ == "__main__":
    main()
