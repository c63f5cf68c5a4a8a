"""Choose the predictors of a training table, and lay them out as a matrix."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from gputree.data import matrix
from gputree.data.columns import LABELLED, Column
from gputree.data.expressions import evaluate
from gputree.data.formula import Expression, Term, column
from gputree.data.levels import training_levels
from gputree.data.schema import Variable
from gputree.data.screening import describe_identifier, is_plain_text, refuse_stray_words
from gputree.data.tables import Table
from gputree.limits import MAX_COLUMNS, MAX_LEVELS
from gputree.notices import warn


def choose_terms(
    terms: list[Term], response: Expression | None, table: Table, reserved: list[str]
) -> tuple[tuple[Expression, ...], tuple[Expression, ...]]:
    """The predictors in formula order, and the offsets."""
    for name in reserved:
        table.locate(name)
    chosen = _expand(terms, table, taken={*reserved, *(response.columns if response else ())})
    if response and response.text in chosen:
        raise ValueError(f"the response {response.name!r} cannot also be a predictor")
    predictors: dict[str, Expression] = {}
    for term in chosen.values():
        if term.operation != "offset" and predictors.setdefault(term.name, term) is not term:
            raise ValueError(f"two predictors are named {term.name!r}")
    if not predictors:
        raise ValueError("there are no predictors: a tree needs at least one column to split on")
    if len(predictors) > MAX_COLUMNS:
        raise ValueError(f"there are {len(predictors):,} predictors; the limit is {MAX_COLUMNS:,}")
    offsets = tuple(term.arguments[0] for term in chosen.values() if term.operation == "offset")
    return tuple(predictors.values()), offsets


def _expand(terms: list[Term], table: Table, taken: set[str]) -> dict[str, Expression]:
    """The expressions that some terms leave, by their text. `.` stands for the columns not `taken`."""
    chosen: dict[str, Expression] = {}
    for added, item in terms:
        if item is None:
            found = {term.text: term for term in [column(name) for name in table.names if name not in taken]}
        elif isinstance(item, list):
            found = _expand(item, table, taken)
        else:
            for name in item.columns:
                table.locate(name)
            found = {item.text: item}
        if added:
            chosen.update(found)
        else:
            for text in found:
                chosen.pop(text, None)
    return chosen


def read_predictors(
    terms: tuple[Expression, ...],
    read: Callable[..., Column],
    rows: np.ndarray | None,
    table: Table,
    named: Collection[str] | None,
) -> tuple[matrix.Matrix, tuple[Variable, ...], dict[str, str]]:
    """The matrix, its variables, and by name a description of each identifier that was left out.

    Terms whose text is in `named` are never left out. With None, all text is taken as it is.
    """
    x = matrix.empty(len(terms), table.n_rows if rows is None else len(rows), table.gpu)
    variables = []
    identifiers = {}

    def columns() -> Iterator[np.ndarray]:
        for term in terms:
            found = read(term.columns[0], stay=True) if term.operation == "column" else evaluate(term, read)
            if labelled := found.kind in LABELLED:
                found = found.take(rows)
                if named is not None and term.operation == "column" and is_plain_text(found):
                    refuse_stray_words(found, term.name, f"write factor({term.text}) or make it a category")
                    if term.text not in named and (description := describe_identifier(found, term.name)):
                        identifiers[term.name] = description
                        continue
                found = training_levels(found, term.name, MAX_LEVELS)
            kind = "numeric" if found.kind == "missing" else found.kind
            variables.append(Variable(term.name, kind, found.levels, found.zoned, found.originals))
            yield found.floats() if labelled else found.values

    matrix.fill(x, enumerate(columns()), rows)
    return matrix.shrink(x, len(variables), x.shape[1]), tuple(variables), identifiers


def identifier_places(
    identifiers: Collection[str], terms: tuple[Expression, ...], offsets: tuple[Expression, ...]
) -> dict[str, int]:
    """Where a bare array has each identifier that no other term reads."""
    if not identifiers:
        return {}
    still_read = {name for term in terms + offsets if term.name not in identifiers for name in term.columns}
    columns = dict.fromkeys(name for term in terms for name in term.columns)
    return {name: at for at, name in enumerate(columns) if name not in still_read}


def report_identifiers(descriptions: list[str], any_left: bool) -> None:
    if not descriptions:
        return
    listed = ", ".join(descriptions[:5]) + f" and {len(descriptions) - 5:,} more" * (len(descriptions) > 5)
    message = (
        f"left out {listed}: a tree would memorise an identifier. To keep such a column, name it in the "
        "formula or make it a category; if it holds numbers or dates, convert it to them"
    )
    if not any_left:
        raise ValueError(f"there are no predictors, having {message}")
    warn(message)


def as_before(variable: Variable, before: Variable) -> Variable:
    """A model that split a column as an unordered factor goes on doing so."""
    return (
        replace(variable, kind="factor")
        if (variable.kind, before.kind) == ("ordered", "factor")
        else variable
    )
