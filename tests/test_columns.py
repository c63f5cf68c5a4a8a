"""Every kind of table and column gives the same arrays, or an error that names the column."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gputree.data.design import prepare
from gputree.data.schema import Variable

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan
DAY = 86_400.0
Y = [1.0, 2.0, 3.0]


def fitted(values, formula="y ~ ."):
    return prepare(formula, {"y": Y, "v": values, "constant": 1})


def containers(values, *dtypes):
    """The same values as each library holds them."""
    arrow = pa.array(values)
    yield from (values, np.array(values, object), pd.Series(values), pl.Series(values), arrow)
    yield from (pa.chunked_array([arrow[:1], arrow[1:]]), pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)))
    yield from (pd.Series(values, dtype=dtype) for dtype in dtypes)


ZONE = dt.timezone(dt.timedelta(hours=0))
CASES = [
    ([2, None, 1], ["Int8", "UInt64", "Float32", "float16", "Sparse[float]"], "numeric", [2, NAN, 1], ()),
    ([Decimal("1.5"), None, Decimal("2.0")], [], "numeric", [1.5, NAN, 2], ()),
    ([np.inf, None, -np.inf], ["Float64"], "numeric", [np.inf, NAN, -np.inf], ()),
    ([None, None, None], [], "numeric", [NAN] * 3, ()),
    ([True, None, False], ["boolean"], "boolean", [1, NAN, 0], ()),
    (["b", None, "B"], ["string[python]", "string[pyarrow]"], "factor", [1, NAN, 0], ("B", "b")),
    ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], ["M8[s]", "M8[ns]"], "date", [DAY, NAN, -DAY], ()),
    ([dt.datetime(1970, 1, 2, tzinfo=ZONE), None, None], [], "date", [DAY, NAN, NAN], ()),
    ([dt.timedelta(1), None, dt.timedelta(0, 0.25)], ["m8[ms]", "m8[ns]"], "duration", [DAY, NAN, 0.25], ()),
    ([dt.time(0, 1), None, dt.time(1)], [], "duration", [60, NAN, 3600], ()),
]


@pytest.mark.parametrize(("values", "dtypes", "kind", "expected", "levels"), CASES)
def test_libraries_agree(values, dtypes, kind, expected, levels):
    reference = fitted(values).schema
    assert (reference.variables[0].kind, reference.variables[0].levels) == (kind, levels)
    for held in containers(values, *dtypes):
        design = fitted(held)
        assert design.schema.variables == reference.variables, held
        assert_array_equal(design.x[0], expected)
        assert_array_equal(reference.encode({"v": held, "constant": 1})[0][0], expected)


@pytest.mark.parametrize("dtype", ["i1", ">i4", "u8", "f2", ">f8", "g", "O"])
def test_whole_numbers_are_one_label_in_any_dtype(dtype):
    design = fitted(np.array([10, 9, 10], dtype), "y ~ factor(v)")
    assert design.schema.variables[0].levels == (9, 10)
    for new in ([10.0, 9.0], pd.Categorical([10, 9]), ["10", "9"], pd.array([10, 9], "Int64")):
        assert_array_equal(design.schema.encode({"v": new})[0], [[1, 0]])


def test_large_integer_labels_stay_distinct_beside_gaps():
    big = 2**60
    for held in containers([big, None, big + 1], "Int64"):
        if not (isinstance(held, pd.Series) and held.dtype == float):
            assert fitted(held, "y ~ factor(v)").schema.variables[0].levels == (big, big + 1)


def test_categories_keep_their_levels():
    size = pd.Categorical(["mid", None, "low"], ["low", "mid", "high"], ordered=True)
    for held in (size, pa.array(size), pd.Series(pa.array(size), dtype=pd.ArrowDtype(pa.array(size).type))):
        assert fitted(held).schema.variables[0] == Variable("v", "ordered", ("low", "mid", "high"))
    enum = fitted(pl.Series(["mid", None, "low"], dtype=pl.Enum(["mid", "low", "high"])))
    assert enum.schema.variables[0].levels == ("mid", "low", "high")
    assert_array_equal(enum.x[0], [0, NAN, 1])
    assert fitted(pl.Series(["b", None, "a"], dtype=pl.Categorical)).schema.variables[0].levels == ("a", "b")
    assert fitted(size, "y ~ factor(v)").schema.variables[0].levels == ("low", "mid")
    assert fitted(pd.cut(Y, [0, 2, 4])).schema.variables[0].levels == ("(0, 2]", "(2, 4]")


def test_mixed_objects_are_text_and_nan_is_a_gap():
    assert fitted([1.0, "a", "1"]).schema.variables[0].levels == ("1", "a")
    assert_array_equal(fitted(["a", NAN, pd.NA]).x[0], [0, NAN, NAN])
    assert_array_equal(fitted(np.ma.array(["a", "b", "c"], mask=[0, 1, 0])).x[0], [0, NAN, 1])


def test_an_instant_is_one_number_in_every_unit_and_zone():
    moments = pd.to_datetime(["2024-05-01 10:00:00.123", "1950-01-01 00:00:00.007", None], utc=True)
    design = fitted(moments.as_unit("ms"))
    for new in (moments.as_unit("ns").tz_convert("Asia/Tokyo"), pl.Series(moments.tz_convert("Asia/Tokyo"))):
        assert_array_equal(design.schema.encode({"v": new, "constant": 1})[0], design.x)
    with pytest.raises(TypeError, match="'v' holds dates without a time zone"):
        design.schema.encode({"v": moments.tz_localize(None), "constant": 1})


def test_cuts_print_as_dates():
    assert Variable("v", "date").format_cut(DAY) == "1970-01-02"
    assert Variable("v", "date", zoned=True).format_cut(1.5 * DAY) == "1970-01-02 12:00:00 UTC"
    assert Variable("v", "duration").format_cut(-1.5 * DAY) == "-1 days 12:00:00"
    assert Variable("v", "numeric").format_cut(1.5) is None
    assert Variable("v", "date").format_cut(np.inf) == "inf seconds"


@pytest.mark.parametrize(
    "values",
    [
        np.array([1j, 2, 3]),
        [1j, None, 2],
        [[1], [2], [3]],
        [(1,), (2,), None],
        [{}, {}, {}],
        [object()] * 3,
        np.ones((3, 2)),
        pl.Series([[1], [2], [3]]),
        pa.array([[1], [2], [3]]),
    ],
)
def test_complex_and_nested_values_are_refused(values):
    with pytest.raises(TypeError, match="column 'v' holds"):
        fitted(values)


class DeviceArray:
    """Like CuPy, refuses to convert implicitly."""

    __cuda_array_interface__ = None

    def __init__(self, array):
        self.get, self.shape = array.copy, array.shape

    def __len__(self):
        return self.shape[0]

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion")


def test_every_kind_of_table_gives_the_same_design():
    array = np.arange(6.0).reshape(3, 2)
    frame = pd.DataFrame(array, columns=["x0", "x1"])
    padded = np.zeros((6, 4))
    padded[::-2, ::2] = array
    array.flags.writeable = False
    tables = [
        *(array, np.asfortranarray(array), padded[::-2, ::2], array.astype(">f4"), array.astype(object)),
        *(np.ma.array(array), array.tolist(), DeviceArray(array), frame.to_records(index=False), frame),
        *(frame.to_dict("list"), frame.to_dict("records"), pl.DataFrame(frame), pa.table(frame)),
    ]
    for table in tables:
        design = prepare(table, DeviceArray(np.array(Y)), weights=DeviceArray(np.ones(3)))
        assert_array_equal(design.x, array.T)
        assert design.x.flags.c_contiguous and design.x.flags.owndata
        for new in tables:
            assert_array_equal(design.schema.encode(new)[0], array.T)
    assert_array_equal(prepare(np.ma.masked_equal(array, 2), Y).x[0], [0, NAN, 4])
    assert [each.name for each in prepare(pd.DataFrame(array), Y).schema.variables] == ["0", "1"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (scipy.sparse.eye(3).tocsr(), "sparse"),
        (np.ones((3, 2, 2)), "3 dimensions"),
        ([[1, 2], [3], [4, 5]], "differ in length"),
        ({"a": Y, "b": [1, 2]}, "column 'b' has 2 values"),
        (pd.DataFrame(np.ones((3, 2)), columns=[1, "1"]), "more than one column named '1'"),
        (pl.LazyFrame({"a": Y}), "LazyFrame"),
        (None, "NoneType"),
        (np.ones((0, 2)), "no rows"),
        (np.ones((3, 0)), "no predictors"),
        (np.broadcast_to(1.0, (3, 100_001)), "100,001 columns"),
        (np.broadcast_to(1.0, (2 * 10**9, 1)), "2,000,000,000 rows"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prepare(table, Y)


def test_polars_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import datetime, polars as pl
from gputree.data.design import prepare
table = pl.DataFrame({"y": ["a", "b"], "i": [1, None], "b": [None, True], "d": [datetime.date.today()] * 2})
print([each.kind for each in prepare("y ~ .", table).schema.variables])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "['numeric', 'boolean', 'date']"
