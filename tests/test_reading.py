import csv
import gzip
import io
import re
from datetime import datetime, timedelta
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from gputree.cli.files import ReadOptions, delimited, read_table

CLEAN = "city,x,n,day\nKöln,1234.5,1,2024-01-31\nNone,,-2,2024-02-03\nOslo,-0.25,3,\n"
LONG = 500  # more rows than the reader samples


@pytest.fixture
def read(tmp_path):
    def read(content, kinds=None, wanted=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.notes = []
        return read_table(
            path,
            kinds=kinds,
            used=lambda header: wanted or header,
            options=ReadOptions(**options),
            note=read.notes.append,
        )

    return read


def listed(column):
    return [None if pd.isna(value) else value for value in column]


def workbook(*sheets, change=lambda sheet: None):
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{at}")
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_clean_file_needs_no_guess(read):
    frame = read(CLEAN)
    assert listed(frame.city) == ["Köln", "None", "Oslo"]
    assert listed(frame.x) == [1234.5, None, -0.25]
    assert frame.n.dtype == np.int64
    assert listed(frame.day) == [datetime(2024, 1, 31), datetime(2024, 2, 3), None]
    assert read.notes == []


SAME = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("ö", "o\u0308"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "declared": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales, by city\n\n" + CLEAN,
    "metadata": "# Exported: today\nRows:,3\n" + CLEAN,
    "groups": "Place,Values,,When\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n  \n"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "write.csv": "".join(f'"{at or ""}",{line}\n' for at, line in enumerate(CLEAN.splitlines())),
    "write.table": '"city" "x" "n" "day"\n"1" "Köln" 1234.5 1 2024-01-31\n"2" "None" NA -2 2024-02-03\n'
    '"3" "Oslo" -0.25 3 NA\n',
    "missing words": CLEAN.replace(",,", ",None,").replace("3,\n", "3,-\n"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-03", "03/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-03", "2/3/24 12:00 AM"),
    "month names": CLEAN.replace("2024-01-31", "31-Jan-24").replace("2024-02-03", '"February 3, 2024"'),
    "zones": CLEAN.replace("01-31", "01-31T02:00:00+02:00").replace("02-03", "02-03T00:00Z"),
    "footnotes": CLEAN + ',,,\nSource: ONS,,,\n\n"* rounded,\nand revised"\n\n',
    "joined files": CLEAN.replace("Oslo", "\ufeffcity,x,n,day\nOslo"),
}


@pytest.mark.parametrize("name", SAME)
def test_other_spellings_give_the_clean_table(read, name):
    pd.testing.assert_frame_equal(read(SAME[name]), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("x;y\n1.234;a\n", "'x', line 2: '1.234'.*--decimal", {"decimal": ","}, [1234]),
        ('x,y\n"1,234",a\n', "'x', line 2: '1,234'.*--decimal", {"decimal": "."}, [1234]),
        ("x\n01/02/2024\n", "line 2.*--date-order", {"date_order": "mdy"}, [datetime(2024, 1, 2)]),
        ("x\n1\n2\n3\n4\n5\nn.k.\n", "line 7: 'n.k.'.*--na", {"na": ["n.k."]}, [1, 2, 3, 4, 5, None]),
        ("x,y\n" + "1,a\n" * 20 + "Source: ONS,\n", "line 22.*--skip-row", {"skip_row": [22]}, [1] * 20),
        ("x\n$1\n€2\n", "line 3: '€2'.*--text", {"text": ["x"]}, ["$1", "€2"]),
        ("x,y\na,1\nb,2\nTotal,3\n", "line 4.*'Total'.*--skip-row 4", {"skip_row": [4]}, ["a", "b"]),
        ("x,y\nBP,1\nEni,2\nTotal,3\n", "--text x", {"text": ["x"]}, ["BP", "Eni", "Total"]),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells.*--skip-row 3", {"skip_row": [3]}, [1, 6]),
        ("Sales, north\nx,y\n0,a\n1,b\n", "line 2: 'x'.*--header-row", {"header_row": 2}, [0, 1]),
        ("1.5,2\n3,4\n", "--header-row 0", {"header_row": 0}, [1.5, 3]),
        ("x\nя\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, ["я"]),
    ],
)
def test_a_flag_settles_what_the_message_names(read, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert listed(read(content, **options).iloc[:, 0]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("a,b\n1,5,2\n2,5,3\n", "line 2 has 3 cells"),
        ("a,b,c\n" + "1,2,\n" * LONG + "1,2\n", f"line {LONG + 2} has 2 cells"),
        ("a,b,c\n" + "1,2,\n" * LONG + "1,5,2,\n", f"line {LONG + 2} has 4 cells"),
        ('a,b\n"x\ny",1\n\n"z"\n', "line 5 has 1 cell"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2 has a quote"),
        ('a,b\n1,x\n2,"y', "line 3 has a quote"),
        ("d\n2024-01-01\n2024-02-30\n", "line 3: '2024-02-30' is not a date"),
        ("d\n" + "".join(f"2024-01-0{day}\n" for day in range(1, 7)) + "today\n", "'today' is not a date"),
        ("d\n13/01/2024\n01/13/2024\n", "--date-order"),
        ("a;b\n1,5;x\n2,5;x\n0.5;x\n", "line 4: '0.5'"),
        ("x,y\n" + "1,1\n" * LONG + "1\x002,2\n", f"line {LONG + 2} holds a NUL"),
        (("x\n" + "Köln\n" * 15).encode() + b"Z\xfcrich\n", "not text in one known encoding.*--encoding"),
        ("a,b\n" + '"x,y",1\n' * LONG + '"x,y"\n', f"line {LONG + 2} has 1 cell"),
        ("a,b\n" + "x,1\n" * LONG + "x,1,2\nx\n", f"line {LONG + 2} has 3 cells"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", "3,25"], [1.5, 2, 3.25]),
        (["1", "", "3", "", ""], [1, None, 3]),
        (["1", '""'], [1, None]),
        (["12.3%", "5%"], [0.123, 0.05]),
        (["\u22125", "(7)", "1\u00a0234"], [-5, -7, 1234]),
        (["€5", "€6"], [5, 6]),
        (["Inf", "-inf", "NaN"], [np.inf, -np.inf, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", "", "1"], [9007199254740993, None, 1]),
        (["12345678901234567891", "1"], ["12345678901234567891", "1"]),
        (["1" * 23, "", "1" * 22 + "2"], ["1" * 23, None, "1" * 22 + "2"]),
        (["25" + "0" * 20, "1"], [2.5e21, 1]),
        (['"$1,234"', "$999"], [1234, 999]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["1:30:00", "2 days 00:00:01"], [timedelta(minutes=90), timedelta(2, 1)]),
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"]),
        (["+", "-", "?"], ["+", "-", None]),
        (["1-", "2-"], ["1-", "2-"]),
        (["20s", "30s"], ["20s", "30s"]),
        (["4g", "5g"], ["4g", "5g"]),
        (["1L", "2L", "3"], ["1L", "2L", "3"]),
        (["18.00.00", "10.00.00", "10.11.12"], ["18.00.00", "10.00.00", "10.11.12"]),
        (["20-45-77", "40-47-84"], ["20-45-77", "40-47-84"]),
        (["1 Marine 20", "2 Junior 21"], ["1 Marine 20", "2 Junior 21"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["New York", "San Jose"], ["New York", "San Jose"]),
        (["✅", "±"], ["✅", "±"]),
    ],
)
def test_one_column(read, cells, expected):
    assert listed(read("\n".join(["x", *cells, ""])).x) == expected


def test_a_rare_word_among_few_numbers_is_reported(read):
    assert listed(read("x\n0\n3+\n" + "1\n" * 20).x)[:2] == ["0", "3+"]
    assert "since '3+' is no number" in read.notes[0]


def test_sparse_last_rows_are_not_footnotes(read):
    assert listed(read("city,x\nOslo,1\n\nNew York,\n").city) == ["Oslo", "New York"]
    assert listed(read("text,x\nok,1\nNote: late,\n").text) == ["ok", "Note: late"]
    assert listed(read('x,text\n1,"a\n\nNote: b"\n').text) == ["a\n\nNote: b"]


@pytest.mark.parametrize("sep", ",;\t|")
def test_any_table_that_csv_writes_reads_back(read, sep):
    random = np.random.default_rng(0)
    words = ["", "", "a", "é 1", 'say "a"', f"a{sep}b", "a 07", "a\n\nb", f'a"{sep}\n{sep}\nb']
    for _ in range(50):
        choice = words[: random.choice([7, 9])]
        rows = random.choice(choice, (random.integers(1, 6), 3)).tolist()
        csv.writer(file := io.StringIO(), delimiter=sep).writerows([["p", "q", "r"], *rows])
        frame = read(file.getvalue(), dict.fromkeys("pqr", "text"), sep=sep, header_row=1)
        assert frame.fillna("").to_numpy().tolist() == [row for row in rows if any(row)]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_clean_file_is_parsed_once_and_by_pandas(read, monkeypatch, end):
    parse = Mock(wraps=pd.read_csv)
    monkeypatch.setattr(pd, "read_csv", parse)
    monkeypatch.delattr(delimited, "_choose_records")
    rows = f'7,0.5,"Doe, J",01234,2024-01-05 08:00{end},NA,,20095,{end}' * LONG
    frame = read(f"n,x,name,zip,when{end}{rows}{end}")
    assert listed(frame.iloc[0]) == [7, 0.5, "Doe, J", "01234", datetime(2024, 1, 5, 8)]
    assert (len(frame), parse.call_count) == (2 * LONG, 1)


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp949", ["서울", "부산"]),
        ("gbk", ["北京", "上海"]),
        ("cp932", ["東京", "横浜"]),
        ("cp1251", ["Москва", "Тверь"]),
        ("cp1252", ["Köln", "Nîmes"]),
        ("utf-8", ["Köln", "北京"]),
        ("utf-16", ["Köln", "北京"]),
    ],
)
def test_text_in_a_code_page_of_excel_is_read_rightly(read, encoding, towns):
    rows = "".join(f"{town},0.123456,7.654321\n" for town in towns * 15)
    assert listed(read(f"city,x,y\n{rows}".encode(encoding)).city[-2:]) == towns


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_down_a_file_is_read_rightly(read, encoding):
    text = "city,x\n" + "Oslo,0.123456\n" * 20_000 + "Köln,1\n"
    assert read(text.encode(encoding)).city.iloc[-1] == "Köln"


def test_a_given_encoding_is_kept_to(read):
    assert listed(read("x\nOrléans\nSüd\n".encode("cp1252"), encoding="cp1252").x) == ["Orléans", "Süd"]
    with pytest.raises(ValueError, match="line 3 is not utf-8 text"):
        read("x\nOslo\nSüd\n".encode("cp1252"), encoding="utf-8")


def test_a_last_row_labelled_total_is_data_where_others_are_too(read):
    assert listed(read("loss,paid\nPartial,0\nTotal,0\nPartial,1\nTotal,1\n").paid) == [0, 0, 1, 1]


@pytest.mark.parametrize("options", [{}, {"sep": " "}])
def test_spaces_and_tabs_separate_alike(read, options):
    frame = read('mpg cyl name\n15.0   8\t"a\tb" \n  25.0 \t 4\t"c d"\n', **options)
    assert frame.to_dict("list") == {"mpg": [15, 25], "cyl": [8, 4], "name": ["a\tb", "c d"]}


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2024/9/30", ""),
        ("30.09.24", ""),
        ("30SEP2024", ""),
        ("30 Sept 2024", ""),
        ("Monday, September 30, 2024", ""),
        ("Sep 30, 2024 1:05 PM", "13:05"),
        ("9/30/2024 1:05:07 pm", "13:05:07"),
        ("30/09/2024 8:05", "08:05"),
        ("30.09.2024, 13:05:07,25", "13:05:07.25"),
        ("2024-09-30 8:05", "08:05"),
        ("2024-09-30 13:05:07 UTC", "13:05:07"),
        ("2024-09-30 13:05:07+02", "11:05:07"),
        ("30/09/2024 13:05 -0100", "14:05"),
    ],
)
def test_spellings_of_a_date(read, cell, time):
    expected = [datetime(2023, 5, 1), pd.Timestamp(f"2024-09-30 {time}")]
    assert listed(read(f'x\n2023-05-01\n"{cell}"\n').x) == expected


def test_long_integers_in_parquet_keep_their_digits_beside_missing_values(read):
    pytest.importorskip("pyarrow")
    ids = [2**60 + 1, None, 2**60 + 2]
    assert listed(read(pd.DataFrame({"id": pd.array(ids)}).to_parquet()).id) == ids


def test_late_rows_decide_the_type(read):
    frame = read("zip,word,n\n" + "1234,1,1\n" * LONG + "01234,a,2\n")
    assert listed(frame.iloc[-1]) == ["01234", "a", 2]
    assert listed(frame.iloc[0]) == ["1234", "1", 1]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("gap", ["", "n/a"])
def test_numbers_are_rounded_correctly(read, mark, gap):
    random = np.random.default_rng(0)
    values = (random.normal(size=LONG) * 10.0 ** random.integers(-30, 30, LONG)).tolist()
    lines = "".join(f"{value!r};a\n" for value in values).replace(".", mark)
    assert listed(read(f"x;y\n{lines}{gap};a\n").x) == [*values, None]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("country,2019,2020\nPeru,1,2\n", ["country", "2019", "2020"]),
        ("a,,c\nx,y,z\np,y,r\n", ["a", "V2", "c"]),
        (",x\n0,a\n1,b\n", ["x"]),
        ("# of rooms,kind\nfew,flat\nmany,house\n", ["# of rooms", "kind"]),
        ("Price, EUR;Weight, kg\n1,5;2,5\n", ["Price, EUR", "Weight, kg"]),
        (",x,y\nr1,NA,a\nr2,1,b\n", ["x", "y"]),
        ("x,y\n\nNA,a\n1,b\n", ["x", "y"]),
        ("Source:,me\nx,y\n1,a\n3,b\n", ["x", "y"]),
        ("Report, 2024\n\nx;y\n1,5;a\n2;b\n", ["x", "y"]),
        ("a,b,c,d,e\n", list("abcde")),
    ],
)
def test_unusual_headers(read, content, names):
    assert list(read(content)) == names


def test_kinds_override_guesses(read):
    kinds = {"Zip": "text", "n": "number", "ok": "boolean", "none": "date"}
    frame = read("zip,n,ok,none\n1234,007,1,\n1.50,8,no,\n", kinds)
    assert [listed(frame[name]) for name in kinds] == [["1234", "1.50"], [7, 8], [True, False], [None, None]]
    assert frame.none.dtype.kind == "M"


@pytest.mark.parametrize("kind", ["number", "boolean", "date", "duration"])
def test_a_cell_of_another_kind_is_named(read, kind):
    with pytest.raises(ValueError, match="column 'x', line 4: 'soon'"):
        read("x,y\n,1\n\nsoon,2\n", {"x": kind})


def test_unwanted_columns_stop_nothing(read):
    frame = read("x,d,e,e\n1,01/02/2024,a,b\n", wanted=["x"])
    assert listed(frame.iloc[0]) == [1, "01/02/2024", "a"]


def test_missing_words_can_be_added_and_removed(read):
    frame = read("land,x,y\nNA,-999.0,-999\nDE,1,n/a\n", na=["-999"], not_na=["NA"])
    assert [listed(frame[name]) for name in frame] == [["NA", "DE"], [None, 1], [None, None]]


@pytest.mark.parametrize("word", ["NA", "n/a"])
def test_a_word_kept_as_a_level_is_still_missing_among_numbers(read, word):
    frame = read(f"garage,width\n{word},5\nAttached,{word}\n", not_na=[word])
    assert [listed(frame[name]) for name in frame] == [[word, "Attached"], [5, None]]
    assert listed(read(f"x\n5\n{word}\n", not_na=[word], text=["x"]).x) == ["5", word]


def test_standard_input(read, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    pd.testing.assert_frame_equal(read_table("-"), read(CLEAN))


def test_a_workbook_gives_the_clean_table(read):
    rows = [
        ["Report"],
        [],
        [None, "city", "x", "n", "day"],
        [None, "Köln ", "1.234,5", 1, datetime(2024, 1, 31)],
        [None, "None", "#N/A", "-2", "3 Feb 2024"],
        [],
        [None, "Oslo", -0.25, 3],
        [],
        [None, "Source: ONS"],
    ]
    content = workbook([["Notes"], ["none"]], rows)
    pd.testing.assert_frame_equal(read(content), read(CLEAN))
    assert list(read(content, sheet="s0")) == ["Notes"]
    with pytest.raises(ValueError, match="the sheets are 's0', 's1'"):
        read(content, sheet="other")


def test_a_workbook_reads_as_it_looks(read):
    def change(sheet):
        sheet.merge_cells("A2:A3")
        sheet["B2"].number_format = "00000"

    frame = read(workbook([["g", "zip"], ["a", 1234], [None, 1234]], change=change))
    assert frame.to_dict("list") == {"g": ["a", "a"], "zip": ["01234", "1234"]}
    with pytest.raises(ValueError, match="B2 holds a formula"):
        read(workbook([["a", "b"], [1, "=A2*2"]]))


def test_parquet_keeps_its_types_unless_kinds_differ(read):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"s": ["1", "NA"], "n": [7, 8], "g": pd.Categorical(["b", "a"], ["b", "a"], True)})
    pd.testing.assert_frame_equal(read(frame.set_axis([5, 3]).to_parquet()), frame)
    converted = read(frame.to_parquet(), {"s": "number", "n": "text"})
    assert (listed(converted.s), listed(converted.n)) == ([1, None], ["7", "8"])
    with pytest.raises(ValueError, match="column 'g', row 1: 'b'"):
        read(frame.to_parquet(), {"g": "number"})
