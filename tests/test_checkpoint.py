"""A search resumes from its checkpoint, and from no other."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from gputree import GputreeWarning, grid_search
from gputree.engine.growing import Engine
from tables import DATA, load, random_table

GRID = {"cp": [0.001, 0.01, 0.1], "minsplit": [5, 30]}
FORMULA, TABLE = random_table(0, 200, "anova")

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
    resumed = grid_search(*call, xval=2, prior=[0.6, 0.4], metric="error", checkpoint=folder)
    assert len(grown) == 1
    assert_same(resumed, grid_search(*call, xval=2, prior=[0.6, 0.4], metric="error"))
