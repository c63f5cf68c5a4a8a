"""Count what the CUDA back end does for each kind of model. These are not timings.

It runs under the ptxrun emulator, which executes the kernels' real PTX and counts as it goes:

    ptxrun python benchmarks/gpu_counts.py

A visit is one row of a node that is split, for one variable that is searched there.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import ptxrun

import datasets
import gputree

N_COLUMNS, N_ROUNDS = 16, 10


class Job(NamedTuple):
    title: str
    fit: Callable[[], list[Any]]  # gives the trees
    n_searched: int = N_COLUMNS


def jobs() -> Iterator[Job]:
    large, medium, small = (datasets.continuous(n_rows, N_COLUMNS, 0) for n_rows in (200_000, 20_000, 1000))
    plain = {"maxsurrogate": 0, "device": "cuda"}
    tree = {"cp": 0, "xval": 0, "maxcompete": 0, **plain}
    rounds = {"mfinal": N_ROUNDS, "maxdepth": 4, **plain}
    yield Job("A tree of depth 3, 200,000 rows", lambda: [gputree.rpart("y ~ .", large, maxdepth=3, **tree)])
    folds = [{"subset": np.arange(len(small)) % 10 != fold} for fold in range(10)]
    yield Job(
        "10 full trees, 1,000 rows", lambda: gputree.rpart_batch("y ~ .", small, folds, minsplit=10, **tree)
    )
    classes = medium.assign(y=medium.y > 0)
    yield Job(
        "AdaBoost, 10 of depth 4, 20,000 rows",
        lambda: gputree.boosting("y ~ .", classes, cp=-1, boos=False, **rounds).trees,
    )
    yield Job(
        "Gradient boosting, likewise",
        lambda: gputree.gradient_boosting("y ~ .", medium, subsample=1.0, mtry=1.0, **rounds).trees,
    )
    yield Job(
        "A forest of 10 full trees, 1,000 rows, `mtry=4`",
        lambda: gputree.random_forest("y ~ .", small, mfinal=10, mtry=4, device="cuda").trees,
        n_searched=4,
    )


def rows_split(frame: pd.DataFrame) -> float:
    """Summed over the nodes that are split. Slim trees keep only weights, which count each draw of a row."""
    rows = frame.n if "n" in frame else frame.wt
    return rows[frame["var"] != "<leaf>"].sum()


def count(job: Job) -> str:
    """The job's row of the table."""
    ptxrun.reset()
    with ptxrun.configured(profile=True):
        trees = job.fit()
    counts = ptxrun.counts()
    kernels = counts.kernels.values()
    visits = job.n_searched * sum(rows_split(tree.frame) for tree in trees)
    cells = [
        job.title,
        f"{sum(kernel.instructions for kernel in kernels) / visits:.1f}",
        f"{sum(kernel.load_sectors + kernel.store_sectors for kernel in kernels) / visits:.1f}",
        counts.launches + counts.cupy_ops,
        counts.to_host_copies + counts.to_device_copies,
        max(kernel.registers for kernel in kernels),
        max(kernel.spill_bytes for kernel in kernels),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    print("| Job | Instructions a visit | Sectors a visit | Launches | Copies | Registers | Spilled bytes |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for job in jobs():
        print(count(job), flush=True)


if __name__ == "__main__":
    main()
