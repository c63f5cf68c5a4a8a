"""The Kaplan-Meier plot: what it shows, and that its lettering stays apart and inside the axes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure

import gputree
from survival_cases import cases
from tables import load, random_table


def own_axes(size=(6.4, 4.8), layout=None):
    figure = Figure(size, layout=layout)
    FigureCanvasAgg(figure)
    return figure.subplots()


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def stagec():
    return gputree.rpart("Surv(pgtime, pgstat) ~ .", load("stagec"), cp=0.025)


def test_the_legend_repeats_the_diagram_from_left_to_right(stagec):
    assert labels(stagec.plot_survival(own_axes())) == [
        "node 4: rate 0.123, n = 33 · grade < 2.5 & g2 < 11.36",
        "node 5: rate 0.735, n = 28 · grade < 2.5 & g2 ≥ 11.36",
        "node 6: rate 1.43, n = 75 · grade ≥ 2.5 & age ≥ 56.5",
        "node 7: rate 3.18, n = 10 · grade ≥ 2.5 & age < 56.5",
    ]
    words = {text.get_text() for text in stagec.plot(own_axes()).texts}
    assert {"0.123", "0.735", "1.43", "3.18", "grade < 2.5", "g2 < 11.36", "age ≥ 56.5"} <= words


def test_a_later_bound_replaces_an_earlier_one_and_names_stay_text():
    table = pd.DataFrame({"$x$": np.arange(90) // 30, "s": 1})
    table["t"] = 10.0 ** table["$x$"] * (1 + np.arange(90) % 30 / 10)
    ax = gputree.rpart("Surv(t, s) ~ .", table).plot_survival(own_axes())
    rules = {label.split(" · ")[1] for label in labels(ax)}
    assert {"$x$ < 0.5", "$x$ ≥ 1.5"} < rules
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())


@pytest.mark.parametrize("name", ["plain", "late"])
def test_bands_marks_and_numbers_at_risk_are_those_of_the_rows(name):
    case, times = cases()[name], [0, 2, 5, 9]
    fit, table = case.tree(), case.table
    ax, curves = fit.plot_survival(own_axes(), confidence=0.9, times=times), fit.survival(0.9)
    bands = [each for each in ax.collections if isinstance(each, PolyCollection)]
    marks = [each for each in ax.collections if isinstance(each, PathCollection)]
    numbers = np.reshape([int(text.get_text()) for text in ax.texts[:-1]], (-1, len(times)))
    for node, band, mark, counts in zip(fit.rules()["node"], bands, marks, numbers, strict=True):
        rows, curve = table[fit.where == node], curves[curves["node"] == node].set_index("time")
        corners = set(map(tuple, band.get_paths()[0].vertices))
        assert {*curve["lower"].dropna().items(), *curve["upper"].dropna().items()} <= corners
        censored = set(curve["survival"][rows["stop"][rows["event"] == 0]].items())
        assert set(map(tuple, mark.get_offsets().data)) == censored
        assert list(counts) == [((rows["start"] < max(t, 1e-9)) & (t <= rows["stop"])).sum() for t in times]


def test_a_long_band_has_few_corners_and_keeps_its_shape():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(60_000) % 2, "s": rng.random(60_000) < 0.7})
    fit = gputree.rpart("Surv(t, s) ~ g", table.assign(t=rng.exponential(1 + table["g"])), xval=0)
    ax, curve = fit.plot_survival(own_axes()), fit.survival(0.95).query("node == 2")
    x, y = ax.collections[0].get_paths()[0].vertices.T
    area = abs((x[1:] * y[:-1] - x[:-1] * y[1:]).sum()) / 2
    assert len(x) < len(curve) and len(ax.collections[1].get_offsets()) <= 501
    assert area == pytest.approx(
        (np.diff(curve["time"]) * (curve["upper"] - curve["lower"])[:-1]).sum(), 0.02
    )


def test_each_part_can_be_left_out(stagec):
    ax = stagec.plot_survival(own_axes(), confidence=None, censored=False, at_risk=False, legend=False)
    assert (len(ax.lines), len(ax.collections), len(ax.texts), ax.get_legend()) == (4, 0, 0, None)
    assert ax.get_ylim() == pytest.approx((0, 1), abs=0.05)


@pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")
@pytest.mark.parametrize("n_splits", [0, 3, 9, 30])
@pytest.mark.parametrize(
    ("size", "layout"), [((6.4, 4.8), None), ((3.4, 4), "constrained"), ((12, 8), "tight")]
)
def test_lettering_stays_inside_the_axes_and_off_the_curves(n_splits, size, layout):
    fit = gputree.rpart(*random_table(1, 1500, "exp"), cp=0, xval=0)
    ax = fit.prune(fit.cptable["CP"][fit.cptable["nsplit"] <= n_splits].iloc[-1]).plot_survival(
        own_axes(size, layout)
    )
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in (ax.get_legend(), *ax.texts)]
    zero, one = ax.transData.transform([(0, 0), (0, 1)])[:, 1]
    for box in boxes:
        assert ax.bbox.padded(0.5).count_contains(box.corners()) == 4
        assert box.y0 >= one or box.y1 <= zero
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_bad_options_are_named(stagec):
    for options, error, message in [
        ({"confidence": 95}, ValueError, "between 0 and 1"),
        ({"confidence": True}, TypeError, "confidence must be a number"),
        ({"times": [-1]}, ValueError, "times"),
        ({"bands": True}, TypeError, "unknown option 'bands'"),
    ]:
        with pytest.raises(error, match=message):
            stagec.plot_survival(own_axes(), **options)
