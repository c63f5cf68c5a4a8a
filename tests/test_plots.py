"""Plots: what they show, and that nothing in a diagram overlaps once it is rendered."""

import io
import sys
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import gputree
from gputree.tree import plots
from tables import METHODS, load, random_table

pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def forty():
    fit = gputree.rpart(*random_table(1, 1500, "class", max_levels=14, n_factors=3), cp=0, minsplit=30)
    fit = fit.prune(fit.cptable["CP"][fit.cptable["nsplit"] >= 39].iloc[0])
    assert 40 <= len(fit.rules()) <= 48
    return fit


@pytest.fixture(scope="module")
def cars():
    return gputree.rpart("Price ~ . - Rim - Tires - Model2", load("car90"))


def own_axes(size=(6.4, 4.8), dpi=100):
    return FigureCanvasAgg(Figure(size, dpi)).figure.subplots()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def extents(artists):
    return np.array([artist.get_window_extent().extents for artist in artists])


def assert_legible(ax):
    """No two labels or boxes overlap, a label that touches a box lies in it, and all is inside the axes."""
    ax.figure.draw_without_rendering()
    labels, boxes = extents(ax.texts), extents(ax.patches)

    def overlap(a, b):
        return (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2]) > 0.5).all(axis=2)

    def inside(a, b):
        return ((a[:, None, :2] >= b[:, :2] - 1) & (a[:, None, 2:] <= b[:, 2:] + 1)).all(axis=2)

    assert overlap(labels, labels).sum() == len(labels)
    assert overlap(boxes, boxes).sum() == len(boxes)
    assert (inside(labels, boxes) == overlap(labels, boxes)).all()
    assert inside(np.r_[labels, boxes], extents([ax])).all()


def svg_texts(ax):
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return [element.text for element in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compress": False, "counts": True},
        {"uniform": False, "branch": 0.3, "numbers": True},
        {"branch": 0, "all_nodes": False},
    ],
)
def test_forty_leaves_do_not_overlap(forty, options):
    ax = forty.plot(**options)
    assert_legible(ax)
    assert min(text.get_fontsize() for text in ax.texts) >= 9
    shown = forty.frame if options.get("all_nodes", True) else forty.frame.query("var == '<leaf>'")
    assert [text for text in texts(ax) if text.startswith("n = ")] == [f"n = {n:,}" for n in shown["n"]]


def test_a_diagram_follows_the_size_of_the_callers_axes(forty):
    ax = own_axes((24, 14))
    assert forty.plot(ax) is ax and not plt.get_fignums()
    assert_legible(ax)
    before = ax.texts[0].get_fontsize()
    ax.figure.set(size_inches=(9, 7), dpi=200)
    assert_legible(ax)
    assert ax.texts[0].get_fontsize() < before


@pytest.mark.parametrize("cp", [0.02, 1])
@pytest.mark.parametrize("method", METHODS)
def test_every_plot_of_every_method_renders_and_leaves_the_settings(method, cp):
    fit = gputree.rpart(*random_table(3, 150, method), cp=cp)
    backend, settings = plt.get_backend(), matplotlib.rcParams.copy()
    assert_legible(fit.plot(counts=True))
    extra = {"anova": [fit.plot_meanvar], "exp": [fit.plot_survival]}.get(method, [])
    axes = own_axes((16, 4)).figure.subplots(1, 4)
    for ax, draw in zip(axes, [fit.plotcp, fit.plot_rsq, fit.plot_importance, *extra], strict=False):
        assert draw(ax=ax) is ax and (ax.has_data() or ax.texts)
    axes[0].figure.draw_without_rendering()
    assert (plt.get_backend(), matplotlib.rcParams) == (backend, settings)


def test_boxes_and_questions_say_what_the_tree_does():
    ax = gputree.rpart("Kyphosis ~ .", load("kyphosis"), maxdepth=1).plot(legend=False)
    assert texts(ax) == [
        "absent", ".79  .21", "n = 81 · 100%", "absent", ".90  .10", "n = 62 · 77%",
        "present", ".42  .58", "n = 19 · 23%", "Start ≥ 8.5", "yes", "no",
    ]  # fmt: skip
    ax.figure.draw_without_rendering()
    root, left, right = extents(ax.patches[:3])
    assert left[0] < root[0] < right[0] and left[3] == right[3] < root[1]
    assert [np.argmax(box.get_facecolor()[:3]) for box in ax.patches[:3]] == [2, 2, 0]  # blue, blue, orange


@pytest.mark.parametrize(
    ("x", "question"),
    [
        (pd.Categorical(["low", "high"], ["low", "high"], ordered=True), "x ≤ low"),
        (pd.Categorical(["high", "low"], ["low", "high"], ordered=True), "x ≥ high"),
        ([True, False], "x = True"),
        (["b", "a"], "x = b"),
        ([1000.001, 1000.002], "x < 1000.0015"),
        ([100_000, 150_000], "x < 125000"),
        (pd.to_datetime(["2020-01-01", "2020-01-03"]), "x < 2020-01-02"),
    ],
)
def test_a_question_holds_for_the_rows_that_go_left(x, question):
    table = pd.DataFrame({"x": x, "y": [0.0, 1.0]}).iloc[[0, 1] * 20]
    assert question in texts(gputree.rpart("y ~ x", table).plot())


def test_long_lists_of_levels_are_shortened():
    table = pd.DataFrame({"g": [f"level {k:02}" for k in range(60)] * 10, "k": list(range(60)) * 10})
    halves, few = (
        gputree.rpart("y ~ g", table.assign(y=1.0 * (table["k"] >= cut))).plot() for cut in (30, 58)
    )
    assert "g = level 00, level 01," in texts(halves) and "and 22 more" in texts(halves)
    assert "g ≠ level 58, level 59" in texts(few)
    assert_legible(halves)


def test_a_large_tree_is_cut_at_a_depth_and_says_so():
    fit = gputree.rpart(*random_table(2, 1000, "anova"), cp=0, minsplit=2, xval=0)
    ax = fit.plot()
    assert 24 < sum(box.get_linestyle() == "--" for box in ax.patches) <= 48
    assert f"to {len(fit.frame) // 2 + 1} leaves in all" in texts(ax)[-1]
    assert sum(text.startswith("n = ") for text in texts(fit.plot(maxdepth=2))) == 7
    with pytest.raises(ValueError, match=r"maxdepth=.* limit is 256"):
        fit.plot(maxdepth=30)


def test_a_branch_grows_with_the_fall_in_risk(cars):
    frame, parents = cars.frame, np.array([1, 3, 4, 6])  # those with a question of one line
    tops = pd.Series(extents(cars.plot(uniform=False).patches)[: len(frame), 3], frame.index)
    drops = tops[parents].to_numpy() - tops[2 * parents].to_numpy()
    falls = [frame["dev"][node] - frame["dev"][[2 * node, 2 * node + 1]].sum() for node in parents]
    assert np.corrcoef(drops, falls)[0, 1] == pytest.approx(1)


def test_compression_narrows_a_diagram(cars):
    assert cars.plot(compress=True).figure.get_figwidth() < cars.plot().figure.get_figwidth()


def test_users_text_stays_text():
    table = pd.DataFrame({"_$a$": ["$5-$10", "more"] * 20, "$y$": [r"$\bad{$<&", "_low\x01"] * 20})
    fit = gputree.rpart("`$y$` ~ .", table)
    assert {"_low ", r"$\bad{$<&", "_$a$ = $5-$10"} <= set(svg_texts(fit.plot()))
    assert fit.variable_importance.index[0] in svg_texts(fit.plot_importance())
    ax = own_axes()
    plots.add_legend(ax, ax.plot([[0, 1], [1, 0]]), ["_a", "$5-$10"], "$t$")
    plots.style_axes(ax, "$x$", "$y$")
    assert {"_a", "$5-$10", "$t$", "$x$", "$y$"} <= set(svg_texts(ax))


def test_charts_show_the_trees_figures(cars):
    table, leaves = cars.cptable, cars.frame.query("var == '<leaf>'")
    ax = cars.plotcp()
    errors, training, bound = (line.get_ydata() for line in ax.lines)
    best = table.loc[table["xerror"].idxmin()]
    assert (list(errors), list(training)) == (list(table["xerror"]), list(table["rel_error"]))
    assert bound[0] == best["xerror"] + best["xstd"]
    assert ax.collections[-1].get_offsets()[0, 0] == len(cars.prune("1se").cptable) - 1
    np.testing.assert_allclose(cars.plot_rsq().lines[1].get_xydata(), np.c_[table["nsplit"], 1 - errors])
    ax = cars.plot_meanvar()
    np.testing.assert_allclose(
        ax.collections[0].get_offsets(), np.c_[leaves["yval"], leaves["dev"] / leaves["n"]]
    )
    assert texts(ax) == list(map(str, leaves.index))
    shares = 100 * cars.variable_importance / cars.variable_importance.sum()
    np.testing.assert_allclose([bar.get_width() for bar in cars.plot_importance(top=3).patches], shares[:3])


def test_survival_curves_start_at_one_and_step_down():
    fit = gputree.rpart("Surv(pgtime, pgstat) ~ .", load("stagec"), maxdepth=2)
    ax, curves = fit.plot_survival(), fit.survival()
    for line, label in zip(ax.lines, ax.get_legend().get_texts(), strict=True):
        curve = curves[curves["node"] == int(label.get_text().split()[1].rstrip(":"))]
        assert line.get_xydata().tolist() == [[0, 1], *curve[["time", "survival"]].to_numpy().tolist()]
        assert line.get_drawstyle() == "steps-post"


def test_bad_requests_are_named_and_open_no_figure(cars, monkeypatch):
    iris = gputree.rpart("Species ~ .", load("iris"), xval=0)
    for call, error, message in [
        (iris.plotcp, ValueError, "xval"),
        (iris.plot_meanvar, ValueError, "anova"),
        (lambda: cars.plot(branch=2), ValueError, "branch"),
        (lambda: cars.plot(compres=True), TypeError, "did you mean 'compress'"),
        (lambda: cars.plot("tree.png"), TypeError, "ax must be"),
        (lambda: cars.plot_importance(top=0), ValueError, "top"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()
    for name in ("matplotlib", "matplotlib.pyplot"):
        monkeypatch.setitem(sys.modules, name, None)
    for call in (cars.plot, cars.plotcp):
        with pytest.raises(ImportError, match=r"\[plot\]"):
            call()


def rare_rates(**options):
    """Three groups of 1,000 rows, with 1, 4 and 60 bad ones."""
    bad = np.concatenate([np.arange(1000) < count for count in (1, 4, 60)])
    table = {"x": np.repeat([0, 1, 2], 1000), "y": np.where(bad, "bad", "good")}
    return gputree.rpart("y ~ x", table, cp=-1, xval=0, **options)


def test_rare_rates_can_be_told_apart():
    ax = rare_rates().plot()
    shown = "\n".join(texts(ax))
    assert all(cells in shown for cells in (".0010  .9990", ".0040  .9960", ".060  .940"))
    assert_legible(ax)


def test_colour_follows_the_risk_under_a_loss_matrix():
    def darkness(miss):
        """Of the leaves, from the most bad rows to the fewest."""
        fit = rare_rates(loss={"bad": {"good": miss}, "good": {"bad": 1}})
        boxes = [
            patch for patch in fit.plot(all_nodes=False, legend=False).patches if patch.get_zorder() == 3
        ]
        return [3 - sum(boxes[at].get_facecolor()[:3]) for at in np.argsort(-fit.rules()["prob_bad"])]

    # At 200, "good" is a close call for 4 in 1,000; at 20, so is "bad" for 60 in 1,000.
    dear, cheap = darkness(200), darkness(20)
    assert dear[1] < dear[2] / 2 and dear[0] > 2 * cheap[0]
