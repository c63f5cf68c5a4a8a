"""Draw the pictures in docs/images from the tables in tests/data."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import gputree

ROOT = Path(__file__).resolve().parents[1]


def save(ax, name, dpi=90):
    ax.figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=dpi, metadata={"Software": None})
    plt.close(ax.figure)


def main():
    sys.path.insert(0, str(ROOT / "tests"))
    from tables import load

    plt.switch_backend("agg")
    vehicles = gputree.rpart("Class ~ .", load("Vehicle"), cp=0.002)
    cars = gputree.rpart("Price ~ . - Rim - Tires - Model2", load("car90"))
    cancer = gputree.rpart("Surv(pgtime, pgstat) ~ .", load("stagec"), cp=0.025)
    save(gputree.rpart("Class ~ .", load("Vehicle"), maxdepth=3).plot(), "tree", dpi=120)

    _, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    cars.plot(left, uniform=False, all_nodes=False)
    cancer.plot(right, branch=0.3, compress=True, counts=True, numbers=True)
    save(left, "layouts")

    _, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
    vehicles.plotcp(axes[0, 0])
    cars.plot_rsq(axes[0, 1])
    cars.plot_importance(axes[1, 0], top=10)
    save(cancer.plot_survival(axes[1, 1]), "charts")
    save(cancer.plot_survival(), "survival")

    air = load("airquality")
    ozone = gputree.bagging("Ozone ~ .", air)
    _, (left, right) = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
    ozone.plot_waterfall(air.iloc[[5]], left)
    save(ozone.plot_contributions(air, right), "contributions")


if __name__ == "__main__":
    main()
