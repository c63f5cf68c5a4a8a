"""The commands that use a saved model: predict, show and plot; and devices."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import gputree
from gputree.atomic import replacing
from gputree.cli.app import command
from gputree.cli.options import READING, Data, Model, TableOutput, scalar
from gputree.cli.outputs import check_output, check_table_output, describe, emit
from gputree.notices import require

Member = Annotated[int | None, Option("--tree", metavar="N", help="One tree of an ensemble, counted from 1.")]
_FIGURES = ("png", "svg", "pdf", "eps", "jpg", "jpeg", "tif", "tiff", "webp")  # not pgf, which runs TeX
_PLOTS = {
    "tree": "plot",
    "cp": "plotcp",
    "importance": "plot_importance",
    "rsq": "plot_rsq",
    "meanvar": "plot_meanvar",
}


def _load(path: Path, member: int | None) -> Any:
    from gputree import checks

    model = gputree.load(path)
    if member is None:
        return model
    _require_ensemble(model, "--tree")
    return model.trees[checks.whole("--tree", member, 1, len(model.trees)) - 1]


def _require_ensemble(model: Any, flag: str) -> None:
    if isinstance(model, gputree.Tree):
        raise ValueError(f"{flag} applies to an ensemble, but this model is one tree")


def _require_tree(model: Any, flag: str) -> None:
    if not isinstance(model, gputree.Tree):
        raise ValueError(f"{flag} applies to one tree, but this model is an ensemble: add --tree N")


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
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an identifier. Repeatable.")
    ] = None,
    mfinal: Annotated[
        int | None, Option(metavar="N", help="Use only the first trees of an ensemble.")
    ] = None,
    **options: Any,
) -> None:
    """Predict each row of a data file.

    Columns are matched by name, and read as the types that they had in training.
    """
    import pandas as pd

    from gputree.cli.files import write_table
    from gputree.cli.inputs import read_flags, read_like
    from gputree.data.tables import as_table
    from gputree.tree.curves import read_times, wants_curves
    from gputree.tree.state import needed_variables

    check_table_output(output, model, data)
    fitted, kept = gputree.load(model), list(dict.fromkeys(keep or ()))
    if mfinal is not None:
        _require_ensemble(fitted, "--mfinal")
    state, schema = fitted._state, fitted._state.schema
    needed = needed_variables(state.trees) if isinstance(fitted, gputree.Tree) else state.needed
    used = {
        name for term, is_used in zip(schema.terms, needed, strict=True) if is_used for name in term.columns
    }
    moments = None if times is None else list(dict.fromkeys(map(scalar, times.split(","))))
    if wants_curves(type, moments, (state if isinstance(fitted, gputree.Tree) else state.model).criterion):
        read_times(moments)
        used |= {name for term in schema.offsets for name in term.columns}
    # A model of a bare array matches columns by position, so it can rule none out by name.
    table = read_like(data, schema, None if schema.positional else used.union(kept), read_flags(options))
    for name in kept:
        as_table(table).locate(name)
    predicted = pd.DataFrame(
        fitted.predict(table, type, *([] if mfinal is None else [mfinal]), times=moments)
    )
    if moments is not None:
        predicted.columns = [f"survival_{time}" for time in moments]
    predicted = predicted.rename(columns=lambda name: f"predicted_{name}" if str(name) in kept else name)
    write_table(pd.concat([table[kept], predicted], axis=1), output)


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
    fitted = _load(model, member)
    if summary or rules:
        _require_tree(fitted, "--summary" if summary else "--rules")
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

    check_output(output, model)
    require("matplotlib", "plot", "plotting").use("agg")
    pyplot = require("matplotlib.pyplot", "plot", "plotting")
    extension = output.suffix.lower()[1:]
    if extension not in _FIGURES:
        raise ValueError(f"cannot write {output}: use .png, .svg or .pdf")
    fitted = _load(model, member)
    usual = "tree" if isinstance(fitted, gputree.Tree) else "importance"
    kind = checks.choice("--kind", kind or usual, _PLOTS)
    if kind != "importance":
        _require_tree(fitted, f"--kind {kind}")
    figure = getattr(fitted, _PLOTS[kind])().figure
    with replacing(output) as file:
        figure.savefig(file, format=extension, dpi=150)
    pyplot.close(figure)


@command()
def devices() -> None:
    """List the CPU and the GPUs, or say why no GPU can be used."""
    from gputree.engine.devices import describe_devices

    emit(*describe_devices())
