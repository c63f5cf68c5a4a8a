"""The commands that learn from a data file: fit, gbm, forest, boost, bag, extend and grid."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import gputree
from gputree.cli.app import command
from gputree.cli.options import (
    BOOSTING,
    ENSEMBLE,
    FOLDS,
    FOREST,
    GRADIENT,
    LEVELS,
    READING,
    RESOURCES,
    ROUNDS,
    SEARCH,
    STOPPING,
    TREE,
    Data,
    Formula,
    Model,
    ModelOutput,
    TableOutput,
    keywords,
    read_grid,
    scalar,
)  # fmt: skip
from gputree.cli.outputs import check_model_output, check_table_output, describe, emit, note, spare_path

_RULES = ("1se", "min")


def _read(
    data: str, formula: str, options: dict[str, Any], schema: Any = None, method: str | None = None
) -> tuple[Any, dict[str, Any]]:
    """The training table, and the keywords for the library.

    `schema` is the model's, if there is one yet. `method` is the one that the command implies.
    """
    from gputree.cli.inputs import read_flags, read_like, read_training
    from gputree.data.design import prepare
    from gputree.methods import method_name

    given, flags = keywords(options), read_flags(options)
    table = read_training(data, formula, given, flags)
    if "validation" in given:
        rows: dict[str, Any] = {name: given.get(name) for name in ("weights", "subset")}
        method = method or method_name(given.get("method"))
        schema = schema or prepare(formula, table, method=method, **rows).schema
        # Line numbers belong to the training file, and column types are settled by now.
        flags = replace(flags, skip_row=(), text=(), number=())
        given["validation"] = read_like(given["validation"], schema, schema.column_kinds, flags)
    return table, given


def _finish(model: Any, output: Path | None) -> None:
    if output is not None:  # first, so that a closed pipe loses nothing
        model.save(output)
    emit(describe(model))


@command(TREE, FOLDS, RESOURCES, READING)
def fit(
    data: Data,
    formula: Formula,
    output: ModelOutput = None,
    prune: Annotated[
        str | None, Option(metavar="1se|min|CP", help="Prune by cross-validated error, or at a cp.")
    ] = None,
    **options: Any,
) -> None:
    """Fit and cross-validate one tree.

    Prints the tree and its cp table. A numeric response gives a regression tree, unless --method is class.
    """
    rule = None if prune is None else scalar(prune.lower())
    if isinstance(rule, str | bool) and rule not in _RULES:
        raise ValueError(f"--prune must be 1se, min or a number, not {prune!r}")
    if rule in _RULES and options.get("xval") in ("0", "1"):
        raise ValueError(f"--prune {rule} needs cross-validation: give --xval at least 2 folds")
    check_model_output(output, data)
    table, given = _read(data, formula, options)
    tree = gputree.rpart(formula, table, **given)
    _finish(tree if rule is None else tree.prune(rule), output)


def _grow(
    grow: Callable[..., Any],
    data: str,
    formula: str,
    output: Path | None,
    options: dict[str, Any],
    schema: Any = None,
    method: str | None = None,
) -> None:
    check_model_output(output, data, options.get("validation"))
    table, given = _read(data, formula, options, schema, method)
    try:
        model = grow(formula, table, **given)
    except gputree.Interrupted as stop:
        if output is not None and stop.ensemble is not None:
            stop.ensemble.save(spare := spare_path(output))
            note(f"interrupted; the {len(stop.ensemble.trees):,} finished trees are in {spare}")
        raise
    _finish(model, output)


@command(ROUNDS, GRADIENT, RESOURCES, READING)
def gbm(data: Data, formula: Formula, output: ModelOutput = None, **options: Any) -> None:
    """Fit by gradient boosting, and choose the number of rounds.

    With -o, Ctrl-C or SIGTERM saves the finished trees beside MODEL, under a new name. See also extend.
    """
    _grow(gputree.gradient_boosting, data, formula, output, options)


@command(TREE, FOREST, LEVELS, RESOURCES, READING)
def forest(data: Data, formula: Formula, output: ModelOutput = None, **options: Any) -> None:
    """Grow a random forest.

    With -o, Ctrl-C or SIGTERM saves the finished trees beside MODEL, under a new name. See also extend.
    """
    _grow(gputree.random_forest, data, formula, output, options)


@command(ENSEMBLE, BOOSTING, STOPPING, TREE, RESOURCES, READING)
def boost(data: Data, formula: Formula, output: ModelOutput = None, **options: Any) -> None:
    """Boost classification trees by AdaBoost.M1 or SAMME.

    With -o, Ctrl-C or SIGTERM saves the finished trees beside MODEL, under a new name. See also extend.
    """
    _grow(gputree.boosting, data, formula, output, options, method="class")


@command(ENSEMBLE, TREE, RESOURCES, READING)
def bag(data: Data, formula: Formula, output: ModelOutput = None, **options: Any) -> None:
    """Bag classification, regression or rate trees.

    With -o, Ctrl-C or SIGTERM saves the finished trees beside MODEL, under a new name. See also extend.
    """
    _grow(gputree.bagging, data, formula, output, options)


@command(STOPPING, RESOURCES, READING)
def extend(
    model: Model,
    data: Data,
    mfinal: Annotated[int, Option(metavar="N", help="The size to reach, with the rounds that it has.")],
    output: ModelOutput = None,
    **options: Any,
) -> None:
    """Grow a saved ensemble on.

    DATA is its training file, read with the same flags. The result equals a fit of that size.
    """
    saved = gputree.load(model)
    if isinstance(saved, gputree.Tree):
        raise ValueError("extend applies to an ensemble, but this model is one tree")
    schema, columns = saved._state.schema, saved._state.columns
    if schema.response_term is None:
        raise ValueError("this ensemble was fitted as (X, y), so extend it from Python")

    def grow(_: str, table: Any, **given: Any) -> Any:
        return saved.extend(table, mfinal, **{name: given[name] for name in given.keys() - columns.keys()})

    _grow(grow, data, schema.formula, output, options | columns, schema)


@command(FOLDS, SEARCH, TREE, ENSEMBLE, BOOSTING, GRADIENT, LEVELS, RESOURCES, READING)
def grid(
    data: Data,
    formula: Formula,
    grid: Annotated[
        list[str],
        Option(metavar="NAME=VALUES", help="An option and its values, such as cp=0.001,0.01. Repeatable."),
    ],
    output: TableOutput = None,
    model: Annotated[
        str, Option(metavar="NAME", help="rpart, gradient_boosting, random_forest, boosting or bagging.")
    ] = "rpart",
    rule: Annotated[str, Option(metavar="1se|min", help="How the best cell is chosen.")] = "1se",
    refit: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the best cell's fit to all rows.")
    ] = None,
    **options: Any,
) -> None:
    """Cross-validate every combination of some options.

    Writes a row per cell, with its mean score, the standard error and the mean number of leaves.
    """
    from gputree import checks
    from gputree.cli.files import write_table

    cells, rule = read_grid(grid), checks.choice("--rule", rule, _RULES)
    check_table_output(output, data)
    check_model_output(refit, data)
    if output and refit and output.expanduser().resolve() == refit.expanduser().resolve():
        raise ValueError(f"-o and --refit both name {output}")
    if "," in options.get("device", ""):
        options["device"] = options["device"].split(",")
    table, given = _read(data, formula, options)
    search = gputree.grid_search(formula, table, cells, model=model, **given)
    try:
        write_table(search.table, output)
    finally:  # a closed pipe must not cost the model
        if refit is not None:
            search.refit(rule).save(refit)
    best = " ".join(f"{name}={value}" for name, value in search.best(rule).items())
    note(f"best {search.metric} by the {rule} rule: {best}")
