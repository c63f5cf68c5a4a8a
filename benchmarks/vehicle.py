"""Repeat Table 5 of Alfaro, Gámez and García (2013): test errors on 50 random splits of Vehicle.

    python benchmarks/vehicle.py [--device cpu|cuda]

The exit code is 1 if a mean is more than 0.02 from the paper's.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gputree

N_SPLITS, N_TRAIN, TOLERANCE = 50, 564, 0.02
ENSEMBLE = {"mfinal": 50, "maxdepth": 5, "minsplit": 0, "cp": -1}
MODELS: dict[str, tuple[float, Any, dict[str, Any]]] = {
    "CART": (0.3239, gputree.rpart, {"maxdepth": 5, "xval": 0}),
    "Bagging": (0.2740, gputree.bagging, ENSEMBLE),
    "AdaBoost.M1": (0.2394, gputree.boosting, ENSEMBLE | {"coeflearn": "freund"}),
    "SAMME": (0.2426, gputree.boosting, ENSEMBLE | {"coeflearn": "zhu"}),
}


def main() -> int:
    parser = argparse.ArgumentParser(description="Repeat the adabag paper's Table 5.")
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    table = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "Vehicle.csv")
    rows = {}
    for name, (published, fit, options) in MODELS.items():
        errors, started = [], time.perf_counter()
        for seed in range(N_SPLITS):
            order = np.random.default_rng(seed).permutation(len(table))
            train, test = table.iloc[order[:N_TRAIN]], table.iloc[order[N_TRAIN:]]
            model = fit("Class ~ .", train, seed=seed, device=device, **options)
            errors.append(np.mean(model.predict(test) != test["Class"]))
        summary = pd.Series(errors).agg(["mean", "std", "min", "max"])
        rows[name] = {"paper": published, **summary, "seconds": time.perf_counter() - started}
    results = pd.DataFrame(rows).T
    print(results.round(4))
    return int(((results["mean"] - results["paper"]).abs() > TOLERANCE).any())


if __name__ == "__main__":
    sys.exit(main())
