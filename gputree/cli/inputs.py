"""Reading a data file for a formula or for a model, so that only the columns in use can be at fault."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from gputree.cli.files import ReadOptions, read_table
from gputree.cli.options import READING
from gputree.cli.outputs import note
from gputree.data.columns import read_column
from gputree.data.design import choose_terms
from gputree.data.formula import named_terms, parse_formula
from gputree.data.schema import Schema
from gputree.data.screening import stray_words
from gputree.data.tables import as_table
from gputree.tree.state import State, needed_variables

_COLUMN_OPTIONS = ("weights", "subset", "xval", "groups")


def read_flags(options: dict[str, Any]) -> ReadOptions:
    return ReadOptions(**{name: value for name, value in options.items() if name in READING})


def read_training(path: str, formula: str, keywords: dict[str, Any], flags: ReadOptions) -> pd.DataFrame:
    """`keywords` are those of the fit, of which some name columns."""
    response, terms = parse_formula(formula)
    reserved = [keywords[name] for name in _COLUMN_OPTIONS if isinstance(keywords.get(name), str)]
    named = [*response.columns, *reserved, *(name for term in named_terms(terms) for name in term.columns)]

    def used(header: list[str]) -> set[str]:
        columns = as_table(dict.fromkeys([*named, *header], ()))  # the fit reports a name that is absent
        predictors, offsets = choose_terms(terms, response, columns, reserved)
        return {*reserved, *(name for term in (response, *predictors, *offsets) for name in term.columns)}

    kinds = {keywords["subset"]: "boolean"} if "subset" in keywords else None
    table = read_table(path, kinds=kinds, options=flags, note=note, expected=named, used=used)
    for name in table.columns.intersection(response.columns):
        table[name] = _whole(table[name])
    for name in table.columns.intersection(list(flags.text)):
        if stray_words(read_column(table[name], name)):  # --text says that they are labels
            table[name] = table[name].astype("category")
    return table


def _whole(column: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a class is called 1, not 1.0, even beside missing values."""
    if column.dtype.kind != "f":
        return column
    values = column.dropna()
    return column.astype("Int64") if ((values == np.rint(values)) & (values.abs() < 2**53)).all() else column


def read_like(path: str, schema: Schema, wanted: Collection[str] | None, flags: ReadOptions) -> pd.DataFrame:
    """A table with the column types and the labels of a model. A wanted column that it lacks is text."""
    labels = [(term, each.levels) for term, each in zip(schema.terms, schema.variables, strict=True)]
    levels = {
        term.columns[0]: known
        for term, known in [*labels, (schema.response_term, schema.class_labels)]
        if term and known and len(term.columns) == 1
    }
    kinds = {name: schema.column_kinds.get(name, "text") for name in wanted or ()}
    return read_table(
        path,
        kinds=kinds,
        levels=levels,
        options=flags,
        note=note,
        used=lambda header: header if wanted is None else wanted,
        aligned=True,
    )


def read_for_model(
    path: str, fitted: Any, kept: Collection[str], also: Collection[str], flags: ReadOptions
) -> pd.DataFrame:
    """A table with the columns that a model's splits use, those to be `kept` in the output, and others."""
    state, schema = fitted._state, fitted._state.schema
    needed = needed_variables(state.trees) if isinstance(state, State) else state.needed
    used = {name for at in np.flatnonzero(needed) for name in schema.terms[at].columns}
    if not isinstance(state, State) and state.learner.adds_offset:
        used |= {name for term in schema.offsets for name in term.columns}
    # A model of a bare array matches columns by position, so it can rule none out by name.
    table = read_like(path, schema, None if schema.positional else used.union(kept, also), flags)
    for name in kept:
        as_table(table).locate(name)
    return table
