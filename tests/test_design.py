"""Rows, responses and weights in training, and the encoding of new tables by the schema."""

import copy
import json
import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gputree.data import matrix
from gputree.data.design import check_subset, check_weights, prepare
from gputree.data.schema import Schema
from gputree.notices import GputreeWarning
from tables import load

pytestmark = pytest.mark.filterwarnings("error::gputree.notices.GputreeWarning", "error::RuntimeWarning")
NAN = np.nan


@pytest.fixture
def table():
    columns = {
        "y": [1, NAN, 3, 4, 5],
        "x": [1, 2, NAN, np.inf, 5],
        "g": ["b", "z", None, "a", "b"],
        "w": [1, NAN, 1, 2, 3],
    }
    return pd.DataFrame(columns, index=list("pqrst"))


def response(y, method=None):
    design = prepare(np.arange(len(y)), y, method=method)
    return design.response, design.schema


def test_rows_go_if_the_response_or_every_predictor_is_missing(table):
    before = table.copy()
    design = prepare("y ~ .", table, weights="w")
    assert_array_equal(design.x, [[1, np.inf, 5], [1, 0, 1]])
    assert design.x.flags.c_contiguous and design.x.flags.owndata
    assert design.schema.variables[1].levels == ("a", "b")
    assert design.schema.column_kinds == {"y": "number", "x": "number", "g": "text"}
    assert (design.rows.tolist(), design.index.tolist()) == ([0, 3, 4], ["p", "s", "t"])
    assert (design.n_input, design.n_dropped, design.weights.tolist()) == (5, 2, [1, 2, 3])
    assert_array_equal(design.response.values, [[1], [4], [5]])
    pd.testing.assert_frame_equal(table, before)


def test_subset_and_excluded_columns(table):
    chosen = pd.array([True, True, None, False, True])
    design = prepare("y ~ .", table.assign(use=chosen), subset="use", exclude=["w"])
    assert (design.rows.tolist(), design.n_dropped) == ([0, 4], 1)
    assert design.schema.variables[1].levels == ("b",)
    assert design.schema.predictor_columns == ["x", "g"]


@pytest.mark.parametrize(
    ("formula", "name", "kind", "shape", "n_dropped"),
    [
        ("Price/1000 ~ . - Rim - Tires - Model2", "car90", "numeric", (30, 105), 6),
        ("Surv(time, status) ~ . - inst", "lung", "survival", (7, 228), 0),
        ("cbind(Holders, Claims) ~ District + Group + Age", "Insurance", "counts", (3, 64), 0),
        ("Reliability ~ Price + Country + Mileage + Type", "cu.summary", "factor", (4, 85), 32),
    ],
)
def test_a_saved_schema_encodes_its_training_table_as_training_did(formula, name, kind, shape, n_dropped):
    data = load(name)
    design = prepare(formula, data)
    assert (design.response.kind, design.x.shape, design.n_dropped) == (kind, shape, n_dropped)
    schema = Schema.from_json(json.loads(json.dumps(design.schema.to_json(), allow_nan=False)))
    assert schema == design.schema
    assert_array_equal(schema.encode(data)[0][:, design.rows], design.x)
    assert_array_equal(schema.encode_response(data).values[design.rows], design.response.values)


@pytest.mark.parametrize(
    ("y", "method", "classes"),
    [
        (["b", "a"], None, ("a", "b")),
        (["b", "a"], "user", ("a", "b")),
        ([True, False], None, (False, True)),
        (pd.array([True, False, None]), None, (False, True)),
        (pd.array([10, 9, None]), "class", (9, 10)),
        (np.array([2.5, 1.0]), "class", (1.0, 2.5)),
        (pd.Categorical([1, 2], [2, 1, 0]), None, (2, 1, 0)),
    ],
)
def test_classes_keep_their_types(y, method, classes):
    made, schema = response(y, method)
    assert repr(schema.classes) == repr(classes)
    assert (made.values.tolist(), made.declared) == ([[1], [0]], isinstance(y, pd.Categorical))


@pytest.mark.parametrize(
    ("y", "method", "kind", "values"),
    [
        ([True, False], "anova", "numeric", [[1], [0]]),
        ([True, False], "poisson", "numeric", [[1], [0]]),
        ([[2, 1], [3, 0]], None, "counts", [[2, 1], [3, 0]]),
        ([[2, 2], [3, 1]], "exp", "survival", [[0, 2, 1], [0, 3, 0]]),
        ([[2, 1], [3, 1]], "exp", "survival", [[0, 2, 1], [0, 3, 1]]),
        ([[1, 2, True], [0, 3, False]], "exp", "survival", [[1, 2, 1], [0, 3, 0]]),
        ([[1, -2, 3, 4]], "user", "numeric", [[1, -2, 3, 4]]),
        (pd.to_timedelta([36], "h"), None, "numeric", [[1.5]]),
    ],
)
def test_responses(y, method, kind, values):
    made, _ = response(y, method)
    assert (made.kind, made.values.tolist()) == (kind, values)


@pytest.mark.parametrize(
    ("y", "method", "message"),
    [
        (["a", "b"], "anova", "'y' must hold numbers"),
        ([1, np.inf], None, "'y' must be finite.*row 1"),
        ([1, np.inf], "class", "'y' must be finite.*row 1"),
        ([1, 1e200], None, "within.*row 1"),
        ([None, None], None, "no rows are left.*'y'"),
        ([1, -1], "poisson", "count 'y' must be at least 0.*row 1"),
        ([0, 0], "poisson", "no events"),
        ([[1, 1], [0, 1]], None, "exposure.*row 1"),
        ([[1, 1], [0, 1]], "exp", "time.*positive.*row 1"),
        ([[2, 2, 1]], "exp", "stop time.*later.*row 0"),
        ([[1, 0], [1, 1], [1, 2]], "exp", "status.*row 2"),
        ([[1, 0]], "exp", "no events"),
        ([1, 2], "exp", "Surv"),
        ([[1, 2]], "class", "2 columns"),
        ([[1, 2, 3]], None, "3 columns"),
        (np.arange(1001.0), "class", "1,001 distinct values.*1,000 classes"),
        ([1, 2], "gini", "method must be"),
    ],
)
def test_bad_responses_name_the_column_and_row(y, method, message):
    with pytest.raises((ValueError, TypeError), match=message):
        response(y, method)


def test_status_coding_is_that_of_the_whole_training_column():
    data = pd.DataFrame({"t": [1, 2, 3], "s": [2, 1, 1], "x": 0})
    schema = prepare("Surv(t, s) ~ x", data).schema
    assert schema.encode_response(data[1:]).values[:, 2].tolist() == [0, 0]
    assert schema.encode_response(data.assign(s=True)).values[:, 2].tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="no events"):
        prepare("Surv(t, s) ~ x", data, subset=data.t > 1)


def test_offsets_add_up_and_are_refused_for_classes(table):
    design = prepare("y ~ x + offset(w) + offset(2 * w)", table)
    assert design.response.offset.tolist() == [3, 6, 9]
    assert_array_equal(design.schema.encode_response(table).offset, 3 * table.w)
    with pytest.raises(ValueError, match="offset"):
        prepare("g ~ x + offset(w)", table)


def test_new_responses_mark_gaps_and_unknown_classes():
    _, schema = response(["a", "b"])
    assert_array_equal(schema.encode_response([1, 2, 3], ["b", None, "c"]).values, [[1], [NAN], [-1]])
    with pytest.raises(ValueError, match="needs the response as y"):
        schema.encode_response([1, 2, 3])


@pytest.mark.parametrize(
    ("check", "values", "message"),
    [
        (check_weights, [1, -1], "not negative.*row 1"),
        (check_weights, [1, None], "missing value in row 1"),
        (check_weights, [np.inf], "finite"),
        (check_weights, [0, 0], "all zero"),
        (check_weights, ["1"], "must be numbers"),
        (check_weights, 2.0, "one-dimensional"),
        (check_subset, [0, 1], "boolean mask"),
        (check_subset, [False], "no rows"),
    ],
)
def test_bad_weights_and_subsets(check, values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check(values)


def test_per_row(table):
    design = prepare("y ~ x + g", table)
    for value in ("w", table.w, table.w.tolist(), [1, 2, 3], table.w[design.index]):
        assert design.per_row(value, "groups").tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"groups has 2 values.*5 rows, of which 3"):
        design.per_row([1, 2], "groups")


def test_a_reordered_series_is_refused(table):
    design, shuffled = prepare("y ~ x", table), table.y[::-1]
    for call in (
        lambda: design.per_row(shuffled, "groups"),
        lambda: design.per_row(table.y[design.index[::-1]], "groups"),
        lambda: prepare("y ~ x", table, weights=shuffled),
        lambda: prepare("y ~ x", table, subset=shuffled > 0),
        lambda: prepare(table[["x"]], shuffled),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()


def test_a_pickle_holds_no_excluded_column(table):
    design = prepare("y ~ x", table.assign(note="private"))
    saved = pickle.dumps(design)
    assert b"private" not in saved and b"note" not in saved
    assert pickle.loads(saved).per_row(table.w, "groups").tolist() == [1, 2, 3]
    assert design.per_row("note", "groups")[0] == "private"


def test_new_rows_in_any_form(table):
    schema = prepare("y ~ x + g", table).schema
    row = {"g": "b", "x": 5, "other": 1j}
    for new in (row, [row], pd.Series(row), pd.DataFrame([row]), table.loc["t"], [[5, "b"]], [5, "b"]):
        assert schema.encode(new)[0].tolist() == [[5], [1]]
    assert schema.encode(table.loc["t"])[1].tolist() == ["t"]
    assert schema.encode(table[:0])[0].shape == schema.encode([])[0].shape == (2, 0)
    assert np.isnan(schema.encode({"x": [None], "g": [NAN]})[0]).all()
    assert schema.encode({"g": ["b"]}, np.array([False, True]))[0][1].tolist() == [1]


def test_an_unseen_level_is_missing_with_one_warning(table):
    schema = prepare("y ~ g", table).schema
    with pytest.warns(GputreeWarning, match="'g'.*2 rows: 'z'") as caught:
        x, _ = schema.encode({"g": pd.Categorical(["z", "b", "z"], ["z", "unused", "b"])})
    assert len(caught) == 1
    assert_array_equal(x, [[NAN, 1, NAN]])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": ["1"], "g": ["a"]}, "'x' holds text"),
        ({"x": pd.to_datetime(["2020-01-01"]), "g": ["a"]}, "'x' holds dates"),
        ({"x": [1], "g": [0.5]}, "'g' held labels"),
        ({"X": [1], "g": ["a"]}, "no column 'x'; did you mean 'X'"),
        (pd.DataFrame([[1.0, 2.0, "a"]], columns=["x", "x", "g"]), "more than one column named 'x'"),
        (np.ones((2, 3)), "3 column.*reads 2: x, g"),
    ],
)
def test_bad_new_tables_name_the_column(table, new, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prepare("y ~ x + g", table).schema.encode(new)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("terms", "is_view"), [("a+b+c", True), ("d+b", True), ("c", True), ("a+b+d", False)]
)
def test_evenly_spaced_floats_are_not_copied(order, terms, is_view):
    array = np.asarray(np.random.default_rng(0).random((9000, 5)), order=order)
    frame = pd.DataFrame(array, columns=list("abcdy"), copy=False)
    design = prepare(f"y ~ {terms}", frame, subset=frame.y > 0.2)
    x, _ = design.schema.encode(frame)
    assert_array_equal(x.T, frame[terms.split("+")])
    assert_array_equal(x[:, design.rows], design.x)
    assert np.shares_memory(x, array) == is_view != x.flags.writeable
    assert np.shares_memory(prepare(array, frame.y).schema.encode(array)[0], array)


def test_training_makes_no_second_copy_of_the_table(monkeypatch):
    peaks, shrink = [], matrix.shrink

    def shrink_in_place(x, *shape):
        """NumPy reports an array twice to tracemalloc while it resizes it, although nothing is copied."""
        peaks.append(tracemalloc.get_traced_memory()[1])
        assert shrink(x, *shape) is x
        tracemalloc.reset_peak()
        return x

    monkeypatch.setattr(matrix, "shrink", shrink_in_place)
    array = np.random.default_rng(0).random((20_000, 50))
    array[7] = NAN
    tracemalloc.start()
    design = prepare(array, np.ones(len(array)))
    peak = max(*peaks, tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peak < 1.25 * array.nbytes
    assert_array_equal(design.x.T, np.delete(array, 7, axis=0))


def test_a_damaged_schema_is_a_value_error(table):
    saved = prepare("g ~ log(x) + factor(w) + y", table).schema.to_json()
    junk = [
        None,
        True,
        -1,
        2,
        NAN,
        "",
        "x",
        "date",
        "survival",
        [],
        [[]],
        [1, 1],
        {},
        {"x": []},
        'I(open("f"))',
    ]
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        parent = damaged = copy.deepcopy(saved)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.8):
                break
            parent = parent[key]
        parent[key] = rng.choice(junk)
        if rng.random() < 0.1:
            del parent[key]
        try:
            assert Schema.from_json(damaged).to_json() == damaged
        except ValueError:
            refused += 1
    assert refused > 700
    saved["variables"][0]["term"] = junk[-1]
    with pytest.raises(ValueError, match="'open' is not allowed"):
        Schema.from_json(saved)


def test_a_response_taken_from_x_is_not_a_predictor():
    table = pd.DataFrame({"x": [1, 2, 3], "y": ["a", "b", "a"]})
    assert prepare(table, table.y).schema.predictor_columns == ["x"]
    assert prepare(table, pd.Series([3, 1, 2], name="x")).schema.predictor_columns == ["x", "y"]
    with pytest.raises(TypeError, match="a formula goes before its table"):
        prepare(table, "y ~ .")
