"""One row takes shortcuts through `predict`, and gets what it would get as part of a table."""

import datetime
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import gputree
from exports import MODELS, TERMS, model_and_rows, quietly, term_and_rows
from gputree.data import schema
from gputree.engine.forest import Rows

TYPES = None, "prob", "vector", "matrix", "node", "share", "votes", "link"
MOMENT = datetime.datetime(2024, 1, 2, 3, 4, 5, 678901)
CELLS = [
    None, np.nan, pd.NA, pd.NaT, 0, 1, 2, 1.0, 2.5, np.inf, -0.0, True, False, np.True_, np.int64(2), 10**400,
    np.float32(0.1), np.float64("nan"), Decimal(2), "", "1", "2.0", "True", "low", "new", "2024-01-02",
    "2024-02-30", "2024-01-02T03:04:05.5", "2024-01-02 03:04:05Z", "1970-01-02T00:00:00+00:00", "3 days",
    MOMENT, MOMENT.date(), MOMENT.replace(tzinfo=datetime.UTC), pd.Timestamp(MOMENT, tz="Asia/Tokyo"),
    datetime.date.min, pd.Timestamp("2024-01-02 00:00:00.000000301"), np.datetime64(MOMENT),
    datetime.timedelta(1), [1.0], 1j,
]  # fmt: skip


def outcome(function, *arguments):
    """The result or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except (ValueError, TypeError) as error:
            result = repr(error)
    return result, [str(each.message) for each in caught]


def assert_same(found, expected):
    check = pd.testing.assert_series_equal if expected.ndim == 1 else pd.testing.assert_frame_equal
    check(found, expected.reset_index(drop=True), check_exact=True)


@pytest.fixture(scope="module")
def numbers():
    x = np.random.default_rng(0).normal(size=(200, 4))
    y = np.where(x.sum(axis=1) > 0, "up", "down")
    x[::7, 1] = np.nan
    return gputree.bagging(x, y, mfinal=150), x


@pytest.mark.parametrize("name", MODELS)
def test_a_dict_gets_its_row_of_the_tables_predictions(name):
    model, table = model_and_rows(name, 0)
    table, n_types = table[:12], 0
    for kind in TYPES:
        expected, _ = outcome(model.predict, table, kind)
        if not isinstance(expected, str):
            n_types += 1
            for at, row in enumerate(table.to_dict("records")):
                assert_same(quietly(model.predict, row, kind), expected[at : at + 1])
    assert n_types >= 2


@pytest.mark.parametrize(
    "term", ["a", "flag", "other", "day", "moment", *TERMS[::4], "zoned", "factor(count)"]
)
def test_any_cell_is_encoded_warned_of_or_refused_as_in_a_column(term):
    known = term_and_rows(term)[0]._state.schema

    def encoded(data):
        return repr((known.encode(data)[0] + 0.0).tolist())

    for cell in CELLS:
        row = dict.fromkeys(known.predictor_columns, cell)
        columns = {name: cell if isinstance(cell, list) else [cell] for name in row}
        assert outcome(encoded, row) == outcome(encoded, columns), cell


@pytest.mark.parametrize(
    "classes",
    [
        [True, False],
        [1.5, 2.5],
        pd.Categorical([1, "a"]),
        pd.date_range("2024", periods=2, tz="UTC"),
        pd.interval_range(0, 2),
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    ],
)
def test_one_class_comes_back_in_the_type_of_many(classes):
    x = np.array([[0.0], [1.0]])
    model = gputree.rpart(x, pd.Series(classes), method="class", minsplit=2, xval=0)
    assert_same(model.predict(x[1:]), model.predict(x)[1:])


@pytest.mark.parametrize(
    "form",
    [
        lambda row: row,
        lambda row: row[None],
        lambda row: row.astype(object),
        lambda row: row.tolist(),
        lambda row: [row.tolist()],
        lambda row: [{f"x{at}": value for at, value in enumerate(row)}],
    ],
)
def test_every_form_of_a_row_is_predicted_without_a_table_or_a_new_descent(numbers, form, monkeypatch):
    model, x = numbers
    expected = model.predict(x, "prob", 100)
    monkeypatch.delattr(schema, "as_table")
    monkeypatch.delattr(Rows, "send")
    for at in range(10):
        assert_same(model.predict(form(x[at]), "prob", 100), expected[at : at + 1])


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (np.zeros((4, 1)), {}, "1 column"),
        (np.zeros((2, 2)), {}, "2 column"),
        ({"x0": 1.0}, {}, "no column 'x1'"),
        (np.zeros(4), {"threads": 0}, "threads"),
        (np.zeros(4), {"device": "tpu"}, "device"),
    ],
)
def test_what_is_not_one_row_of_the_model_is_still_refused(numbers, row, options, message):
    with pytest.raises(ValueError, match=message):
        numbers[0].predict(row, **options)


def test_a_result_is_the_callers_own(numbers):
    model, x = numbers
    for kind in None, "votes":
        first = model.predict(x[0], kind)
        kept = first.copy(deep=True)
        second = model.predict(x[0], kind)
        second.iloc[0] = "changed" if kind is None else -1
        for axis in second.axes:
            axis.name = "changed"
        assert_same(first, kept)
        assert_same(model.predict(x[0], kind), kept)


def test_threads_do_not_see_each_others_rows(numbers):
    ensemble, x = numbers
    for model in ensemble, ensemble.trees[0]:
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(model.predict, np.tile(x, (5, 1)), ["prob"] * 1000))
        np.testing.assert_array_equal(np.concatenate(found), np.tile(model.predict(x, "prob"), (5, 1)))


def test_a_pickle_holds_nothing_of_earlier_predictions(numbers):
    model, x = numbers
    expected = model.predict(x[0], "prob")
    saved = pickle.dumps(model)
    assert b"one_row" not in saved
    assert_same(pickle.loads(saved).predict(x[0], "prob"), expected)
