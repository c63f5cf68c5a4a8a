"""A search resumes from its checkpoint, and from no other."""

import dataclasses
import functools
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import fbeta_score, log_loss, make_scorer
from sklearn.model_selection import TimeSeriesSplit

from gputree import GputreeWarning, grid_search
from gputree.engine.growing import Engine
from gputree.search.checkpoint import Checkpoint
from gputree.search.code import digest_code
from tables import DATA, load, random_table

GRID = {"cp": [0.001, 0.01, 0.1], "minsplit": [5, 30]}
FORMULA, TABLE = random_table(0, 200, "anova")
RARE = TABLE.loc[1, "y"] = 12.345

STALLS_AFTER_THREE_PARTS = """
import sys, time
from test_checkpoint import *
from gputree.search.checkpoint import Checkpoint

def save(self, part, save=Checkpoint.save):
    save(self, part)
    if len(parts(self.folder)) == 3:
        print("stalled", flush=True)
        time.sleep(60)

Checkpoint.save = save
grid_search(FORMULA, TABLE, GRID, checkpoint=sys.argv[1])
"""


def parts(folder):
    return sorted(folder.glob("gputree-*.npz"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same(a, b):
    assert_frame_equal(a.table, b.table, check_exact=True)
    assert_frame_equal(a.scores, b.scores, check_exact=True)


@pytest.fixture
def grown(monkeypatch):
    plans, grow = [], Engine.grow
    monkeypatch.setattr(Engine, "grow", lambda self, own, *rest: plans.extend(own) or grow(self, own, *rest))
    return plans


def test_a_killed_run_resumes(tmp_path, grown):
    command = [sys.executable, "-c", STALLS_AFTER_THREE_PARTS, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True) as child:
        line = child.stdout.readline()
        child.kill()
    assert (line, child.returncode) == ("stalled\n", -signal.SIGKILL)
    resumed = grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path, threads=1, memory=1e7)
    assert len(grown) == 2 * 10 - 3
    assert_same(resumed, grid_search(FORMULA, TABLE, GRID))


@pytest.mark.parametrize(("model", "grid"), [("rpart", GRID), ("bagging", {"mfinal": [2, 4]})])
def test_a_finished_run_grows_nothing(tmp_path, grown, model, grid):
    first = grid_search(FORMULA, TABLE, grid, model=model, checkpoint=tmp_path / "new" / "folder")
    grown.clear()
    assert_same(grid_search(FORMULA, TABLE, grid, model=model, checkpoint=tmp_path / "new" / "folder"), first)
    assert not grown


def test_the_parts_do_not_depend_on_resources(tmp_path):
    grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path / "a", threads=1)
    grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path / "b", device=["cpu", "cpu"], memory=2e6)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_equal_options_in_other_containers_resume(tmp_path, grown):
    first = grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path, cost={"x0": 2, "x1": 3})
    grown.clear()
    grid = {"cp": np.array(GRID["cp"]), "minsplit": (5.0, 30.0)}
    cost = {"x1": np.int8(3), "x0": 2.0}
    grid_search("y ~ .", TABLE.copy(), grid, checkpoint=str(tmp_path), cost=cost, xval=first.folds)
    assert not grown


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"data": TABLE.assign(y=TABLE["y"].mask(TABLE.index == 7, 0.5))}, "data"),
        ({"data": TABLE.assign(x0=TABLE["x0"].fillna(0))}, "data"),
        ({"data": TABLE.assign(f0=TABLE["f0"].cat.as_ordered())}, "data"),
        ({"weights": np.arange(200.0)}, "data"),
        ({"seed": 1}, "folds"),
        ({"repeats": 2}, "folds"),
        ({"grid": GRID | {"cp": [0.001, 0.01, 0.2]}}, "options"),
        ({"grid": dict(reversed(GRID.items()))}, "options"),
        ({"maxdepth": 3}, "options"),
        ({"metric": "mae"}, "options"),
        ({"model": "bagging"}, "options"),
    ],
)
def test_another_search_is_refused(tmp_path, change, difference):
    call = {"formula": FORMULA, "data": TABLE, "grid": GRID, "xval": 2, "checkpoint": tmp_path}
    grid_search(**call)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"made with other {difference};"):
        grid_search(**call | change)
    assert contents(tmp_path) == before


def test_a_changed_function_is_refused(tmp_path):
    def search(power):
        return grid_search(
            FORMULA,
            TABLE,
            GRID,
            xval=2,
            checkpoint=tmp_path,
            metric=lambda y, guess: np.mean(abs(y - guess) ** power),
            maximize=False,
        )

    assert_same(search(1), search(1))
    with pytest.raises(ValueError, match="a metric or method that gave other scores"):
        search(2)


def rare_loss(truth, predicted, cost):
    """Its cost shows only in the middle one of three folds, which a check of the ends would miss."""
    return np.mean(abs(truth - predicted)) * (cost if RARE in truth else 1)


class RareLoss:
    def __init__(self, cost):
        self.cost, self.lock = np.array([cost]), threading.Lock()

    def __call__(self, truth, predicted):
        return rare_loss(truth, predicted, self.cost[0])


def defined(source):
    def make(cost):
        module = types.ModuleType("settings")
        module.COST = cost
        scope = {"rare_loss": rare_loss, "COST": cost, "settings": module, "functools": functools}
        exec(source.format(cost=cost), scope)
        return scope["metric"]

    return make


@pytest.mark.parametrize(
    "make",
    [
        lambda cost: functools.partial(rare_loss, cost=cost),
        lambda cost: lambda y, guess: rare_loss(y, guess, cost),
        lambda cost: lambda y, guess, cost=cost: rare_loss(y, guess, cost),
        RareLoss,
        lambda cost: RareLoss(cost).__call__,
        lambda cost: make_scorer(rare_loss, cost=cost),
        defined("def metric(y, guess): return rare_loss(y, guess, {cost})"),
        defined("def metric(y, guess): return rare_loss(y, guess, COST)"),
        defined("def metric(y, guess): return rare_loss(y, guess, settings.COST)"),
        defined(
            "cost = functools.cache(lambda: {cost})\nmetric = lambda y, guess: rare_loss(y, guess, cost())"
        ),
    ],
)
def test_only_the_same_function_reuses_scores(tmp_path, grown, make):
    def search(cost, **options):
        return grid_search(
            FORMULA, TABLE, GRID, xval=np.arange(200) % 3, metric=make(cost), maximize=True, **options
        )

    first = search(2, checkpoint=tmp_path)
    with pytest.warns(GputreeWarning, match="may be of another metric"):
        other = search(3, checkpoint=tmp_path)
    assert_same(other, search(3))
    assert not other.scores.equals(first.scores)
    grown.clear()
    assert_same(search(2, checkpoint=tmp_path), first)
    assert len(grown) == 2  # of 6, as a check


@dataclasses.dataclass
class Means:
    cost: float

    def evaluate(self, y, weights):
        return y.mean(), np.square(y - y.mean()).sum()

    def split(self, y, weights, x, continuous):
        return np.square(np.cumsum(y - y.mean())[:-1]), np.ones(len(y) - 1)

    def loss(self, y, label):
        return abs(y - label) * np.where(y == RARE, self.cost, 1)


def test_only_the_same_method_reuses_scores(tmp_path, grown):
    def search(cost, **options):
        return grid_search(
            "y ~ x0", TABLE, {"maxdepth": [1]}, method=Means(cost), xval=np.arange(200) % 3, **options
        )

    first = search(1, checkpoint=tmp_path)
    grown.clear()
    assert_same(search(1, checkpoint=tmp_path), first)
    assert len(grown) == 2
    with pytest.warns(GputreeWarning, match="may be of another metric or method"):
        assert_same(search(50, checkpoint=tmp_path), search(50))


def test_code_includes_what_it_imports_itself(tmp_path, monkeypatch):
    def metric(y, guess):
        from own_settings import COST

        return COST

    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for cost in (1, 10, 1):
        (tmp_path / "own_settings.py").write_text(f"COST = {cost}")
        digests.add(digest_code(metric))
        del sys.modules["own_settings"]
    assert len(digests) == 2


def test_code_has_the_same_digest_in_another_process():
    code = "from test_checkpoint import *; print(digest_code(*SOME_CODE))"
    child = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert child.stdout.strip() == digest_code(*SOME_CODE) is not None


SOME_CODE = [
    Means(1),
    RareLoss(2),
    make_scorer(log_loss),
    functools.partial(fbeta_score, beta=2),
    lambda y: y in {"a", "b", "c"},
]


def test_scores_of_code_without_a_digest_are_computed_again(tmp_path, grown):
    with open(tmp_path / "log", "w") as log:

        def logged_error(truth, predicted):
            log.write("scored")
            return rare_loss(truth, predicted, 1)

        for _ in range(2):
            grown.clear()
            with pytest.warns(GputreeWarning, match="cannot be compared between runs|computed again"):
                grid_search(FORMULA, TABLE, GRID, xval=3, metric=logged_error, checkpoint=tmp_path)
    assert len(grown) == 2 + 6


def test_folds_that_differ_only_in_their_training_rows_are_refused(tmp_path):
    grid_search(FORMULA, TABLE, GRID, xval=TimeSeriesSplit(3), checkpoint=tmp_path)
    with pytest.raises(ValueError, match="made with other folds"):
        grid_search(FORMULA, TABLE, GRID, xval=TimeSeriesSplit(3, gap=1), checkpoint=tmp_path)


def test_other_files_are_left_alone(tmp_path):
    others = {"notes.txt": b"mine", "gputree-0-0.npz": b"mine too", ".draft.tmp": b""}
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    assert_same(*(grid_search(FORMULA, TABLE, GRID, xval=2, checkpoint=tmp_path) for _ in range(2)))
    assert others.items() <= contents(tmp_path).items()
    with pytest.raises(ValueError, match="is a file"):
        grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path / "notes.txt")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: b"", lambda data: data[:200] + data[201:]]
)
def test_a_damaged_part_is_computed_again(tmp_path, grown, damage):
    first = grid_search(FORMULA, TABLE, GRID, xval=2, checkpoint=tmp_path)
    before, path = contents(tmp_path), parts(tmp_path)[1]
    path.write_bytes(damage(path.read_bytes()))
    grown.clear()
    with pytest.warns(GputreeWarning, match="is damaged"):
        assert_same(grid_search(FORMULA, TABLE, GRID, xval=2, checkpoint=tmp_path), first)
    assert len(grown) == 1 and contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_no_damaged_byte_of_a_part_changes_a_score(tmp_path):
    search = grid_search(FORMULA, TABLE, {"cp": np.linspace(0, 0.1, 2000)}, xval=2, checkpoint=tmp_path)
    checkpoint, (path, other) = Checkpoint(tmp_path, search._family), parts(tmp_path)
    other.unlink()
    content, ((whole, _),) = path.read_bytes(), checkpoint.parts()
    starts = [found.start() for found in re.finditer(b"PK[\1\3\5]", content)]
    for place in {min(start + step, len(content) - 1) for start in starts for step in range(90)}:
        for bit in (1, 8):
            path.write_bytes(content[:place] + bytes([content[place] ^ bit]) + content[place + 1 :])
            for part, _ in checkpoint.parts():
                np.testing.assert_array_equal(part, whole)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [("{", "is damaged"), (json.dumps({"format": "gputree grid checkpoint", "version": 2}), "has version 2")],
)
def test_an_unreadable_manifest_is_refused(tmp_path, manifest, message):
    (tmp_path / "gputree-grid.json").write_text(manifest)
    with pytest.raises(ValueError, match=message):
        grid_search(FORMULA, TABLE, GRID, checkpoint=tmp_path)
    assert contents(tmp_path) == {"gputree-grid.json": manifest.encode()}


def test_version_1_still_resumes(tmp_path, grown):
    """The kept checkpoint has three of this search's four parts. Never write it again."""
    call = ("Kyphosis ~ .", load("kyphosis"), GRID)
    folder = shutil.copytree(DATA / "checkpoint-v1", tmp_path / "kept")
    with pytest.raises(ValueError, match="metric='error', not 'risk'; give that metric to resume"):
        grid_search(*call, xval=2, prior=[0.6, 0.4], checkpoint=folder)
    resumed = grid_search(*call, xval=2, prior=[0.6, 0.4], metric="error", checkpoint=folder)
    assert len(grown) == 1
    assert_same(resumed, grid_search(*call, xval=2, prior=[0.6, 0.4], metric="error"))


def test_version_1_scores_of_a_function_are_computed_once_more(tmp_path, grown):
    """The kept parts have no digest of the function in their names. Never write them again."""
    call = ("Kyphosis ~ .", load("kyphosis"), GRID)
    options = {"xval": 2, "metric": functools.partial(fbeta_score, beta=2, pos_label="present")}
    folder = shutil.copytree(DATA / "checkpoint-v1-function", tmp_path / "kept")
    with pytest.warns(GputreeWarning, match="computed again"):
        assert_same(grid_search(*call, **options, checkpoint=folder), grid_search(*call, **options))
    grown.clear()
    grid_search(*call, **options, checkpoint=folder)
    assert len(grown) == 2
