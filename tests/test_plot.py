import numpy as np
import pandas as pd
import pytest
from helpers import METRICS, as_stream, blobs, machine, positions, trained
from matplotlib import pyplot

from online_lvq import Fleet, GLVQClassifier, SignalClassifier, plot

X, Y = blobs(200)


@pytest.fixture
def ax():
    figure, ax = pyplot.subplots()
    yield ax
    figure.canvas.draw()
    pyplot.close(figure)


def region_colours(ax, points):
    image = ax.images[0]
    left, right, bottom, top = image.get_extent()
    cells = ((points - [left, bottom]) / [right - left, top - bottom] * len(image.get_array())).astype(int)
    return np.asarray(image.get_array())[cells[:, 1], cells[:, 0], :3]


def test_two_features_show_the_prototypes_in_the_users_units(ax):
    model = trained(GLVQClassifier.textbook(), as_stream(X, Y))
    assert plot.prototypes(model, X, Y, features=[2, 0], ax=ax) is ax
    samples, *classes = ax.collections
    np.testing.assert_allclose(samples.get_offsets(), X[:, [2, 0]])
    np.testing.assert_allclose([c.get_offsets()[0] for c in classes], positions(model)[:, [2, 0]])
    np.testing.assert_allclose(
        region_colours(ax, positions(model)[:, [2, 0]]), [c.get_facecolor()[0, :3] for c in classes]
    )


@pytest.mark.parametrize("relevance", METRICS)
def test_in_the_learned_plane_prototypes_lie_in_their_own_regions(ax, relevance):
    model = trained(GLVQClassifier.textbook(relevance=relevance), as_stream(X, Y))
    plot.prototypes(model, ax=ax)
    markers = np.array([c.get_offsets()[0] for c in ax.collections])
    np.testing.assert_allclose(
        region_colours(ax, markers), [c.get_facecolor()[0, :3] for c in ax.collections]
    )


def test_history_averages_over_gaps(ax):
    plot.history(cost=[np.nan, 4, 2, 0], accuracy=[False, True, True, True], window=2, ax=ax)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [[np.nan, 4, 3, 1], [0, 0.5, 1, 1]])


def test_bars_and_names_that_look_like_formulas(ax):
    name = r"$\nonsense$"
    model = trained(GLVQClassifier(), [({name: x[0], "b": x[1]}, f"_${y}^$") for x, y in as_stream(X, Y)])
    plot.relevances(model, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(model.relevances.values())
    ax.clear()
    record = model.explain_one({name: 0.0, "b": 1.0})
    assert sum(bar.get_width() for bar in plot.explanation(record, ax=ax).patches) == pytest.approx(
        sum(record.strengths.values())
    )
    assert len(plot.prototypes(model, ax=ax).get_legend().get_texts()) == 3


def test_what_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match="two numeric features"):
        plot.prototypes(GLVQClassifier())
    with pytest.raises(ValueError, match="two of"):
        plot.prototypes(trained(GLVQClassifier(), as_stream(X, Y)), features=[0, "absent"])
    with pytest.raises(ValueError, match="nothing to draw"):
        plot.explanation(GLVQClassifier().explain_one({}))


def test_scores_mark_the_alarms(ax):
    plot.scores([0.2, 0.9, 30.0, 0.4, 1.5], [10, 20, 30, 40, 50], ax=ax)
    assert ax.lines[-1].get_xydata().tolist() == [[30, 30.0], [50, 1.5]]
    with pytest.raises(ValueError, match="2 times for 1 values"):
        plot.scores([0.2], [1, 2], ax=ax)


@pytest.mark.parametrize("dated", [False, True])
def test_events_are_drawn_above_their_signal(ax, dated):
    t = pd.date_range("2026-01-01", periods=1280, freq="s", tz="UTC") if dated else np.arange(1280)
    readings = pd.concat([machine(0), machine(1)])
    fleet = Fleet(SignalClassifier(GLVQClassifier(), window=32), history=True)
    for key in ("teacher", "pump"):
        if key == "pump":
            fleet[key] = fleet["teacher"]
            fleet.restart(key)
        fleet.observe_many(key, readings, t)
        if key == "teacher":
            fleet.label_between(key, t[0], t[639], "$ok")
            fleet.label_between(key, t[640], t[-1], "fault")
    plot.events(fleet.events("pump"), readings, t, labels=[(t[700], t[900], "rattle")], ax=ax)
    assert [note.get_text() for note in ax.texts] == [r"\$ok", "fault", "rattle"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [
        "vibration",
        "current",
        "class",
        "anomaly",
        "label",
    ]
