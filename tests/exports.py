"""Awkward tables and models, and the real engines that run their exports."""

import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd

import gputree

TABLE = 'new "rows"; -- it\'s'
NUMBER, TEXT = 'it\'s "x" %s', "kind\\'; DROP TABLE t; --"
LEVELS = ["o'clock", 'say "hi"', "back\\slash", "a", "A", "a ", "100%", "é", "{0}", "v1", "NULL", "x\ny"]
CLASSES = ["it's", 'a "b"', "c\\"]
PLAIN = f"`{NUMBER}` + `{TEXT.replace(chr(92), 2 * chr(92))}` + a + b + count + grade + flag + day + moment"
TERMS = [
    "log(count)", "log(a)", "sqrt(b)", "exp(a)", "log2(count + 1)", "log10(count)", "log1p(b)",
    "log(count, 3)", "I(log(a * b)/2 - 1)", "I(a/b)", "I(a/-count)", "I(a * b - count)", "I(-a)", "abs(a)",
    "I(a^2)", "I(a^count)", "I(b^a)", "I(-log(b))", "I(exp(a) * sqrt(b))", "I(log2(count) >= 3)",
    "I(b * log1p(a))", "I(count^-1)", "I(a > b)", "I(a != b)", "I(a > 0 & b > 0)", "I(flag | !(a <= 1/3))",
    "is.na(a)", "is.na(grade)", "I(flag + count)", 'I(grade == "low")', 'I("mid" != grade)',
    "I(grade == other)", "factor(count)", "ordered(count)", "factor(flag)", "factor(a > 0)",
    "as.factor(grade)", "factor(day)", "I(moment - day)", 'I(day >= "2024-01-05")',
    'I(moment - day > "3 days")', "zoned", "span", "abs(span)", "I(a%%b)", "I(count%%-3)", "I(a%/%b)",
]  # fmt: skip


def awkward_table(n_rows, seed, unseen=False):
    """Columns of every kind, which imitate each other and have missing values; and three responses."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=n_rows)

    def noisy():
        return hidden + rng.normal(size=n_rows)

    def levels(labels):
        return np.array(labels, object)[
            np.clip((noisy() + 3) * len(labels) / 6, 0, len(labels) - 1).astype(int)
        ]

    def with_extremes(values):
        return np.where(rng.random(n_rows) < 0.1, rng.choice([np.inf, -np.inf, 0, 1, -1], n_rows), values)

    start = pd.Timestamp("2024-01-01")
    moments = start + pd.to_timedelta((noisy() * 4e11).astype(np.int64), "us")
    table = pd.DataFrame(
        {
            NUMBER: noisy() * 10.0 ** rng.integers(-30, 30),
            TEXT: levels(LEVELS),
            "a": with_extremes(noisy()),
            "b": with_extremes(noisy().round(1) + 1),
            "count": 2 ** np.clip(noisy() + 2, 0, 5).round() * (rng.random(n_rows) > 0.05),
            "grade": pd.Categorical(levels(["low", "mid", "high"]), ["low", "mid", "high"], ordered=True),
            "other": levels(["low", "Mid", "high"]),
            "flag": pd.array(noisy() > 0, "boolean"),
            "day": start + pd.to_timedelta((noisy() * 3).round(), "D"),
            "moment": moments,
            "zoned": (moments - pd.Timedelta(days=19723)).tz_localize("UTC").tz_convert("Asia/Kolkata"),
            "span": pd.to_timedelta((noisy() * 1e11).astype(np.int64), "us"),
        }
    )
    if unseen:
        table.loc[rng.random(n_rows) < 0.1, TEXT] = "never 'seen'"
        table.loc[rng.random(n_rows) < 0.3, "count"] = rng.integers(-2, 33)
    table = table.mask(rng.random(table.shape) < 0.15)
    table.iloc[:2] = table.iloc[:2].mask(np.ones((2, table.shape[1]), bool))
    return table.assign(y=noisy(), label=levels(CLASSES), events=rng.poisson(np.exp(hidden / 2)), time=1.5)


def beside_cuts(model, table, seed=0):
    """The table, with many of its numbers moved onto a cut or to the float on either side."""
    rng, table = np.random.default_rng(seed), table.copy()
    splits = pd.concat([tree.splits for tree in getattr(model, "trees", [model])[:5]])
    for name, cuts in splits.groupby("var")["threshold"]:
        if name in table and table[name].dtype == float:
            picks = rng.choice(cuts, len(table))
            picks = np.nextafter(picks, np.choose(rng.integers(3, size=len(table)), [-np.inf, picks, np.inf]))
            table[name] = table[name].mask((rng.random(len(table)) < 0.5) & table[name].notna(), picks)
    return table


def quietly(function, *arguments, **options):
    """Unseen levels and undefined terms bring warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gputree.GputreeWarning)
        return function(*arguments, **options)


def _tree(formula, table, **options):
    return gputree.rpart(formula, table, **{"cp": 0, "minsplit": 6, "xval": 0} | options)


def _gradient(formula, table, **options):
    return gputree.gradient_boosting(formula, table, mfinal=12, maxdepth=3, learning_rate=0.3, **options)


def _forest(formula, table, **options):
    return gputree.random_forest(formula, table, mfinal=4, **options)


LOSS = [[0, 1, 4], [2, 0, 1], [1, 3, 0]]
MODELS = {
    "regression": lambda table: _tree(f"y ~ {PLAIN}", table),
    "classes": lambda table: _tree(f"label ~ {PLAIN}", table, prior=[0.2, 0.3, 0.5], loss=LOSS),
    "rates": lambda table: _tree(f"cbind(time, events) ~ {PLAIN}", table),
    "survival": lambda table: _tree(f"Surv(exp(y), events > 0) ~ {PLAIN}", table),
    "no surrogates": lambda table: _tree(f"label ~ {PLAIN}", table, usesurrogate=0),
    "no majority": lambda table: _tree(f"y ~ {PLAIN}", table, usesurrogate=1),
    "root": lambda table: _tree(f"label ~ {PLAIN}", table, cp=1),
    "boolean classes": lambda table: _tree(f"y > 0 ~ {PLAIN}", table),
    "numeric classes": lambda table: _tree(f"events ~ {PLAIN}", table, method="class"),
    "boosting": lambda table: gputree.boosting(f"label ~ {PLAIN}", table, mfinal=8, maxdepth=3),
    "bagged classes": lambda table: gputree.bagging(f"label ~ {PLAIN}", table, mfinal=4, cp=0),
    "bagged numbers": lambda table: gputree.bagging(f"y ~ {PLAIN}", table, mfinal=5, usesurrogate=1),
    "bagged rates": lambda table: gputree.bagging(f"cbind(time, events) ~ {PLAIN}", table, mfinal=5),
    "gradient numbers": lambda table: _gradient(f"y ~ {PLAIN} + offset(events)", table),
    "gradient two classes": lambda table: _gradient(f"is.na(b) ~ {PLAIN} + I(b + 1)", table, maxsurrogate=2),
    "gradient classes": lambda table: _gradient(f"label ~ {PLAIN}", table, loss=LOSS),
    "gradient rates": lambda table: _gradient(f"events ~ {PLAIN} + offset(y)", table, method="poisson"),
    "gradient survival": lambda table: _gradient(f"Surv(exp(y), events > 0) ~ {PLAIN}", table),
    "forest classes": lambda table: _forest(f"label ~ {PLAIN}", table, loss=LOSS),
    "forest with ordered levels": lambda table: _forest(f"label ~ {PLAIN}", table, max_node_levels=3),
    "forest numbers": lambda table: _forest(f"y ~ {PLAIN}", table),
    "forest survival": lambda table: _forest(f"Surv(exp(y), events > 0) ~ {PLAIN}", table),
}


def model_and_rows(name, seed):
    model = quietly(MODELS[name], awkward_table(300, seed))
    return model, beside_cuts(model, awkward_table(300, seed + 1000, unseen=True), seed)


def term_and_rows(term):
    """A tree that splits on one term wherever it can, and keeps the rows that miss it at the root."""
    table = awkward_table(120, 1)
    model = quietly(_tree, f"y ~ {term}", table, minsplit=2, usesurrogate=0)
    assert len(model.frame) > 1
    return model, pd.concat([table, awkward_table(120, 2, unseen=True)], ignore_index=True)


def deep_tree_and_rows():
    """Each split takes off one row, from either end in turn, down to the greatest depth."""
    steps = np.arange(40)
    x = (40.0 - steps) * (-1) ** steps
    table = pd.DataFrame({"x": x, "z": x / 3, "y": 10.0**-steps})
    model = _tree("y ~ x + z", table, minsplit=2, cp=-1)
    assert model.frame.index.max() >= 2**30
    return model, pd.concat([table, table.assign(x=np.nan)], ignore_index=True)


def thousand_trees_and_rows():
    formula = "label ~ a + grade + day"
    model = gputree.bagging(formula, awkward_table(60, 3), mfinal=1000, maxdepth=1, maxsurrogate=1)
    return model, awkward_table(60, 4)


def in_duckdb(model, table, **options):
    import duckdb
    import pyarrow as pa

    with duckdb.connect(config={"threads": 1}) as database:
        database.register(TABLE, pa.Table.from_pandas(table))
        return database.execute(model.to_sql(TABLE, **options)).df()


def in_sqlite(model, table, **options):
    with closing(sqlite3.connect(":memory:")) as database:
        table.select_dtypes(exclude="timedelta").to_sql(TABLE, database, index=False)
        return pd.read_sql(model.to_sql(TABLE, "sqlite", **options), database)


def onnx_input(column, is_text):
    if is_text:
        return column.astype(object).fillna("").map(str).to_numpy(object)
    if column.dtype.kind in "Mm":
        zero = pd.Timedelta(0) if column.dtype.kind == "m" else pd.Timestamp(0, tz=column.dt.tz)
        whole, rest = divmod(column - zero, pd.Timedelta(seconds=1))
        column = whole + rest / pd.Timedelta(seconds=1)
    return column.to_numpy(float, na_value=np.nan)


def in_onnxruntime(model, table, **options):
    import onnx
    import onnxruntime

    graph = model.to_onnx(**options)
    onnx.checker.check_model(graph, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    inputs = {each.name: onnx_input(table[each.name], "string" in each.type) for each in session.get_inputs()}
    prediction, *probabilities = session.run(None, inputs)
    found = pd.DataFrame({"prediction": prediction})
    if probabilities:
        found[[f"prob_{label}" for label in model.classes]] = probabilities[0]
    return found


def assert_predicts_alike(engine, model, table, **options):
    found = engine(model, table, **options)
    expected = quietly(model.predict, table, **options)
    assert list(found) == ["prediction", *(f"prob_{label}" for label in model.classes or ())]
    if model.classes:
        assert found["prediction"].tolist() == expected.tolist()
        found, expected = found.iloc[:, 1:], quietly(model.predict, table, "prob", **options)
    np.testing.assert_allclose(found.to_numpy(float), pd.DataFrame(expected), rtol=1e-14, equal_nan=False)
