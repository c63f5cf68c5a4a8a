import csv

import numpy as np
import pandas as pd
import pytest

from gputree.cli.files import read_table, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", " =1", "-1+1"]


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_table_reads_back(tmp_path, name):
    pytest.importorskip({"t.parquet": "pyarrow", "t.xlsx": "openpyxl"}.get(name, "csv"))
    frame = pd.DataFrame(
        {
            "text": ['Köln, "Süd"', None, "two\nlines"],
            "x": [-(0.1 + 0.2), np.nan, np.inf],
            "n": [-1, 2, 3],
            "ok": [True, False, True],
            "day": np.array(["2024-01-31T10:00", "NaT", "2024-02-01"], "datetime64[us]"),
            "wait": np.array([90_000_000, 0, 10**11], "timedelta64[us]"),
        }
    )
    write_table(frame.set_axis([7, 7, 1]), tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), frame, check_exact=True)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_text_is_no_formula(tmp_path, dtype):
    frame = pd.DataFrame(
        {"=h": pd.Series([*FORMULAS, "a;=1\t+A1", "-5", "(-1, -0.5]"], dtype=dtype), "x": -1.5}
    )
    write_table(frame, tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        text, numbers = zip(*csv.reader(file), strict=True)
    assert text == ("'=h", *("'" + formula for formula in FORMULAS), "a;'=1\t'+A1", "-5", "(-1, -0.5]")
    assert set(numbers) == {"x", "-1.5"}


def test_xlsx_text_is_no_formula(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    write_table(pd.DataFrame({"=h": FORMULAS, "x": -1.5}), tmp_path / "t.xlsx")
    text, numbers = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in text] == [(value, "s") for value in ["=h", *FORMULAS]]
    assert numbers[1].value == -1.5


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", object])
def test_xlsx_keeps_every_digit_of_a_long_integer(tmp_path, dtype):
    openpyxl = pytest.importorskip("openpyxl")
    ids = [2**53 + 1, 2**62 + 1, 10**15 + 1, 7]
    write_table(pd.DataFrame({"id": pd.Series(ids, dtype=dtype)}), tmp_path / "t.xlsx")
    (cells,) = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [cell.value for cell in cells[1:]] == [*map(str, ids[:3]), 7]
    assert read_table(tmp_path / "t.xlsx")["id"].tolist() == ids


def test_one_column_keeps_a_line_for_each_row(capsys):
    write_table(pd.DataFrame({"y": [np.nan, -1.0, np.nan]}), None)
    assert capsys.readouterr().out == 'y\n""\n-1.0\n""\n'


def test_a_failed_write_leaves_the_old_file(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "t.xlsx"
    path.write_text("old")
    with pytest.raises(ValueError, match="column 'a'"):
        write_table(pd.DataFrame({"a": ["\x01"]}), path)
    with pytest.raises(ValueError, match=r"use \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xls")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
