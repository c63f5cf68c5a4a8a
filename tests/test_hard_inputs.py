"""Small inputs on which tree libraries fail. Their figures are rpart's, where it is right."""

import gc
import re
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pytest import approx

import gputree
from compare import assert_same_tree
from ensembles import assert_same_ensemble, noisy
from gputree import GputreeWarning, grid_search, rpart
from gputree.cli.files import read_table

pytestmark = pytest.mark.filterwarnings("error::gputree.GputreeWarning")

STEP = [0.0] * 20 + [1.0] * 20
LEVELS = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 20, "x": range(50), "y": [0.0] * 30 + [1.0] * 20})
LONG_GRID = {"cp": [0.005, 0.01, 0.05], "minsplit": [10, 40]}


def six_normals():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(500, 6)), columns=list("abcdey"))


def test_an_unseen_level_follows_the_surrogate():
    fit = rpart("y ~ g + x", LEVELS)
    with pytest.warns(GputreeWarning, match="column 'g' .* 2 rows: 'z'") as caught:
        assert fit.predict(pd.DataFrame({"g": ["z", "z"], "x": [5, 45]})).tolist() == [0, 1]
    assert len(caught) == 1


def test_a_level_only_in_a_held_out_fold_follows_the_surrogate():
    table = pd.concat([LEVELS, pd.DataFrame({"g": "z", "x": [5, 45], "y": [0.0, 1.0]})], ignore_index=True)
    folds = [*np.arange(50) % 5, 0, 0]
    assert rpart("y ~ g + x", table, xval=folds).xpred(0.01).iloc[-2:, 0].tolist() == [0, 1]
    search = grid_search("y ~ g + x", table, {"cp": [0.01]}, xval=folds)
    assert search.predictions(0)[1].tolist()[-2:] == [0, 1]


def test_missing_predictors_in_tuning_boosting_and_scoring():
    i = np.arange(100)
    columns = {"a": pd.array(i, "Int64"), "b": i * 2.0, "y": np.where(i < 60, "lo", "hi")}
    table = pd.DataFrame(columns, index=i[::-1] + 500)
    table.loc[table.index[::7], "a"] = pd.NA
    new = pd.DataFrame({"a": [None, None], "b": [190.0, None]}, index=["p", "q"])
    fit, search = rpart("y ~ .", table), grid_search("y ~ .", table, {"cp": [0.01, 0.1]})
    boosted = gputree.boosting("y ~ .", table, mfinal=5)
    for used in (fit.where, search.folds, boosted.predict()):
        assert used.index.equals(table.index)
    for model in (fit, search.refit(), boosted):
        assert list(model.predict(new).items()) == [("p", "hi"), ("q", "lo")]


def test_an_excluded_column_is_not_needed_stored_or_checked(tmp_path):
    table = pd.DataFrame({"id": [f"r{i}" for i in range(40)], "x": range(40), "y": STEP})
    fit = rpart("y ~ . - id", table)
    assert fit.splits["threshold"].tolist() == [19.5]
    for new in (table[["x"]], table.assign(id="unseen")):
        assert fit.predict(new).tolist() == STEP
    fit.save(tmp_path / "model")
    with np.load(tmp_path / "model") as entries:
        assert not any(b"r39" in bytes(entry) for entry in entries.values())
    with pytest.raises(ValueError, match=r"'idd'.*'id'"):
        rpart("y ~ . - idd", table)


def test_a_hundred_levels():
    i = np.arange(1000)
    table = pd.DataFrame({"g": [f"L{k:03d}" for k in i % 100], "y": ((i % 100 * 7) % 10 >= 5) * 1.0})
    fit = rpart("y ~ g", table)
    assert fit.frame[["n", "dev"]].to_numpy().tolist() == [[1000, 250], [500, 0], [500, 0]]
    assert fit.splits["exact"].all()

    three, start = table.assign(y=np.array(["p", "q", "r"])[i % 100 % 3]), time.process_time()
    with pytest.warns(GputreeWarning, match="'g' come from a heuristic"):
        fit = rpart("y ~ g", three, threads=1)
    assert time.process_time() - start < 10
    assert fit.splits["exact"].tolist() == [False, False]
    assert fit.predict().tolist() == three["y"].tolist()


def test_infinity_is_the_largest_number():
    fit = rpart("y ~ x", pd.DataFrame({"x": [*range(1, 21), *[np.inf] * 20], "y": STEP}))
    assert fit.frame[["n", "dev"]][1:].to_numpy().tolist() == [[20, 0], [20, 0]]
    assert fit.predict(pd.DataFrame({"x": [np.inf]})).tolist() == [1]


def test_a_row_without_predictors_is_dropped_and_reported():
    fit = rpart("y ~ x", pd.DataFrame({"x": [*range(50), None], "y": [0.0] * 30 + [1.0] * 21}))
    assert fit.frame.loc[1, "n"] == 50
    assert "1 observation deleted due to missingness" in str(fit)


@pytest.mark.parametrize(
    ("x", "cut"), [(1.7e9 + np.arange(40), 1700000019.5), (np.arange(40) * 1e-9, 1.95e-8)]
)
def test_values_that_float32_merges(device, x, cut):
    fit = rpart("y ~ x", pd.DataFrame({"x": x, "y": STEP}), device=device)
    assert fit.splits["threshold"].tolist() == approx([cut], rel=1e-15, abs=0)
    assert fit.predict().tolist() == STEP


def test_the_first_column_wins_a_tie(device):
    table = pd.DataFrame({"b": range(40), "a": range(40), "y": STEP})
    first = rpart("y ~ .", table, xval=0, device="cpu")
    assert first.frame["var"].tolist() == ["b", "<leaf>", "<leaf>"]
    alone = [rpart("y ~ .", table, xval=0, device=device) for _ in range(20)]
    entries = [{"subset": table["a"] != at % 40} if at % 5 else {} for at in range(100)]
    for fit in alone + gputree.rpart_batch("y ~ .", table, entries, xval=0, device=device)[::5]:
        assert_same_tree(fit, first)
    assert alone[0].predict(pd.DataFrame({"b": [None], "a": [None]})).tolist() == [0.5]


def test_a_root_says_why_and_every_call_works():
    table = pd.DataFrame({"x": [0] * 100 + [1] * 100, "y": list("p" * 2 + "n" * 98 + "p" * 30 + "n" * 70)})
    with pytest.warns(GputreeWarning, match="no split changes the predicted class.*prior.*loss.*negative cp"):
        fit = rpart("y ~ x", table, cp=0)
    assert "1) root 200 32 n" in str(fit)
    assert fit.rules()[["node", "prediction", "n"]].to_numpy().tolist() == [[1, "n", 200]]
    assert len(fit.prune("1se").frame) == 1
    assert fit.cptable["xerror"].tolist() == approx([1])
    for options in ({"cp": 0, "prior": [0.5, 0.5]}, {"cp": -1}):
        assert len(rpart("y ~ x", table, **options).frame) == 3
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert any("200" in text.get_text() for text in fit.plot(ax=axes).texts)


def test_held_out_predictions_at_every_cp():
    i = np.arange(100)
    table = pd.DataFrame({"x": i, "y": 100.0 + (i * 37) % 11 + i // 25})
    fit = rpart("y ~ x", table, cp=0, minsplit=4, xval=i % 10)
    held_out = fit.xpred().to_numpy()
    assert held_out.shape == (100, 14)
    assert (held_out.min(), held_out.max()) == approx((101.5, 113))
    squares = (held_out - table[["y"]].to_numpy()) ** 2
    assert_allclose(squares.sum(axis=0) / fit.frame.loc[1, "dev"], fit.cptable["xerror"])


def test_equal_complexities_are_pruned_together():
    i, sizes = np.arange(64), [0, 1, 3, 7]
    fit = rpart("y ~ x", pd.DataFrame({"x": i, "y": 100.0 * (i // 16) + (i // 8) % 2}), cp=0, minsplit=2)
    assert fit.cptable["nsplit"].tolist() == sizes
    for listed, size in zip(fit.cptable["CP"], sizes, strict=True):
        for cp in (np.nextafter(listed, -1), listed, np.nextafter(listed, 1)):
            pruned = fit.prune(cp)
            assert len(pruned.frame) == 2 * size + 1
            assert_same_tree(pruned.prune(cp), pruned)
    band = pd.DataFrame({"x": range(60), "y": ["a"] * 20 + ["b"] * 20 + ["a"] * 20})
    assert rpart("y ~ x", band).cptable["nsplit"].tolist() == [0, 2]


@pytest.mark.parametrize("n_rows", [30, 1])
def test_one_class(n_rows):
    table = pd.DataFrame({"x": range(n_rows), "y": "a"})
    with pytest.warns(GputreeWarning, match="only a root: every row has the class 'a'"):
        fit = rpart("y ~ x", table)
    assert len(fit.frame) == 1
    assert fit.predict(table).tolist() == ["a"] * n_rows


def test_a_class_absent_from_a_fold_keeps_its_column():
    rare = pd.DataFrame({"x": range(41), "y": ["a"] * 20 + ["b"] * 20 + ["c"]})
    bagged = gputree.bagging("y ~ x", rare, mfinal=10)
    assert any(40 not in sample for sample in bagged.samples)
    tables = [model.predict(rare, "prob") for model in (rpart("y ~ x", rare), bagged, *bagged.trees)]
    tables.append(grid_search("y ~ x", rare, {"cp": [0.01]}).predictions(0, "prob")[1])
    for shares in tables:
        assert shares.columns.tolist() == ["a", "b", "c"]
        assert_allclose(shares.sum(axis=1), 1)
    assert gputree.bagging_cv("y ~ x", rare, mfinal=3).confusion.shape == (3, 3)


def test_host_memory_levels_off():
    table = six_normals()

    def held_after(n_calls):
        for _ in range(n_calls):
            grid_search("y ~ .", table, LONG_GRID, xval=2, device="cpu")
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        first = held_after(20)
        assert held_after(180) - first < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.gpu
def test_device_memory_levels_off():
    pool, held = pytest.importorskip("cupy").get_default_memory_pool(), []
    for _ in range(4):  # the pool counts every byte, so a few runs show any leak
        grid_search("y ~ .", six_normals(), LONG_GRID, xval=2, maxdepth=2, device="cuda")
        gc.collect()
        held.append(pool.used_bytes())
    assert max(held) == held[0]


def test_the_least_budget_that_is_asked_for_gives_the_same_scores(device):
    def search(memory):
        return grid_search(
            "y ~ .", six_normals(), LONG_GRID, xval=3, maxdepth=4, device=device, memory=memory
        )

    with pytest.raises(gputree.MemoryBudgetError, match=r"needs [\d,]+ bytes") as refusal:
        search(1000)
    needed = int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert_frame_equal(search(needed).scores, search(None).scores, check_exact=True)


def test_printed_rules_select_the_models_rows():
    table = pd.DataFrame({"x": [1.00001] * 20 + [1.00002] * 20, "y": STEP})
    fit = rpart("y ~ x", table)
    rules, leaves = fit.rules(), fit.predict(table, "node")
    assert rules[["node", "prediction", "n"]].to_numpy().tolist() == [[2, 0, 20], [3, 1, 20]]
    assert leaves.tolist() == [2] * 20 + [3] * 20
    for node, rule in zip(rules["node"], rules["rule"], strict=True):
        assert table.query(rule).index.equals(table.index[leaves == node])


def test_a_model_works_in_a_process_without_cuda_or_its_data(device, tmp_path):
    pytest.importorskip("matplotlib")
    rpart("y ~ g + x", LEVELS, device=device).save(tmp_path / "model")
    script = """if True:
        import sys
        sys.modules["cupy"] = sys.modules["numba.cuda"] = None
        import gputree, pandas
        fit = gputree.load(sys.argv[1])
        print(fit.device.partition(":")[0], fit.predict(pandas.DataFrame({"g": "z", "x": [5, 45]})).tolist())
        print(len(fit.prune(1).frame), fit, "matplotlib" in sys.modules)
        fit.plot().figure.savefig(sys.argv[1] + ".png")
    """
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith(f"{device} [0.0, 1.0]\n1 ") and run.stdout.endswith("False\n")
    assert "g=a" in run.stdout and (tmp_path / "model.png").stat().st_size > 1000


def test_survival_gives_rates_and_refuses_time_zero():
    table = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 30, "t": [*range(1, 31), *range(101, 131)], "s": 1})
    fit = rpart("Surv(t, s) ~ g", table)
    new = pd.DataFrame({"g": ["a", "b"]})
    rates = fit.predict(new)
    assert (rates.name, rates.tolist()) == ("relative_rate", approx([2.965514, 0.6013988]))
    assert fit.median_survival()[fit.predict(new, "node")].tolist() == [15.5, 115.5]
    assert fit.predict(new[1:]).tolist() == [rates[1]]
    with pytest.raises(ValueError, match=r"'t'.*row 0"):
        rpart("Surv(t, s) ~ g", table.assign(t=table.t - 1))


def test_two_thousand_rounds_are_a_thousand_and_a_thousand_more():
    table = noisy()
    half, whole = (gputree.boosting("y ~ .", table, mfinal=size) for size in (1000, 2000))
    for values in (whole.weights, whole.importance, whole.predict(table, "prob")):
        assert np.isfinite(np.asarray(values)).all()
    assert_frame_equal(whole.predict(table, "votes", 1000), half.predict(table, "votes"), check_exact=True)
    assert_same_ensemble(half.extend(table, 2000), whole, table)


def test_formulas_run_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    revs = np.arange(1.0, 41)
    table = pd.DataFrame(
        {"HP.revs": revs, "my col": 1.0, "class": ["u", "v"] * 20, "Price": (revs - 1) * 1e3}
    )

    def predictors(formula):
        return set(gputree.bagging(formula, table, mfinal=1).importance.index)

    assert predictors("log(HP.revs) ~ .") == {"my col", "class", "Price"}
    assert predictors("Price/1000 ~ .") == {"HP.revs", "my col", "class"}
    formula = "Price ~ I(HP.revs^2) + log(`my col`) + as.factor(class)"
    assert predictors(formula) == {"I(HP.revs^2)", "log(`my col`)", "as.factor(class)"}
    assert rpart(formula, table).splits["threshold"].iloc[0] == (20**2 + 21**2) / 2
    with pytest.raises(ValueError, match="open"):
        rpart('Price ~ I(open("marker", "w"))', table)
    assert not list(tmp_path.iterdir())


def test_a_german_export_and_a_late_fraction(tmp_path):
    path, notes = tmp_path / "table.csv", []
    path.write_bytes("Export;;\n;;\nzip;plan;x\n01234;None;1,5\n1234;Süd;#N/A\n".encode("cp1252"))
    table = read_table(path, note=notes.append)
    assert table[["zip", "plan"]].to_numpy().tolist() == [["01234", "None"], ["1234", "Süd"]]
    assert table["x"].tolist() == approx([1.5, np.nan], nan_ok=True)
    for flag in ("--encoding", "--sep", "--header-row", "--decimal", "--number", "--not-na"):
        assert any(flag in line for line in notes)
    path.write_text("x\n" + "1\n" * 30000 + "0.5\n")
    assert read_table(path)["x"].iloc[-1] == 0.5


def test_the_models_column_types_override_a_guess(tmp_path):
    rpart("y ~ zip", pd.DataFrame({"zip": ["01234"] * 20 + ["1234"] * 20, "y": STEP})).save(
        tmp_path / "model"
    )
    command = [sys.executable, "-m", "gputree", "predict", tmp_path / "model", "-"]
    run = subprocess.run(command, input="zip\n1234\n1234\n", capture_output=True, text=True, check=True)
    assert [float(line) for line in run.stdout.split()[1:]] == [1, 1]
