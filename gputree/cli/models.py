"""The commands that use a saved model: predict, show and plot; and devices."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import gputree
from gputree.cli.app import command
from gputree.cli.figures import prepare_figure, save_figure
from gputree.cli.options import READING, Data, Model, TableOutput, scalar
from gputree.cli.outputs import check_table_output, describe, emit

Member = Annotated[int | None, Option("--tree", metavar="N", help="One tree of an ensemble, counted from 1.")]
Kept = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an identifier. Repeatable.")
]
FirstTrees = Annotated[int | None, Option(metavar="N", help="Use only the first trees of an ensemble.")]
_PLOTS = {
    "tree": "plot",
    "cp": "plotcp",
    "importance": "plot_importance",
    "rsq": "plot_rsq",
    "meanvar": "plot_meanvar",
}


def load_model(path: Path, member: int | None) -> Any:
    from gputree import checks

    model = gputree.load(path)
    if member is None:
        return model
    require_ensemble(model, "--tree")
    return model.trees[checks.whole("--tree", member, 1, len(model.trees)) - 1]


def require_ensemble(model: Any, flag: str) -> None:
    if isinstance(model, gputree.Tree):
        raise ValueError(f"{flag} applies to an ensemble, but this model is one tree")


def size_option(model: Any, mfinal: int | None) -> dict[str, int]:
    """The keyword argument for `--mfinal`, if that was given."""
    if mfinal is None:
        return {}
    require_ensemble(model, "--mfinal")
    return {"mfinal": mfinal}


def require_tree(model: Any, flag: str) -> None:
    if isinstance(model, gputree.Ensemble):
        raise ValueError(f"{flag} applies to one tree, but this model is an ensemble: add --tree N")
    if not isinstance(model, gputree.Tree):
        raise ValueError(f"the trees of a forest or of gradient boosting keep too little for {flag}")


def beside(kept: Any, results: Any, prefix: str) -> Any:
    """Kept columns, then the results, of which one that has a kept column's name gets the prefix."""
    import pandas as pd

    results = results.rename(columns=lambda name: f"{prefix}_{name}" if str(name) in kept else name)
    return pd.concat([kept.set_axis(results.index), results], axis=1)


@command(READING)
def predict(
    model: Model,
    data: Data,
    output: TableOutput = None,
    type: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="class, prob, vector, matrix or node; for an ensemble class, prob, share or votes. "
            "With --times, survival. By default classes or values.",
        ),
    ] = None,
    times: Annotated[
        str | None, Option(metavar="T,T,...", help="The times at which --type survival gives its chances.")
    ] = None,
    keep: Kept = None,
    mfinal: FirstTrees = None,
    **options: Any,
) -> None:
    """Predict each row of a data file.

    Columns are matched by name, and read as the types that they had in training.
    """
    import pandas as pd

    from gputree.cli.files import write_table
    from gputree.cli.inputs import read_flags, read_for_model
    from gputree.tree.curves import read_times, wants_curves

    check_table_output(output, model, data)
    fitted, kept = gputree.load(model), list(dict.fromkeys(keep or ()))
    size = size_option(fitted, mfinal)
    state, offsets = fitted._state, []
    moments = None if times is None else list(dict.fromkeys(map(scalar, times.split(","))))
    if wants_curves(type, moments, (state if isinstance(fitted, gputree.Tree) else state.model).criterion):
        read_times(moments)
        offsets = [name for term in state.schema.offsets for name in term.columns]
    table = read_for_model(data, fitted, kept, offsets, read_flags(options))
    predicted = pd.DataFrame(fitted.predict(table, type, times=moments, **size))
    if moments is not None:
        predicted.columns = [f"survival_{time}" for time in moments]
    write_table(beside(table[kept], predicted, "predicted"), output)


@command()
def show(
    model: Model,
    summary: Annotated[
        bool, Option("--summary", help="Every node, with competitors and surrogates.")
    ] = False,
    rules: Annotated[bool, Option("--rules", help="A rule per leaf, as CSV.")] = False,
    member: Member = None,
) -> None:
    """Print a saved model."""
    from gputree.cli.files import write_table

    if summary and rules:
        raise ValueError("give --summary or --rules, not both")
    fitted = load_model(model, member)
    if summary or rules:
        require_tree(fitted, "--summary" if summary else "--rules")
    if rules:
        write_table(fitted.rules())
    else:
        emit(fitted.summary() if summary else describe(fitted))


@command()
def plot(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FIGURE", help="A .png, .svg or .pdf file.")],
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{', '.join(_PLOTS)}. By default tree, or importance for an ensemble."),
    ] = None,
    member: Member = None,
) -> None:
    """Draw a saved model."""
    from gputree import checks

    prepare_figure(output, model)
    fitted = load_model(model, member)
    usual = "tree" if member is not None or isinstance(fitted, gputree.Tree) else "importance"
    kind = checks.choice("--kind", kind or usual, _PLOTS)
    if kind != "importance" or member is not None:
        require_tree(fitted, f"--kind {kind}" if member is None else "a plot; show --tree N lists one")
    save_figure(getattr(fitted, _PLOTS[kind])(), output)


@command()
def devices() -> None:
    """List the CPU and the GPUs, or say why no GPU can be used."""
    from gputree.engine.devices import describe_devices

    emit(*describe_devices())
