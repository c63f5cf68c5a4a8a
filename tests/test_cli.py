"""The command line, mostly in this process; the last tests start the real program."""

import dataclasses
import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest

import gputree
from gputree import compilation
from gputree.cli import options, run
from gputree.cli.files import ReadOptions
from gputree.engine.progress import Progress
from gputree.ensemble.learners import LEARNERS

DATA = Path(__file__).parent / "data"
KYPHOSIS, FORMULA = DATA / "kyphosis.csv", "Kyphosis ~ ."
TABLE = pd.read_csv(KYPHOSIS)
PROGRAM = [sys.executable, "-m", "gputree"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder, check its status, and return its stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compilation.announcer, "_said", True)

    def call(*arguments, status=0):
        found, captured = run(list(map(str, arguments))), capsys.readouterr()
        assert found == status, captured.err
        return captured

    return call


def frame(captured):
    return pd.read_csv(io.StringIO(captured.out))


def write(name, header, rows, times=1):
    Path(name).write_text("\n".join([header, *rows * times, ""]), encoding="utf-8")


def test_the_flags_cover_the_librarys_options():
    assert LEARNERS["boosting"].options() <= {*options.TREE, *options.ENSEMBLE, *options.BOOSTING}
    assert list(options.READING) == [field.name for field in dataclasses.fields(ReadOptions)]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        (
            "--cp -1 --minsplit 5 --xval 4 --seed 3 --memory 1G",
            {"cp": -1, "minsplit": 5, "xval": 4, "seed": 3},
        ),
        ("--prior 0.65,0.35 --split information", {"prior": [0.65, 0.35], "split": "information"}),
        ("--prior present=0.35,absent=0.65 --cost Start=9", {"prior": [0.65, 0.35], "cost": [1, 1, 9]}),
        ("--loss 0,3;4,0 --maxsurrogate 0", {"loss": [[0, 3], [4, 0]], "maxsurrogate": 0}),
        ("--weights Number", {"weights": "Number"}),
        ("--xval Number", {"xval": "Number"}),
    ],
)
def test_fit_prints_the_tree_and_its_cp_table(cli, flags, keywords):
    tree = gputree.rpart(FORMULA, TABLE, **keywords)
    assert cli("fit", KYPHOSIS, FORMULA, *flags.split()) == (f"{tree}\n{tree.printcp()}\n", "")


def test_a_saved_tree_is_shown_drawn_and_applied(cli):
    printed = cli("fit", KYPHOSIS, FORMULA, "--prune", "0.05", "-o", "m").out
    tree = gputree.rpart(FORMULA, TABLE).prune(0.05)
    assert cli("show", "m").out == printed
    assert cli("show", "m", "--summary").out == f"{tree.summary()}\n"
    assert frame(cli("show", "m", "--rules"))["rule"].tolist() == tree.rules()["rule"].tolist()
    assert frame(cli("predict", "m", KYPHOSIS))["Kyphosis"].tolist() == tree.predict().tolist()
    assert cli("predict", "m", KYPHOSIS, "--type", "prob", "-o", "p.parquet") == ("", "")
    assert pd.read_parquet("p.parquet").equals(tree.predict(type="prob"))
    kept = frame(cli("predict", "m", KYPHOSIS, "--keep", "Kyphosis"))
    assert list(kept) == ["Kyphosis", "predicted_Kyphosis"]
    assert kept["Kyphosis"].equals(TABLE["Kyphosis"])
    cli("plot", "m", "-o", "tree.png")
    cli("plot", "m", "-o", "cp.svg", "--kind", "cp")
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("cp.svg").read_text()


@pytest.mark.parametrize(
    ("command", "flags", "grow"),
    [
        ("bag", [], lambda: gputree.bagging(FORMULA, TABLE, mfinal=6)),
        ("forest", ["--mtry", "0.5"], lambda: gputree.random_forest(FORMULA, TABLE, mfinal=6, mtry=0.5)),
        (
            "boost",
            ["--no-boos", "--coeflearn", "zhu", "--validation", KYPHOSIS],
            lambda: gputree.boosting(FORMULA, TABLE, mfinal=6, boos=False, coeflearn="zhu", validation=TABLE),
        ),
    ],
)
def test_ensembles(cli, command, flags, grow):
    model = grow()
    assert cli(command, KYPHOSIS, FORMULA, "--mfinal", 6, *flags, "-o", "m").out.startswith(f"{model}\n")
    votes = frame(cli("predict", "m", KYPHOSIS, "--type", "votes", "--mfinal", 3))
    assert votes.to_numpy() == pytest.approx(model.predict(TABLE, "votes", 3).to_numpy())
    assert cli("show", "m", "--tree", 2).out.startswith(str(model.trees[1]))
    assert "--tree N" in cli("show", "m", "--rules", status=1).err
    cli("plot", "m", "-o", "importance.pdf")
    assert Path("importance.pdf").read_bytes().startswith(b"%PDF")


def test_grid(cli):
    cells = {"cp": [0.001, 0.1], "maxdepth": [1, 4], "prior": [[0.5, 0.5], [0.7, 0.3]]}
    search = gputree.grid_search(FORMULA, TABLE, cells, repeats=2, minsplit=9)
    flags = "--grid cp=0.001,0.1 --grid maxdepth=1,4 --grid prior=0.5,0.5 --grid prior=0.7,0.3"
    done = cli("grid", KYPHOSIS, FORMULA, *flags.split(), "--repeats", 2, "--minsplit", 9, "--refit", "m")
    assert frame(done)["mean"].tolist() == pytest.approx(search.table["mean"].tolist())
    assert f"maxdepth={search.best()['maxdepth']}" in done.err
    assert str(gputree.load("m")) == str(search.refit())


def test_devices(cli):
    assert [line[:3] for line in cli("devices").out.splitlines()[:2]] == ["cpu", "cud"]


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["fit", "absent.csv", FORMULA], 1, "absent.csv"),
        (["fit", KYPHOSIS, "Kyphosis ~ Aeg"], 1, "did you mean 'Age'"),
        (["fit", KYPHOSIS, "Kyphosis"], 1, "formula"),
        (["fit", KYPHOSIS], 2, "FORMULA"),
        (["fit", KYPHOSIS, FORMULA, "--cp", "small"], 2, "--cp"),
        (["fit", KYPHOSIS, FORMULA, "--cpp", "1"], 2, "--cpp"),
        (["fit", KYPHOSIS, FORMULA, "--maxdepth", "99"], 1, "maxdepth"),
        (["fit", KYPHOSIS, FORMULA, "--prior", "a=1,2"], 1, "--prior"),
        (["fit", KYPHOSIS, FORMULA, "--memory", "much"], 1, "--memory"),
        (["fit", KYPHOSIS, FORMULA, "--prune", "best"], 1, "--prune"),
        (["fit", KYPHOSIS, FORMULA, "--prune", "1se", "--xval", "0"], 1, "--xval"),
        (["grid", KYPHOSIS, FORMULA, "--grid", "cp"], 1, "--grid"),
        (["grid", KYPHOSIS, FORMULA, "--grid", "maxdept=1"], 1, "did you mean 'maxdepth'"),
        (["show", KYPHOSIS], 1, "kyphosis.csv"),
        (["grow"], 2, "grow"),
        # The output is at fault before the absent input is even looked for.
        (["boost", "absent.csv", FORMULA, "-o", "no/m"], 1, "does not exist"),
        (["bag", "absent.csv", FORMULA, "-o", "."], 1, "is a folder"),
        (["grid", "absent.csv", FORMULA, "--grid", "cp=0", "-o", "t.doc"], 1, "use .csv"),
        (["plot", "absent", "-o", "t.doc"], 1, "use .png"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, status, named):
    out, err = cli(*arguments, status=status)
    assert (out, err.count("\n"), err[:7], os.listdir()) == ("", 1, "error: ", [])
    assert named in err


def test_an_input_is_never_overwritten(cli):
    Path("d.csv").write_bytes(KYPHOSIS.read_bytes())
    Path("link.csv").symlink_to("d.csv")
    cli("fit", "d.csv", FORMULA, "-o", "m")
    before = Path("d.csv").read_bytes(), Path("m").read_bytes()
    for arguments in (
        ["fit", "d.csv", FORMULA, "-o", "link.csv"],
        ["boost", KYPHOSIS, FORMULA, "--validation", "d.csv", "-o", "./d.csv"],
        ["grid", "d.csv", FORMULA, "--grid", "cp=0", "--refit", "d.csv"],
        ["predict", "m", "d.csv", "-o", "d.csv"],
        ["predict", "m", "d.csv", "-o", "m"],
    ):
        assert "an input" in cli(*arguments, status=1).err
    assert (Path("d.csv").read_bytes(), Path("m").read_bytes()) == before


def test_a_warning_is_one_line_on_stderr(cli):
    (line,) = cli("fit", KYPHOSIS, FORMULA, "--cp", 1).err.splitlines()
    assert line.startswith("warning: the tree is only a root")


@pytest.mark.parametrize("command", ["boost", "bag"])
def test_ctrl_c_keeps_the_finished_trees_under_a_new_name(cli, monkeypatch, command):
    def advance(progress, count=1):
        progress._done += count
        if progress._done >= 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", advance)
    for name in "m.gputree", "m.partial.gputree":
        Path(name).write_text("earlier work")
    done = cli(command, KYPHOSIS, FORMULA, "--mfinal", 9000, "--memory", "2M", "-o", "m.gputree", status=130)
    assert "m.partial2.gputree" in done.err
    assert 0 < len(gputree.load("m.partial2.gputree").trees) < 9000
    assert Path("m.gputree").read_text() == Path("m.partial.gputree").read_text() == "earlier work"


def test_only_columns_in_use_can_be_at_fault(cli):
    write("d.csv", "y,x,when", ["a,1,01/02/2024", "b,2,03/04/2024"], 20)
    assert "--date-order" in cli("fit", "d.csv", "y ~ .", status=1).err
    assert "--date-order" in cli("fit", "d.csv", "y ~ -when + .", status=1).err
    assert cli("fit", "d.csv", "y ~ x").err == cli("fit", "d.csv", "y ~ . - when").err == ""
    cli("fit", "d.csv", "y ~ .", "--date-order", "dmy", "--maxsurrogate", 0, "-o", "m")
    assert cli("predict", "m", "d.csv") == ("y\n" + "a\nb\n" * 20, "")


def test_a_subset_column_may_hold_zeros_and_ones(cli):
    TABLE.assign(use=(TABLE["Age"] > 50).astype(int)).to_csv("d.csv", index=False)
    tree = gputree.rpart(FORMULA, TABLE, subset=TABLE["Age"] > 50)
    assert cli("fit", "d.csv", FORMULA, "--subset", "use").out.startswith(str(tree))


@pytest.mark.parametrize(
    ("trained", "resaved"),
    [
        (["01234", "20095", "08540"], [1234, 20095, 8540]),
        (["2", "3", "5more"], [2.0, 3.0, "5more"]),
        (["true", "false", "maybe"], [True, False, "maybe"]),
        (["NA", "DE", "Süd"], ["NA", "DE ", "Su\u0308d"]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_levels_match_however_the_files_were_saved(cli, trained, resaved, suffix):
    write("d.csv", "y,x", [f"{y},{x}" for y, x in zip("abc", trained, strict=True)], 20)
    cli("fit", "d.csv", "y ~ x", "--not-na", "NA", "-o", "m")
    new = pd.DataFrame({"x": resaved, "other": 1})
    if suffix == "parquet":
        (new.astype(str) if new["x"].dtype == object else new).to_parquet("new.parquet")
    else:
        (new.to_csv if suffix == "csv" else new.to_excel)(f"new.{suffix}", index=False)
    done = cli("predict", "m", f"new.{suffix}")
    assert (done.out, "warning" in done.err) == ("y\na\nb\nc\n", False)


def test_a_code_beside_its_other_spelling_is_a_new_level(cli):
    write("d.csv", "y,x", ["a,01234", "b,20095"], 20)
    cli("fit", "d.csv", "y ~ x", "-o", "m")
    write("new.csv", "x", ["01234", "1234"])
    assert "not seen in training" in cli("predict", "m", "new.csv").err


def test_day_numbers_in_a_date_column_are_named(cli):
    write("d.csv", "y,day", ["a,2024-01-31", "b,2024-07-31"], 20)
    cli("fit", "d.csv", "y ~ day", "-o", "m")
    write("new.csv", "day", ["45477"])
    assert "day number" in cli("predict", "m", "new.csv", status=1).err


def test_whole_numbers_stay_whole_as_classes(cli):
    write("d.csv", "y,x", ["0,1", "1,2", "NA,2"], 20)
    cli("fit", "d.csv", "y ~ x", "--method", "class", "--prior", "0=0.5,1=0.5", "-o", "m")
    assert cli("predict", "m", "d.csv").out == "y\n" + "0\n1\n1\n" * 20


def test_predictions_line_up_with_the_rows(cli):
    cli("fit", KYPHOSIS, "Kyphosis ~ Age + Start", "--maxdepth", 1, "-o", "m")
    write("new.csv", "Age,Start", ["9,1", ",", "NA,NA", "", "9,17", ",", ""])
    assert cli("predict", "m", "new.csv", "--type", "node").out.split() == ["node", "3", "2", "2", "2"]
    pd.DataFrame({"Age": [9, None, 9], "Start": [1, None, 1]}).to_excel("new.xlsx", index=False)
    assert cli("predict", "m", "new.xlsx", "--type", "node").out.split() == ["node", "3", "2", "3"]
    book = openpyxl.Workbook()
    for row in ["Age", "Start"], [9, 1], [], [9, 17]:
        book.active.append(row)
    book.save("new.xlsx")
    assert cli("predict", "m", "new.xlsx") == ("Kyphosis\npresent\nabsent\n", "note: left out 1 empty row\n")
    write("new.csv", "Age,Start", [])
    assert cli("predict", "m", "new.csv").out == "Kyphosis\n"
    write("new.csv", "Age,Start", ["9,low"])
    assert "'Start', line 2" in cli("predict", "m", "new.csv", status=1).err


def test_compiling_is_announced_once_and_only_for_our_code(capsys):
    announcer = type(compilation.announcer)()
    announcer.always = True
    for module, lines in ("mine", 0), ("gputree_kernels.cpu", 1), ("gputree_kernels.cpu", 0):
        dispatcher = SimpleNamespace(py_func=SimpleNamespace(__module__=module))
        announcer.on_start(SimpleNamespace(data={"dispatcher": dispatcher}))
        assert capsys.readouterr().err.count("compiling") == lines


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "grid", "--help"], capture_output=True
    )
    assert (done.returncode, b"--minsplit" in done.stdout) == (0, True)
    assert not {b"numba", b"pandas", b"numpy"} & set(done.stderr.split())


def test_commands_import_only_what_they_use(tmp_path):
    gputree.rpart(FORMULA, TABLE).predict(TABLE)  # leaves little to compile
    for arguments in (
        ["fit", KYPHOSIS, FORMULA, "-o", tmp_path / "m"],
        ["predict", tmp_path / "m", KYPHOSIS],
        ["bag", KYPHOSIS, FORMULA, "--mfinal", "2"],
        ["grid", KYPHOSIS, FORMULA, "--grid", "cp=0,0.1"],
    ):
        command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
        imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
        assert "numba" in imported
        assert not imported & {"scipy._lib", "sklearn", "matplotlib", "openpyxl", "chardet", "dask"}


def test_the_program_can_still_import_a_scorer():
    pytest.importorskip("sklearn")
    command = [*PROGRAM, "grid", KYPHOSIS, FORMULA, "--grid", "cp=0,0.1", "--metric=balanced_accuracy"]
    assert "best balanced_accuracy" in subprocess.run(command, capture_output=True, text=True).stderr


def test_every_exported_name_resolves():
    assert all(getattr(gputree, name).__name__ == name for name in gputree.__all__)


def test_a_closed_pipe_is_quiet_and_keeps_the_model(tmp_path):
    expected = str(gputree.rpart(FORMULA, TABLE))  # this also leaves nothing to compile
    reader, writer = os.pipe()
    os.close(reader)
    with KYPHOSIS.open() as source:
        command = [*PROGRAM, "fit", "-", FORMULA, "-o", tmp_path / "m"]
        done = subprocess.run(command, stdin=source, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, str(gputree.load(tmp_path / "m"))) == (141, b"", expected)


def test_a_model_does_not_replace_a_table(cli):
    Path("results.csv").write_text("kept")
    assert "not a table" in cli("fit", KYPHOSIS, FORMULA, "-o", "results.csv", status=1).err
    assert Path("results.csv").read_text() == "kept"


def test_refusals_name_their_cause(cli):
    assert "use .png" in cli("plot", "model.gputree", "-o", "tree.pgf", status=1).err
    assert "--header-row 500" in cli("fit", KYPHOSIS, FORMULA, "--header-row", 500, status=1).err
    assert "must be finite" in cli("fit", KYPHOSIS, FORMULA, "--memory", "1e999", status=1).err
    with pytest.raises(TypeError, match="entries as keywords"):
        gputree.rpart(FORMULA, TABLE, control={"cp": 0.1})
