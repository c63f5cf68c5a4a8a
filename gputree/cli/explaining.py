"""The command that explains a saved model's predictions."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gputree.cli.app import command, group
from gputree.cli.figures import is_figure, prepare_figure, save_figure
from gputree.cli.models import Kept, Member, beside, load_model, require_ensemble, require_tree
from gputree.cli.options import READING, Data, Model
from gputree.cli.outputs import check_table_output

_EXPLAINING = group(
    "Explanation",
    row=(int, "N", "Only this row of the data, counted from 1."),
    label=(str, "CLASS", "Only the contributions to this class."),
    top=(int, "N", "The number of predictors in a picture."),
    mfinal=(int, "N", "Use only the first trees of an ensemble."),
    metric=(str, "NAME", "The loss for importance. By default the method's own."),
    repeats=(int, "N", "Shuffles of each predictor, for importance. Default 5."),
    seed=(int, "N", "Decides those shuffles. Default 0."),
    threads=(int, "N", "CPU threads. By default all usable cores."),
)
_KINDS = ("contributions", "decisions", "importance")
_FLAGS = {
    "contributions": {"keep", "row", "label", "mfinal", "threads"},
    "decisions": {"keep", "row", "tree"},
    "importance": {"mfinal", "metric", "repeats", "seed", "threads"},
    "a picture": {"row", "label", "top"},
}


@command(_EXPLAINING, READING)
def explain(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A table, by default CSV on stdout; or a .png, .svg or .pdf picture of contributions.",
        ),
    ] = None,
    kind: Annotated[
        str, Option(metavar="NAME", help="contributions, decisions (in one tree) or importance.")
    ] = "contributions",
    keep: Kept = None,
    member: Member = None,
    **options: Any,
) -> None:
    """Explain a model's predictions for a data file.

    Gives each predictor's contribution to each prediction, the decisions that each row takes in a tree, or
    the rise in loss when a predictor is shuffled. A picture is a waterfall of one row, or a summary of many.
    """
    from gputree import checks
    from gputree.cli.files import write_table
    from gputree.cli.inputs import read_flags, read_for_model

    kind, kept = checks.choice("--kind", kind, _KINDS), list(dict.fromkeys(keep or ()))
    given = {name: value for name, value in options.items() if name in _EXPLAINING}
    picture = output if output and kind == "contributions" and is_figure(output) else None
    purpose = "a picture" if picture else kind
    for name, value in (given | {"keep": keep or None, "tree": member}).items():
        if value is not None and name not in _FLAGS[purpose]:
            raise ValueError(f"--{name} does not apply to {purpose}")
    if picture:
        prepare_figure(picture, model, data)
    else:
        check_table_output(output, model, data)
    fitted = load_model(model, member)
    if kind == "decisions" and member is None:
        require_tree(fitted, "--kind decisions")
    if "mfinal" in given:
        require_ensemble(fitted, "--mfinal")

    also = _response_columns(fitted._state.schema) if kind == "importance" else []
    table = read_for_model(data, fitted, kept, also, read_flags(options))
    table.index = range(1, len(table) + 1)
    if "row" in given:
        table = table.loc[[checks.whole("--row", given.pop("row"), 1, len(table))]]
    if picture:
        draw = fitted.plot_waterfall if len(table) == 1 else fitted.plot_contributions
        save_figure(draw(table, **given), picture)
    elif kind == "importance":
        write_table(fitted.permutation_importance(table, **given).reset_index(names="var"), output)
    elif kind == "decisions":
        steps = fitted.explain(table)
        write_table(beside(table.loc[steps["row"], kept], steps, "decision"), output)
    else:
        write_table(beside(table[kept], _contributions(fitted, table, **given), "contribution"), output)


def _response_columns(schema: Any) -> list[str]:
    if schema.response_term is None:
        raise ValueError("importance needs the response, whose column a model fitted as (X, y) does not know")
    return [name for term in (schema.response_term, *schema.offsets) for name in term.columns]


def _contributions(fitted: Any, table: Any, label: str | None = None, **options: Any) -> Any:
    """With one line of column names."""
    from gputree.explanation.contributions import class_position, of_class
    from gputree.explanation.subjects import as_ensemble

    state = as_ensemble(fitted._state)
    position = None if label is None else class_position(state, label)
    found = fitted.contributions(table, **options)
    if position is not None:
        by_class = found.columns.nlevels > 1
        return of_class(state, [found[each] for each in fitted.classes] if by_class else [found], position)
    if found.columns.nlevels > 1:
        found.columns = [f"{each}:{name}" for each, name in found.columns]
    return found
