"""The options that commands share, and the reading of their values. Defaults are the library's."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from gputree.cli.app import group

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx file; - is standard input.")
]
Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ ." or "y ~ a + log(b)".')]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from a command that fits.")]
ModelOutput = Annotated[Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file, in place of stdout."
    ),
]

TREE = group(
    "Trees",
    method=(str, "NAME", "anova, class, poisson or exp. By default the response decides."),
    weights=(str, "COLUMN", "Row weights."),
    subset=(str, "COLUMN", "Use the rows in which this column is true."),
    cp=(float, "X", "The least gain of a split, as a share of the root's error. Default 0.01."),
    minsplit=(int, "N", "The fewest rows in a node that is split. Default 20."),
    minbucket=(int, "N", "The fewest rows in a leaf. Default minsplit / 3."),
    maxdepth=(int, "N", "The greatest depth; the root has 0. Default 30."),
    maxcompete=(int, "N", "Competing splits to keep. Default 4, and 0 in ensembles."),
    maxsurrogate=(int, "N", "Surrogate splits to keep. Default 5."),
    usesurrogate=(
        int,
        "0|1|2",
        "A row with a missing value stops (0), tries surrogates (1), then the majority (2, default).",
    ),
    surrogatestyle=(
        int,
        "0|1",
        "Rank surrogates by agreement on all rows (0, default) or on those with values.",
    ),
    factor_surrogates=(str, "NAME", "How factors act as surrogates: paper (default) or rpart."),
    max_exact_levels=(int, "N", "The most levels that are searched exhaustively. Default 24."),
    cost=(str, "LIST", "A cost per predictor: 1,2,1 or age=2,dose=5."),
    split=(str, "NAME", "For classes: gini (default) or information."),
    prior=(str, "LIST", "For classes: 0.65,0.35 in level order, or no=0.65,yes=0.35."),
    loss=(str, "MATRIX", 'For classes: a row per true class, such as "0,3;4,0".'),
    shrink=(float, "X", "For rates: the prior's coefficient of variation. Default 1."),
    xval_loss=(str, "NAME", "For rates: deviance (default) or sqrt."),
    seed=(int, "N", "Decides folds and samples. Default 0."),
)
FOLDS = group("Cross-validation", xval=(str, "N|COLUMN", "A number of folds, or their labels. Default 10."))
SEARCH = group(
    "Cross-validation",
    repeats=(int, "N", "How often the folds are drawn. Default 1."),
    stratify=(bool, "", "Balance the response across folds. By default classes are."),
    groups=(str, "COLUMN", "Keep the rows of a group in one fold."),
    metric=(
        str,
        "NAME",
        "error, mse, deviance, mae, logloss, brier, auc, concordance, risk or a scikit-learn scorer. "
        "By default the method's own, or risk with --loss or --prior.",
    ),
    checkpoint=(Path, "FOLDER", "Keep finished parts here, so that the same command resumes."),
)
ENSEMBLE = group("Ensembles", mfinal=(int, "N", "The number of trees. Default 100."))
BOOSTING = group(
    "Ensembles",
    coeflearn=(str, "NAME", "For boosting: breiman (default), freund, or zhu for SAMME."),
    boos=(bool, "", "For boosting: grow each tree on a weighted resample (default), or on all rows."),
    learning_rate=(float, "X", "Multiplies each tree's weight. For AdaBoost, default 1."),
)
STOPPING = group(
    "Ensembles",
    validation=(str, "FILE", "A table whose best score chooses the number of trees that vote."),
    patience=(int, "N", "Stop once so many trees in a row have not improved that score."),
    metric=(str, "NAME", "That score, such as error, auc or risk. By default a log loss."),
)
GRADIENT = group(
    "Gradient boosting (defaults follow the size of the table)",
    l2=(float, "X", "The penalty on a leaf's value, which is -G / (H + l2)."),
    min_hessian=(float, "X", "The least H on each side of a split."),
    min_gain=(float, "X", "The gain that a split must exceed. Default 0."),
    subsample=(float, "X", "The share of the rows that each round draws."),
    mtry=(str, "N|SHARE", "The predictors that each node draws: a number, or a share such as 0.5 or 1.0."),
    smoothing=(float, "X", "The H that draws each level of a factor toward its node."),
    level_cost=(float, "X", "A factor's gains are divided by 1 + this x (its levels - 4)."),
    mindepth=(int, "N", "Trees take turns at four depths from this to maxdepth."),
)
# Options that other commands have too, with what they mean to gradient boosting.
ROUNDS = group(
    "Gradient boosting (defaults follow the size of the table)",
    mfinal=(int, "N", "The number of rounds. By default cross-validation chooses it."),
    learning_rate=(float, "X", "Multiplies each tree's values."),
    maxdepth=(int, "N", "The greatest depth; the root has 0."),
    minbucket=(int, "N", "The fewest rows in a leaf."),
    maxsurrogate=(int, "N", "Surrogate splits, for missing values where training had none. Default 0."),
    xval=(str, "N|COLUMN", "The folds that choose the number of rounds, or their labels. Default 5."),
    validation=(str, "FILE", "A table that chooses it in their place."),
    patience=(int, "N", "Stop once so many rounds in a row have not improved the held-out score."),
    metric=(str, "NAME", "That score, such as auc or mae. By default the loss."),
) | {name: TREE[name] for name in ("method", "weights", "subset", "cost", "prior", "loss", "seed")}
LEVELS = group(
    "Forests",
    max_node_levels=(int, "N", "A factor of more levels is ordered once, by the response. Default 32."),
)
# Options that other commands have too, with their defaults in a forest.
FOREST = group(
    "Forests",
    mfinal=(int, "N", "The number of trees. Default 500."),
    mtry=(str, "N|SHARE", "The predictors that each node draws: a number, or a share such as 0.5 or 1.0."),
    minsplit=(int, "N", "The fewest rows in a node that is split. Default 5, 8 for numbers, 15 for rates."),
    minbucket=(int, "N", "The fewest rows in a leaf. Default 1, and 5 for rates."),
    cp=(float, "X", "Prune each tree at this cp. By default none is pruned."),
    maxsurrogate=(int, "N", "Surrogates for every split. By default 2, for predictors with missing values."),
    max_exact_levels=(int, "N", "The most levels that are searched exhaustively. Default 8."),
)
RESOURCES = group(
    "Resources",
    device=(str, "NAME", "auto (default), cpu, cuda or such as cuda:1; for grid also cuda:0,cuda:1."),
    threads=(int, "N", "CPU threads. By default all usable cores."),
    memory=(str, "SIZE", "A budget such as 500M or 8G. By default most of what is free."),
    progress=(bool, "", "A bar on stderr. By default long work has one in a terminal."),
)
READING = group(
    "Reading the data (the last five can be repeated)",
    encoding=(str, "NAME", "The text encoding. By default UTF-8, UTF-16 or a code page of Excel."),
    sep=(str, "CHAR", "The separator; tab for a tab."),
    decimal=(str, "MARK", "The decimal mark: . or ,"),
    date_order=(str, "dmy|mdy", "How to read 01/02/2024."),
    header_row=(int, "N", "The line of the column names; 0 for none."),
    sheet=(str, "NAME", "The sheet of a workbook, by name or by position from 1."),
    skip_row=(list[int], "N", "A line that is not data."),
    na=(list[str], "WORD", "One more spelling of a missing value."),
    not_na=(list[str], "WORD", "A usual spelling of a missing value that is a real value in text."),
    text=(list[str], "COLUMN", "Keep a column as text."),
    number=(list[str], "COLUMN", "Read a column as numbers."),
)


def scalar(text: str) -> int | float | bool | str:
    """A number or a truth value if the text spells one, or else the text."""
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return {"true": True, "false": False}.get(text.strip().lower(), text.strip())


def _numbers(text: str) -> list[float] | dict[str, float]:
    entries = [entry.rpartition("=") for entry in text.split(",")]
    numbers = [float(number) for _, _, number in entries]
    if not any(equals for _, equals, _ in entries):
        return numbers
    keyed = {key.strip(): number for (key, equals, _), number in zip(entries, numbers, strict=True) if equals}
    if len(keyed) < len(entries):
        raise ValueError
    return keyed


def _size(text: str) -> float:
    found = re.fullmatch(r"([\d.e+]+) ?([kmgt]?)(?:i?b)?", text.strip().lower())
    if not found:
        raise ValueError
    return float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")


# For the options that Typer leaves as text: the reader, and an example for its refusal.
_SPELLINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "cost": (_numbers, "1,2,1 or age=2,dose=5"),
    "prior": (_numbers, "0.65,0.35 or no=0.65,yes=0.35"),
    "loss": (lambda text: list(map(_numbers, text.split(";"))), '"0,3;4,0"'),
    "memory": (_size, "500M or 8G"),
    "mtry": (lambda text: int(text) if text.isdigit() else float(text), "3 or 0.5"),
    "xval": (lambda text: int(text) if re.fullmatch(r"-?\d+", text) else text, "10"),
}


def _read(name: str, value: Any) -> Any:
    if name not in _SPELLINGS:
        return value
    read, example = _SPELLINGS[name]
    try:
        return read(value)
    except ValueError:
        raise ValueError(f"--{name} must look like {example}, not {value!r}") from None


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The options that are for the library, as it takes them."""
    return {name: _read(name, value) for name, value in options.items() if name not in READING}


def read_grid(entries: list[str]) -> dict[str, list[Any]]:
    """From entries such as cp=0.001,0.01. An option whose values are lists takes one value per entry."""
    grid: dict[str, list[Any]] = {}
    for entry in entries:
        name, _, text = entry.partition("=")
        name = name.strip().replace("-", "_")
        if not name or not text.strip():
            raise ValueError(f"--grid must look like cp=0.001,0.01, not {entry!r}")
        is_one = name in _SPELLINGS and name != "mtry"
        values = [_read(name, text)] if is_one else map(scalar, text.split(","))
        grid.setdefault(name, []).extend(values)
    return grid
