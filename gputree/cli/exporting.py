"""The command that writes a saved model as SQL or ONNX."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import gputree
from gputree.atomic import replacing
from gputree.cli.app import command, group
from gputree.cli.models import FirstTrees, Kept, size_option
from gputree.cli.options import Model
from gputree.cli.outputs import check_output, emit

_QUERY = group(
    "SQL",
    table=(str, "NAME", "The table or view that the query reads."),
    schema=(str, "NAME", "The schema that holds it."),
    dialect=(str, "NAME", "duckdb (the default), sqlite or postgres."),
)


@command(_QUERY)
def export(
    model: Model,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .sql or .onnx file. By default SQL on stdout."),
    ] = None,
    keep: Kept = None,
    mfinal: FirstTrees = None,
    **options: Any,
) -> None:
    """Write a saved model as an SQL query or an ONNX graph, which predicts without Python."""
    check_output(output, model)
    extension = ".sql" if output is None else output.suffix.lower()
    if extension not in (".sql", ".onnx"):
        raise ValueError(f"cannot write {output}: use .sql or .onnx")
    if extension == ".onnx" and (options or keep):
        raise ValueError(f"--{next(iter(options), 'keep')} applies to SQL, and not to ONNX")
    if extension == ".sql" and "table" not in options:
        raise ValueError("give --table, the table that the query is to read; or for ONNX, -o FILE.onnx")
    fitted: Any = gputree.load(model)
    size = size_option(fitted, mfinal)
    if extension == ".onnx":
        content = fitted.to_onnx(**size).SerializeToString()
    else:
        table = [options[name] for name in ("schema", "table") if name in options]
        content = (
            f"{fitted.to_sql(table, options.get('dialect', 'duckdb'), keep=keep or (), **size)};\n".encode()
        )
    if output is None:
        emit(content.decode().rstrip())
    else:
        with replacing(output) as file:
            file.write(content)
