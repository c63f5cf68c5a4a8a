"""Model files: round trips, files of version 1, and what a damaged file does."""

import io
import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gputree
from gputree.engine import forest
from gputree.tree import archive, files
from tables import DATA, METHODS, random_options, random_table, random_weights

pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")

OLD = DATA / "models"
OLD_NAMES = (*METHODS, "user")


def unpack(path):
    with zipfile.ZipFile(path) as file:
        names = [name for name in file.namelist() if name != "model.json"]
        arrays = {name[:-4]: np.load(io.BytesIO(file.read(name)), allow_pickle=False) for name in names}
        return json.loads(file.read("model.json")), arrays


def pack(path, header, arrays, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("model.json", header if isinstance(header, str) else json.dumps(header))
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w") as stream:
                stream.write(array) if isinstance(array, bytes) else np.save(stream, array)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gputree"


@pytest.fixture(scope="module")
def new_rows():
    return pd.read_csv(OLD / "rows.csv", converters=dict.fromkeys({*OLD_NAMES} - {"class"}, float))


@pytest.mark.parametrize("seed", range(24))
def test_a_loaded_tree_is_the_saved_one(seed, path):
    method = METHODS[seed % 4]
    formula, table = random_table(seed, (12, 60, 150)[seed % 3], method)
    weights = random_weights(seed, len(table), "zeros") if seed % 5 == 0 else None
    whole = gputree.rpart(formula, table, weights=weights, xval=seed % 2 * 3, **random_options(seed, method))
    for fit in (whole, whole.prune(0.05), whole.snip(whole.frame.index[1:2])):
        fit.save(path)
        written, loaded = path.read_bytes(), gputree.load(path)
        for part in ("frame", "splits", "cptable"):
            assert_frame_equal(getattr(loaded, part), getattr(fit, part), check_exact=True)
        assert loaded.predict(table, "matrix").equals(fit.predict(table, "matrix"))
        assert (str(loaded), loaded.summary(), loaded.device) == (str(fit), fit.summary(), fit.device)
        loaded.save(path)
        assert path.read_bytes() == written


def test_every_column_type_and_label_survives(path):
    steps = np.arange(80)
    table = pd.DataFrame({
        "when": pd.date_range("2020-01-01", periods=80, tz="UTC"),
        "span": pd.to_timedelta(steps % 9, "h"),
        "text": np.array(["é\n", "1", "", "$5"])[steps % 4],
        "codes": pd.Categorical(steps % 5 / 2),
        "huge": np.where(steps % 3, 1.0, np.inf),
        "nothing": pd.Categorical([None] * 80),
        "y": (steps % 4 == 0) ^ (steps > 50) ^ (steps % 3 == 0),
    })  # fmt: skip
    fit = gputree.rpart("y ~ .", table, minsplit=2, cp=-1)
    fit.save(path)
    loaded = gputree.load(path)
    assert (loaded.classes, loaded.summary()) == ([False, True], fit.summary())
    assert loaded.predict(table).equals(fit.predict(table))


@pytest.mark.parametrize("y", [np.zeros(30), np.full(30, "a"), np.arange(30.0)])
def test_a_root_fitted_on_arrays_survives(y, path):
    fit = gputree.rpart(np.ones((30, 2)), y)
    fit.save(path)
    assert gputree.load(path).printcp() == fit.printcp()
    assert gputree.load(path).predict(np.ones((1, 2))).tolist() == fit.predict()[:1].tolist()


def test_equal_models_give_equal_bytes_and_hold_no_rows(path):
    def written(copies, threads):
        table = pd.DataFrame({"x": [0, 1] * copies, "y": [0.0, 1.0] * copies})
        gputree.rpart("y ~ x", table, threads=threads, device="cpu").save(path)
        return path.read_bytes()

    assert written(50, 1) == written(50, 2)
    assert len(written(5000, 1)) == len(written(50, 1))
    with pytest.raises(ValueError, match="training rows"):
        gputree.load(path).predict()


def test_a_forest_keeps_its_own_header_and_arrays(path):
    saved = files.read_model(OLD / "class.gputree")
    many = forest.select(saved.trees, np.zeros(10_000, np.int64))
    files.write_model(path, "ensemble", many, *saved[2:5], {"a": [1, None]}, {"says": np.arange(3.0)})
    back = files.read_model(path)
    assert (back.kind, back.header, back.arrays["says"].tolist()) == ("ensemble", {"a": [1, None]}, [0, 1, 2])
    for old, new in zip(many, back.trees, strict=True):
        for name in old.dtype.names or [...]:
            np.testing.assert_array_equal(new[name], old[name], strict=True)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")
    fit = gputree.load(OLD / "anova.gputree")
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", OLD_NAMES)
def test_files_of_version_1_still_predict_the_same(name, new_rows):
    fit = gputree.load(OLD / f"{name}.gputree")
    assert fit.method == name
    assert fit.predict(new_rows).tolist() == new_rows[name].tolist()


def test_foreign_truncated_and_newer_files_are_named_as_such(path):
    whole, (header, arrays) = (OLD / "exp.gputree").read_bytes(), unpack(OLD / "exp.gputree")
    other = io.BytesIO()
    np.savez(other, a=[1])
    for content, message in {
        b"": "empty",
        b"x,y\n1,2\n": "not a gputree model",
        other.getvalue(): "not a gputree model",
        whole[:-1]: "truncated",
        whole[: len(whole) // 2]: "truncated",
        pack(path, "[" * 100_000, {}).read_bytes(): "not JSON",
        pack(path, header | {"version": 3}, {"new": b"?"}).read_bytes(): "version 3, which is newer",
    }.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"cannot load .*model.gputree: .*{message}"):
            gputree.load(path)
    assert gputree.load(pack(path, header, arrays, zipfile.ZIP_DEFLATED)).method == "exp"


def test_sizes_are_refused_before_anything_is_allocated(path, monkeypatch):
    header, arrays = unpack(OLD / "anova.gputree")
    boast = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        boast, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    )
    with pytest.raises(ValueError, match="size that it declares"):
        gputree.load(pack(path, header, arrays | {"totals": boast.getvalue()}))

    fit = gputree.load(OLD / "anova.gputree")
    pack(path, header, arrays | {"sides": np.zeros(10**6, np.int8)}, zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(archive, "MAX_MODEL_BYTES", 100_000)
    with pytest.raises(ValueError, match="limit is 100,000"):
        gputree.load(path)
    monkeypatch.setattr(archive, "MAX_MODEL_BYTES", 1000)
    for attempt in (lambda: fit.save(path), lambda: gputree.load(OLD / "anova.gputree")):
        with pytest.raises(ValueError, match="limit is 1,000"):
            attempt()


def test_nothing_in_a_file_is_run(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    header, arrays = unpack(OLD / "anova.gputree")
    with pytest.raises(ValueError, match="not a plain array"):
        gputree.load(pack(path, header, arrays | {"roots": np.array([{}], object)}))
    header["schema"]["variables"][0]["term"] = 'I(open("marker", "w"))'
    with pytest.raises(ValueError, match="invalid schema"):
        gputree.load(pack(path, header, arrays))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nodes/left", 0), ("nodes/right", 10**6), ("nodes/right", 2), ("nodes/parent", 0),
        ("nodes/depth", 1), ("nodes/first_split", 1), ("nodes/n_compete", -1), ("nodes/n_fallback", 99),
        ("nodes/majority", 2), ("nodes/n", 0), ("splits/count", -1), ("splits/improve", np.inf),
        ("nodes/value", 3), ("nodes/value", 0.5), ("nodes/risk", np.nan), ("nodes/weight", 0), ("totals", -1),
        ("splits/variable", 6), ("splits/first_side", 10**6), ("sides", 2), ("roots", 1),
        ("model/cptable", 99), ("model/cut_digits", 0),
    ],
)  # fmt: skip
def test_each_broken_rule_is_refused(name, value, path):
    header, arrays = unpack(OLD / "class.gputree")
    arrays[name][0] = value
    with pytest.raises(ValueError, match=r"damaged \(invalid "):
        gputree.load(pack(path, header, arrays))


def load_and_use(path, rows):
    """Whether the file loads. If so, all must work but matching a table to a changed description of it."""
    try:
        fit = gputree.load(path)
    except ValueError as error:
        assert str(error).startswith("cannot load")
        return False
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # absurd figures may overflow
        for tree in (fit, fit.prune(0.05), fit.snip(fit.frame.index[1:2])):
            assert str(tree) and tree.printcp()
        assert fit.summary() and len(fit.rules()) and len(fit.weakest_links()) and len(fit.splits)
        try:
            assert fit.predict(rows, "node").isin(fit.frame.index).all()
            assert len(fit.predict(rows)) == len(rows)
        except (ValueError, TypeError) as error:
            assert "column" in str(error) or "in training" in str(error)
    return True


@pytest.mark.parametrize("seed", range(5))
def test_damaged_bytes_give_a_clear_error_or_the_same_model(seed, path):
    rng, source = np.random.default_rng(seed), OLD / f"{OLD_NAMES[seed % 5]}.gputree"
    compression = zipfile.ZIP_DEFLATED if seed % 2 else zipfile.ZIP_STORED
    whole, text, refused = pack(path, *unpack(source), compression).read_bytes(), str(gputree.load(source)), 0
    for _ in range(100):
        content = bytearray(whole)
        at = rng.integers(rng.choice([0, len(whole) - 2000, len(whole) - 30]), len(whole))
        size = rng.choice([1, 2, 4])
        content[at : at + size] = [rng.bytes(size), b"\xff" * size, b""][rng.integers(3)]
        path.write_bytes(content)
        try:
            assert str(gputree.load(path)) == text
        except ValueError as error:
            assert str(error).startswith("cannot load")
            refused += 1
    assert refused > 50


def mutate_json(rng, value):
    odd = [
        None,
        True,
        -1,
        0,
        1,
        2,
        31,
        0.5,
        1e308,
        10**400,
        np.nan,
        "",
        "x1",
        "factor",
        "ordered",
        "date",
        [],
        [[]],
        {},
    ]
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.05:
        return odd[rng.integers(len(odd))]
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = keys[rng.integers(len(keys))]
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_json(rng, value[key])
    return value


def mutate_array(rng, array):
    if not array.size or rng.random() < 0.15:
        return [array[1:], array[::-1], array[None], array.astype(np.float32), np.r_[array, array]][
            rng.integers(5)
        ]
    odd = [-1, 0, 1, 2, rng.choice(array.ravel())]
    odd += (
        [np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324]
        if array.dtype.kind == "f"
        else [np.iinfo(array.dtype).max]
    )
    array.flat[rng.integers(array.size)] = odd[rng.integers(len(odd))]
    return array


@pytest.mark.parametrize("seed", range(5))
def test_well_formed_files_with_wrong_contents_give_a_clear_error_or_work(seed, path, new_rows):
    rng, outcomes = np.random.default_rng(seed), []
    for _ in range(70):
        header, arrays = unpack(OLD / f"{OLD_NAMES[seed % 5]}.gputree")
        if rng.random() < 0.4:
            section = rng.choice(["schema", "schema", "criterion", "control", "model", "method", "kind"])
            header[section] = mutate_json(rng, header[section])
        else:
            name = rng.choice(list(arrays))
            arrays[name] = mutate_array(rng, arrays[name])
        outcomes.append(load_and_use(pack(path, header, arrays), new_rows))
    assert 5 < sum(outcomes) < 60
