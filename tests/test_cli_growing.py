"""Stopping an ensemble and growing it on, from the command line."""

import subprocess
import sys

import pytest

import gputree
from ensembles import assert_same_ensemble, noisy
from gputree.cli import run

TABLE = noisy().round(3).assign(w=[1, 2, 3] * 100, keep=[True, True, False, True] * 75)
# The program, which is sent SIGTERM as trees finish, and again while it saves.
TERMINATED = """
import os, signal, sys
from gputree import Ensemble, cli
from gputree.engine.progress import Progress

calls, save = [], Ensemble.save

def advance(*_):
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGTERM)

def save_despite_another(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    save(*arguments)

Progress.advance, Ensemble.save = advance, save_despite_another
sys.exit(cli.main())
"""


@pytest.fixture(autouse=True)
def table_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigterm_saves_the_finished_trees():
    arguments = ["boost", "table.csv", "y ~ .", "--mfinal", "1000000", "-o", "m.gputree"]
    done = subprocess.run([sys.executable, "-c", TERMINATED, *arguments], capture_output=True, text=True)
    assert done.returncode == 143, done.stderr
    assert "m.partial.gputree" in done.stderr
    assert_same_ensemble(gputree.load("m.partial.gputree"), gputree.boosting("y ~ .", TABLE, mfinal=3), TABLE)


@pytest.mark.parametrize(("command", "formula"), [("boost", "y ~ ."), ("bag", "y ~ a + b"), ("bag", "a ~ .")])
def test_extending_a_saved_ensemble_equals_a_longer_fit(command, formula, tmp_path):
    fit = [
        command,
        "table.csv",
        formula,
        "--weights",
        "w",
        "--subset",
        "keep",
        "--maxdepth",
        "2",
        "--seed",
        "4",
    ]
    assert run([*fit, "--mfinal", "3", "-o", "short"]) == run([*fit, "--mfinal", "8", "-o", "long"]) == 0
    assert run(["extend", "short", "table.csv", "--mfinal", "8", "-o", "short"]) == 0
    assert (tmp_path / "short").read_bytes() == (tmp_path / "long").read_bytes()


def test_extend_stops_early_and_refuses_what_it_cannot_grow(capsys):
    gputree.boosting("y ~ .", TABLE[:200], mfinal=2).save("model")
    gputree.rpart("y ~ .", TABLE).save("tree")
    TABLE[:200].to_csv("train.csv", index=False)
    stopping = ["--validation", "table.csv", "--patience", "4", "--metric", "auc"]
    assert run(["extend", "model", "train.csv", "--mfinal", "5000", *stopping, "-o", "stopped"]) == 0
    stopped = gputree.load("stopped")
    assert stopped.validation_score.name == "auc" and len(stopped.trees) == stopped.best_mfinal + 4
    for model, table, size, message in [
        ("model", "table.csv", "9", "differs from"),
        ("model", "train.csv", "1", "mfinal must be from 2"),
        ("tree", "table.csv", "9", "one tree"),
    ]:
        assert run(["extend", model, table, "--mfinal", size]) == 1
        assert message in capsys.readouterr().err
