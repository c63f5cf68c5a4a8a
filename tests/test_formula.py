"""Formulas: which predictors they give, what expressions compute, and what is refused."""

import random
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputree.data.design import prepare
from gputree.data.formula import column, parse_expression
from gputree.limits import MAX_FORMULA_LENGTH, MAX_FORMULA_NESTING
from gputree.notices import GputreeWarning

NAN = np.nan
TABLE = pd.DataFrame({"y": [1.0, 2, 3], "a": [2.0, 3, 5], "b": [7, 1, 4], "g": ["u", "v", "u"]})


def names(formula, table=TABLE):
    return [variable.name for variable in prepare(formula, table).schema.variables]


def computed(expression, **columns):
    table = pd.DataFrame(columns or TABLE).assign(y=0.0, constant=1)
    return prepare(f"y ~ I({expression}) + constant", table).x[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "a b g"),
        ("y ~ g + .", "g a b"),
        ("y ~ b + a + b", "b a"),
        ("y ~ . - a", "b g"),
        ("y ~ . - (a + g)", "b"),
        ("y ~ . - a + a", "b g a"),
        ("y ~ -1 + a + 0", "a"),
        ("y ~\n (a) + `b`", "a b"),
        ("y/a ~ .", "b g"),
        ("y > 1 & g == 'u' ~ .", "a b"),
        ("cbind(a, b) ~ .", "y g"),
        ("y ~ a + offset(b)", "a"),
        ("y ~ log( a ) + I(a ^ 2.0) - log(`a`)", "I(a^2)"),
    ],
)
def test_terms(formula, expected):
    assert names(formula) == expected.split()


def test_dotted_quoted_and_keyword_names():
    table = pd.DataFrame(
        {"HP.revs": np.arange(1.0, 41), "my col": 1.0, "class": ["u", "v"] * 20, "Price": np.arange(40) * 1e3}
    )
    assert names("log(HP.revs) ~ .", table) == ["my col", "class", "Price"]
    assert names("Price/1000 ~ `my col` + class", table) == ["my col", "class"]
    design = prepare("Price ~ I(HP.revs^2) + log(`my col`) + as.factor(class)", table)
    assert [each.name for each in design.schema.variables] == [
        "I(HP.revs^2)",
        "log(`my col`)",
        "as.factor(class)",
    ]
    assert_array_equal(design.x[0], table["HP.revs"] ** 2)


@pytest.mark.parametrize("name", ["if", "lambda", "None", "in", "not", "function", "log", "I", "größe", "आयु"])
def test_any_word_is_a_column(name):
    assert_array_equal(computed(f"{name} + 1", **{name: [1, 2]}), [2, 3])


@pytest.mark.parametrize("name", ["", ".", "1", "TRUE", "a`b", "a\\", "a\nb", "log(x)", "~", "a'b"])
def test_any_name_survives_quoting(name):
    assert parse_expression(column(name).text) == column(name)
    assert names(f"y ~ {column(name).text}", {"y": [1, 2], name: [3, 4]}) == [name]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-a^2", [-4, -9, -25]),
        ("a^-1 * 30", [15, 10, 6]),
        ("2^a^0", [2, 2, 2]),
        ("a * b %% 3", [2, 3, 5]),
        ("(a * b) %% 3", [2, 0, 2]),
        ("a * b %/% 2", [6, 0, 10]),
        ("-a %% 3", [1, 0, 1]),
        ("a > 2 & b > 2", [0, 0, 1]),
        ("a == 2 | a == 3 & b == 4", [1, 0, 0]),
        ("!a > 2", [1, 0, 0]),
        ("(a > 2) + (b > 2) + TRUE", [2, 2, 3]),
        ("g == 'u'", [1, 0, 1]),
        ('"v" != g', [1, 0, 1]),
        ("log(8^a, 2) + sqrt(abs(-4L)) + exp(0) * .5e1", [13, 16, 22]),
    ],
)
def test_precedence_is_that_of_r(expression, expected):
    assert_allclose(computed(expression), expected)
    parsed = parse_expression(expression)
    assert parse_expression(parsed.text) == parsed


def test_missing_values_follow_r():
    p, q = [None, None, None, True], [True, False, None, True]
    assert_array_equal(computed("p & q", p=p, q=q), [NAN, 0, NAN, 1])
    assert_array_equal(computed("p | q", p=p, q=q), [1, NAN, NAN, 1])
    assert_array_equal(computed("!q", q=q), [0, 1, NAN, 0])
    assert_array_equal(computed("is.na(q)", q=q), [0, 0, 1, 0])
    assert_array_equal(computed("x > 1", x=[NAN, 2]), [NAN, 1])
    assert_array_equal(computed("g != 'u'", g=[None, "v"]), [NAN, 1])
    with pytest.warns(GputreeWarning, match=r"log\(x\) is undefined in 1 row"):
        assert_array_equal(computed("log(x)", x=[-1, 0, NAN]), [NAN, -np.inf, NAN])


def test_small_integers_do_not_wrap():
    assert_array_equal(computed("x - z", x=np.uint8([1]), z=np.uint8([2])), [-1])


def test_dates_and_ordered_levels_compare():
    start, end = pd.to_datetime(["2020-01-01", "2020-03-01"]), pd.to_datetime(["2020-01-02", "2020-03-11"])
    assert_array_equal(computed("s > '2020-02-01'", s=start), [0, 1])
    assert_array_equal(computed("e - s > '3 days'", s=start, e=end), [0, 1])
    size = pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    assert_array_equal(computed("size > 'mid'", size=size), [0, 1])
    with pytest.raises(TypeError, match="'s' holds dates"):
        computed("s > 3", s=start)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a:b", "interaction.*a:b"),
        ("y ~ a * b", "interaction"),
        ("y ~ (a + b)^2", "interaction"),
        ("y ~ a > 1", r"inside I\(\)"),
        ("y ~ 1", "no predictors"),
        ("y ~ a - a", "no predictors"),
        ("y ~", "no predictors"),
        ("y ~ a +", "no term"),
        ("~ a", "response ~ predictors"),
        ("y", "response ~ predictors"),
        ("y ~ y + a", "cannot also be a predictor"),
        ("y ~ . - aa", "'aa'; did you mean 'a'"),
        ("Y ~ .", "did you mean 'y'"),
        ("y ~ a b", "backticks"),
        ("y ~ (a) (b)", "operator is missing"),
        ("y ~ log(a", "unbalanced"),
        ("y ~ `a", "never closed"),
        ("y ~ 'a'", "names no column"),
        ("y ~ log(g)", "'g' holds text"),
        ("y ~ I(g < 'v')", "ordered"),
        ("y ~ I(1 < a < 3)", "cannot read"),
        ("y ~ sqrt(a, b)", "takes 1"),
        ("y ~ Surv(a, b)", "whole response"),
        ("y ~ log(offset(a))", "whole term"),
        ("y ~ I(a.__class__())", "not allowed"),
        ("y ~ I(a[0])", "unexpected '\\['"),
    ],
)
def test_refusals_say_why(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prepare(formula, TABLE)


def test_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="'open' is not allowed"):
        prepare('y ~ I(open("marker", "w"))', TABLE)
    assert not list(tmp_path.iterdir())


def test_thousands_of_terms():
    columns = [f"v{at}" for at in range(5000)]
    table = pd.DataFrame(np.ones((2, 5001)), columns=["y", *columns])
    assert names("y ~ " + " + ".join(columns), table) == columns


def test_limits():
    depth = MAX_FORMULA_NESTING
    assert len(names("y ~ " + "abs(-" * depth + "a" + "+1)" * depth)) == 1
    for term, message in [
        ("(" * (depth + 1) + "a" + ")" * (depth + 1), "nests"),
        ("I(" + "-" * 5000 + "a)", "operators"),
        ("a" * MAX_FORMULA_LENGTH, "characters"),
    ]:
        with pytest.raises(ValueError, match=message):
            prepare(f"y ~ {term}", TABLE)


def test_fuzzed_formulas_work_or_fail_clearly():
    rng = random.Random(0)
    table = TABLE.assign(
        d=pd.date_range("2020-01-01", periods=3),
        t=pd.to_timedelta([1, None, 3], "D"),
        n=None,
        o=pd.Categorical(["u", "v", None], ordered=True),
    )
    atoms = [*table, *"ab" * 10, "1", "0", "1e999", "NA", "TRUE", "'u'", "'2020-01-02'", "'NaT'", "."]
    operators = ["+", "-", "*", "/", "^", "%%", "<", "==", "&", "|", ","]
    calls = ["", "I", "log", "abs", "factor", "ordered", "is.na", "offset", "cbind", "Surv", "-", "!"]
    noise = "()`'\"\\~:=[]\0\ud800 é#;$1_"

    def expression(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(atoms)
        if rng.random() < 0.5:
            return f"{rng.choice(calls)}({expression(depth - 1)})"
        return f"{expression(depth - 1)} {rng.choice(operators)} {expression(depth - 1)}"

    worked = 0
    for _ in range(4000):
        formula = f"{rng.choice(['y', expression(2)])} ~ {rng.choice(calls)}({expression(3)})"
        if rng.random() < 0.3:
            at = rng.randrange(len(formula))
            formula = formula[:at] + rng.choice(noise) + formula[at + rng.randrange(2) :]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", GputreeWarning)
            try:
                design = prepare(formula, table)
            except (ValueError, TypeError) as error:
                assert raised_on_purpose(error), formula
                continue
            schema = type(design.schema).from_json(design.schema.to_json())
            assert_array_equal(schema.encode(table)[0][:, design.rows], design.x, formula)
        worked += 1
    assert worked > 300


def raised_on_purpose(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return "gputree" in Path(frame.filename).parts and frame.line.startswith("raise ")
