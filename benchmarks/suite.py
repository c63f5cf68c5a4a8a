"""Time every feature through every interface, beside the libraries that do the same job.

    python benchmarks/suite.py [--match REGEX] [--skip REGEX] [--only NAME ...] [--seed N] [--chart FILE]

Prints Markdown tables. It needs Linux, the `bench` extra, and for R an `Rscript` with rpart and adabag
(or their paths in RSCRIPT and ADABAG_RSCRIPT). A peer that is missing is left out. A new seed gives
fresh generated tables.
"""

import argparse
import re
import sys
import tempfile
import warnings
from pathlib import Path

import jobs
import model_jobs
from jobs import APPROXIMATE, COMMAND, ESTIMATOR, EXACT, PYTHON
from measure import Result, Unavailable

Results = dict[str, dict[str, Result]]


def run(match: str, skip: str | None, only: list[str] | None, seed: int) -> Results:
    results: Results = {}
    with tempfile.TemporaryDirectory() as folder:
        all_jobs = jobs.all_jobs(seed, Path(folder)) | model_jobs.all_jobs(seed, Path(folder))
        for name, job in all_jobs.items():
            for contender, measure in job() if re.search(match, name) else ():
                if (only and contender not in only) or (skip and re.search(skip, f"{name}: {contender}")):
                    continue
                try:
                    result = results.setdefault(name, {})[contender] = measure()
                    print(f"{name}: {contender} {duration(result.seconds)}", file=sys.stderr)
                except (ImportError, Unavailable) as error:
                    print(f"{name}: {contender} is left out: {error}", file=sys.stderr)
    return results


def warm_up() -> None:
    """Import every library, and load or compile gputree's code."""
    import gputree
    import peers

    table = jobs.datasets.continuous(300, 5, 0, 2)
    gputree.boosting("y ~ .", table, mfinal=2).predict(table)
    gputree.grid_search("y ~ .", table, {"cp": [0.1]}).refit("min")
    gputree.rpart("cbind(exposure, y) ~ .", jobs.datasets.messy(300, 0, "poisson"))
    gputree.rpart("y ~ .", jobs.datasets.continuous(20_000, 5, 0), cp=0, minsplit=2)
    messy = jobs.datasets.messy(300, 0, "class")
    for model in gputree.gradient_boosting, gputree.random_forest:
        model("y ~ .", messy, mfinal=2).predict(messy)
    problem = peers.Problem(table.drop(columns="y"), table.y, maxdepth=2)
    for fit in (peers.fit_sklearn, peers.fit_xgboost("exact"), peers.fit_lightgbm(), peers.fit_ydf()):
        try:
            fit(problem, slice(None), 1)
        except ImportError:
            continue


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def ratio(row: dict[str, Result], peers: tuple[str, ...]) -> float | None:
    """How many times faster gputree's Python call is than the fastest of some peers."""
    times = [row[name].seconds for name in peers if name in row]
    return min(times) / row[PYTHON].seconds if times and PYTHON in row else None


def print_tables(results: Results) -> None:
    def table(headings: list[str], rows: list[list[str]]) -> None:
        for cells in (headings, ["---"] + ["--:"] * (len(headings) - 1), *rows):
            print("| " + " | ".join(cells) + " |")
        print()

    def times(row: dict[str, Result], names: tuple[str, ...]) -> list[str]:
        return [duration(row[name].seconds) if name in row else "" for name in names]

    def ratios(row: dict[str, Result]) -> list[str]:
        return [
            f"{value:.{value < 10:d}f}x" if value else "" for value in (ratio(row, ("R",)), ratio(row, EXACT))
        ]

    def megabytes(row: dict[str, Result], names: tuple[str, ...]) -> list[str]:
        return [f"{max(row[name].peak_bytes, 0) / 1e6:,.0f}" if name in row else "" for name in names]

    table(
        ["Job", "gputree", "vs R", "vs fastest exact", *EXACT, *APPROXIMATE],
        [
            [name, *times(row, (PYTHON,)), *ratios(row), *times(row, EXACT + APPROXIMATE)]
            for name, row in results.items()
        ],
    )
    ours = (PYTHON, ESTIMATOR, COMMAND)
    table(
        ["Job", *ours, *(f"MB, {name}" for name in (PYTHON, COMMAND, *EXACT))],
        [
            [name, *times(row, ours), *megabytes(row, (PYTHON, COMMAND, *EXACT))]
            for name, row in results.items()
        ],
    )


def draw_chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    shown = {name: row for name, row in results.items() if ratio(row, EXACT)}
    figure = Figure(figsize=(9, 1.2 + 0.25 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(EXACT + APPROXIMATE, "osD^++", strict=True):
        points = [(value, line) for line, row in enumerate(shown.values()) if (value := ratio(row, (peer,)))]
        if points:
            axes.plot(*zip(*points, strict=True), marker, label=peer, markersize=5 + 2 * (marker == "+"))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(shown)), list(shown), fontsize=8)
    axes.set(xscale="log", xlabel="The peer's time over gputree's", ylim=(len(shown) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper right", ncols=6, frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--match", default="", help="only the jobs whose names match")
    parser.add_argument(
        "--only", nargs="+", choices=(PYTHON, ESTIMATOR, COMMAND, *EXACT, *APPROXIMATE), metavar="NAME"
    )
    parser.add_argument("--skip", help="leave out what matches, as 'job: contender'")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    results = run(options.match, options.skip, options.only, options.seed)
    print_tables(results)
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
