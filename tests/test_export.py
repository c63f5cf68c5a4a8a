"""DuckDB, SQLite and onnxruntime run the exports, and give what `predict` gives."""

import datetime
import json
import sqlite3
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import gputree
from exports import (
    MODELS,
    TERMS,
    assert_predicts_alike,
    awkward_table,
    deep_tree_and_rows,
    in_duckdb,
    in_onnxruntime,
    in_sqlite,
    model_and_rows,
    quietly,
    term_and_rows,
    thousand_trees_and_rows,
)
from gputree.cli import run
from gputree.export.dialects import DIALECTS

ENGINES = in_duckdb, in_sqlite, in_onnxruntime
each_engine = pytest.mark.parametrize("engine", ENGINES)


def memorised(column, name="x"):
    """A tree with a leaf for each value of a column, and its table."""
    table = pd.DataFrame({name: column, "y": np.arange(len(column), dtype=float)})
    return gputree.rpart(table[[name]], table["y"], minsplit=2, cp=0, xval=0, usesurrogate=0), table


@each_engine
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_predicts_alike_on_awkward_tables(engine, name):
    assert_predicts_alike(engine, *model_and_rows(name, seed=list(MODELS).index(name)))


@pytest.mark.parametrize("term", TERMS)
def test_formula_terms_are_computed_alike(term):
    model, table = term_and_rows(term)
    for engine in ENGINES:
        if engine is not in_sqlite or "span" not in term:
            assert_predicts_alike(engine, model, table)


@each_engine
@pytest.mark.parametrize(
    ("term", "inverse"),
    [
        ("log(x)", np.exp),
        ("exp(x)", np.log),
        ("log10(x + 1)", lambda cut: 10**cut - 1),
        ("sqrt(x)", np.square),
    ],
)
def test_values_beside_the_cut_of_a_rounded_function_go_the_same_way(engine, term, inverse):
    table = pd.DataFrame({"x": np.random.default_rng(0).uniform(1, 9, 60), "y": np.arange(60.0)})
    model = gputree.rpart(f"y ~ {term}", table, minsplit=2, cp=0, xval=0)
    centres = inverse(model.splits["threshold"].to_numpy())[:, None]
    near = centres + np.arange(-12, 13) * np.spacing(centres)
    assert_predicts_alike(engine, model, pd.DataFrame({"x": near.ravel()}))


@pytest.mark.parametrize(("dialect", "connect"), [("duckdb", duckdb.connect), ("sqlite", sqlite3.connect)])
def test_a_database_reads_every_number_back_to_the_bit(dialect, connect):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, 3000).view(float)
    numbers = [*numbers[~np.isnan(numbers)].tolist(), 5e-324, sys.float_info.max, np.inf, -np.inf, 0.1, 1e22]
    rows = ", ".join(f"({DIALECTS[dialect].number(number)})" for number in numbers)
    with closing(connect(":memory:")) as database:
        assert [row[0] for row in database.execute(f"VALUES {rows}").fetchall()] == numbers


@each_engine
@pytest.mark.parametrize("unit", ["us", "ns"])
def test_times_a_tick_apart_are_told_apart(engine, unit):
    ticks = np.arange(-20, 20) + np.repeat([0, 10**9], 20) * (unit == "ns")
    model, table = memorised(np.concatenate([ticks - 10**6, ticks]).astype(f"M8[{unit}]"))
    if engine is in_sqlite:  # pandas would write microseconds
        table["x"] = np.datetime_as_string(table["x"].to_numpy())
    assert_predicts_alike(engine, model, table)


@each_engine
def test_a_tree_of_the_greatest_depth(engine):
    assert_predicts_alike(engine, *deep_tree_and_rows())


def test_a_full_tree_is_not_nested_too_deeply_for_sqlite():
    model, table = memorised(np.arange(2.0**15))
    assert_predicts_alike(in_sqlite, model, table[::50])


@each_engine
def test_a_thousand_trees(engine):
    assert_predicts_alike(engine, *thousand_trees_and_rows())


@each_engine
@pytest.mark.parametrize("n_rows", [0, 1])
def test_tables_of_one_row_or_none(engine, n_rows):
    model, table = model_and_rows("boosting", 0)
    assert_predicts_alike(engine, model, table[5 : 5 + n_rows])


@each_engine
def test_mfinal_exports_the_first_trees(engine):
    assert_predicts_alike(engine, *model_and_rows("boosting", 0), mfinal=3)


def test_nan_in_a_database_is_missing():
    model, _ = memorised([1.0, 2.0, 3.0])
    query = "CREATE TABLE step1 AS SELECT 'NaN'::DOUBLE AS x; " + model.to_sql("step1")
    with duckdb.connect() as database:
        assert database.execute(query).fetchall() == [(1.0,)]


def test_kept_columns_come_first_from_a_table_in_a_schema():
    model, _ = memorised([1.0, 2.0, 3.0])
    with duckdb.connect() as database:
        database.execute("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 'k' AS v0, 3 AS x")
        found = database.execute(model.to_sql(("s", "t"), keep=["v0", "x"])).df()
    assert found.to_dict("records") == [{"v0": "k", "x": 3, "prediction": 2.0}]


def test_a_column_that_sqlite_lacks_is_an_error_and_not_a_text():
    model, table = memorised([1.0, 2.0, 3.0])
    with pytest.raises(Exception, match="no such column"):
        in_sqlite(model, table.rename(columns={"x": "z"}))


def test_an_onnx_model_lists_its_classes():
    model, _ = model_and_rows("root", 0)
    assert json.loads(model.to_onnx().metadata_props[0].value) == model.classes


@pytest.mark.parametrize("size", [lambda m: len(m.to_sql("t")), lambda m: m.to_onnx().ByteSize()])
def test_size_is_linear_in_the_splits(size):
    table, per_split = awkward_table(3000, 0), []
    for maxdepth in 5, 9, 30:
        model = gputree.rpart("y ~ a + b + count + grade + day", table, maxdepth=maxdepth, cp=0, xval=0)
        per_split.append(size(model) / (model.splits["role"] != "competitor").sum())
    assert max(per_split[1:]) < min(1.2 * per_split[0], 100)


@pytest.mark.parametrize(
    ("term", "dialect", "message"),
    [
        ('I(grade > "low")', "duckdb", "grade > .* does not keep the order"),
        ("factor(log(count))", "duckdb", r"factor\(log\(count\)\).* last bit"),
        ("span", "sqlite", "'span' to SQLite: it has no type for a duration"),
        ("I(a%%2)", "postgres", "%% .* to PostgreSQL"),
        ("a", "oracle", "dialect must be one of"),
    ],
)
def test_terms_that_cannot_be_exported_are_refused_by_name(term, dialect, message):
    with pytest.raises(ValueError, match=message):
        term_and_rows(term)[0].to_sql("t", dialect)


@pytest.mark.parametrize(
    ("column", "name", "export", "message"),
    [
        (["", "a"], "x", lambda model: model.to_onnx(), "'x' to ONNX: it has the level ''"),
        (["a\0", "b"], "x", lambda model: model.to_sql("t"), "'x' to DuckDB: .* NUL"),
        ([1, 2], "prediction", lambda model: model.to_onnx(), "'prediction' .* an output has that name"),
        ([1, 2], "x", lambda model: model.to_sql("t", keep=["X"]), "'x' and 'X'"),
        ([1, 2], "x", lambda model: model.to_sql("t", keep=["prediction"]), "'prediction' and 'prediction'"),
        ([1, 2], "x", lambda model: model.to_sql(""), "the name ''"),
        (pd.Categorical([2**53, 2**53 + 1]), "x", lambda model: model.to_sql("t"), "'x' .* too large"),
        (
            pd.Categorical(pd.date_range("2024", periods=2)),
            "x",
            lambda model: model.to_onnx(),
            "'x' .* times",
        ),
    ],
)
def test_names_and_levels_that_a_target_would_confuse_are_refused(column, name, export, message):
    with pytest.raises(ValueError, match=message):
        export(quietly(memorised, column, name)[0])


@pytest.mark.parametrize(("package", "extra"), [("sqlglot", "sql"), ("onnx", "onnx")])
def test_a_missing_library_names_its_extra(package, extra, monkeypatch):
    model, _ = memorised([1, 2])
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        model.to_sql("t") if extra == "sql" else model.to_onnx()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, _ = model_and_rows("boosting", 0)
    model.save("model.gputree")
    memorised([1, 2])[0].save("tree.gputree")
    return model


def test_the_command_writes_what_the_methods_give(saved, capsys):
    query = saved.to_sql(("s", "t"), "sqlite", keep=["y"], mfinal=2) + ";\n"
    command = "export model.gputree --schema s --table t --dialect sqlite --keep y --mfinal 2"
    assert run(command.split()) == run(f"{command} -o model.sql".split()) == 0
    assert capsys.readouterr().out == Path("model.sql").read_text(encoding="utf-8") == query
    assert run(["export", "model.gputree", "-o", "model.onnx"]) == 0
    assert Path("model.onnx").read_bytes() == saved.to_onnx().SerializeToString()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --table"),
        ("-o out.txt", "use .sql or .onnx"),
        ("-o out.onnx --dialect sqlite", "--dialect applies to SQL"),
        ("-o out.sql --table t --dialect mysql", "dialect must be one of"),
        ("-o out.onnx --mfinal 2", "--mfinal applies to an ensemble"),
    ],
)
def test_the_command_refuses_bad_flags_and_writes_nothing(saved, capsys, flags, message):
    assert run(["export", "tree.gputree", *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path().glob("out.*"))


@pytest.mark.parametrize(("dialect", "connect"), [("duckdb", duckdb.connect), ("sqlite", sqlite3.connect)])
def test_a_view_matches_levels_exactly_whatever_the_collation(dialect, connect):
    model, table = memorised(["A", "a", "b"])
    with closing(connect(":memory:")) as database:
        database.execute("CREATE TABLE t (x TEXT COLLATE NOCASE)")
        database.execute("INSERT INTO t VALUES ('A'), ('a'), ('b')")
        database.execute(f"CREATE VIEW scored AS {model.to_sql('t', dialect)}")
        assert [row[0] for row in database.execute("SELECT * FROM scored").fetchall()] == table["y"].tolist()


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("DATE", [datetime.date(1969, 12, 31), datetime.date(1970, 1, 1), datetime.date(2500, 1, 1)]),
        ("TIME", [datetime.time(0), datetime.time(9, 30), datetime.time(9, 30, 0, 1)]),
        ("DECIMAL(9, 2)", [Decimal("0.10"), Decimal("0.11"), Decimal("7")]),
    ],
)
def test_duckdbs_own_types_are_read_as_in_training(kind, cells):
    model, table = memorised(cells)
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE t (x {kind})")
        database.executemany("INSERT INTO t VALUES (?)", [[cell] for cell in cells])
        assert database.execute(model.to_sql("t")).df()["prediction"].tolist() == table["y"].tolist()
