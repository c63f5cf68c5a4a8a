"""What a command writes: results on stdout, one-line messages on stderr, and checked paths."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr, flush=True)


def note(message: str) -> None:
    say("note", message)


def emit(*parts: object) -> None:
    print(*parts, sep="\n", flush=True)


def describe(model: Any) -> str:
    """A tree with its cp table, or an ensemble with its errors and importance."""
    if hasattr(model, "listing"):  # a slim tree, which has no cp table
        return model.listing()
    if not hasattr(model, "trees"):
        return f"{model}\n{model.printcp()}"
    lines = [str(model)]
    if hasattr(model, "oob_error"):
        lines.append(f"Out-of-bag error: {model.oob_error:.6g}")
    if (curve := getattr(model, "cv_loss", None)) is not None:
        mean, error = curve.loc[model.best_mfinal]
        lines.append(f"Cross-validated {curve.columns.name}: {mean:.6g} (standard error {error:.3g})")
    if (errors := model.validation_error) is not None:
        lines.append(f"Validation error: {errors[model.best_mfinal]:.6g}")
    importance = model.importance.to_string(float_format="{:.2f}".format)
    return "\n".join([*lines, "", "Variable importance (%):", importance])


def check_output(path: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any long work, a path that cannot be written or is one of the command's inputs."""
    if path is None:
        return
    if str(path) == "-":
        raise ValueError("only a table can go to standard output: give a file name in place of -")
    target = path.expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():  # a pipe or a device is written in place
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    for source in filter(None, inputs):
        with suppress(OSError):  # either may not exist
            read = os.fstat(0) if source == "-" else Path(source).expanduser().stat()
            if os.path.samestat(read, target.stat()):
                raise ValueError(f"cannot write {path}: it is an input of this command")
    if not os.access(folder, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"cannot write {path}: permission denied")


def check_model_output(path: Path | None, *inputs: str | Path | None) -> None:
    check_output(path, *inputs)
    if path is not None and path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise ValueError(f"cannot write {path}: a model is not a table; use a name such as model.gputree")


def check_table_output(path: Path | None, *inputs: str | Path | None) -> None:
    from gputree.cli.files import table_format

    if path is not None and str(path) != "-":
        check_output(path, *inputs)
        table_format(path)


def spare_path(path: Path) -> Path:
    """A name beside `path` that nothing has yet, for a model that is not complete."""
    path, number = path.expanduser(), 1
    while os.path.lexists(spare := path.with_stem(f"{path.stem}.partial{number if number > 1 else ''}")):
        number += 1
    return spare
