import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import state_of, trained
from matplotlib.figure import Figure

from online_lvq import Fleet, GLVQClassifier, from_bytes, plot


def plant(n=1200, seed=0):
    """A fault needs both heat and a mode. The zone and the noise say nothing."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n):
        x = {"mode": ["idle", "load", "wash"][rng.integers(3)], "zone": int(rng.integers(5))}
        x |= {"celsius": rng.uniform(20, 90), "noise": rng.random()}
        y = "fault" if (x["mode"] == "load") == (x["celsius"] > 55) else "ok"
        rows.append((x | {"mode": None} if rng.random() < 0.02 else x, y))
    return rows


STREAM = plant()


def test_a_category_is_one_feature_with_its_name(kind):
    model = trained(kind(nominal_attributes=["zone"]), STREAM)
    assert np.mean([model.predict_one(x) == y for x, y in plant(500, 1)]) > 0.93
    assert model.relevances.keys() == STREAM[0][0].keys()
    assert model.relevances["mode"] > model.relevances["zone"]
    assert {p.x["mode"] for p in model.prototypes} <= {"idle", "load", "wash", None}
    assert {p.x["zone"] for p in model.prototypes} == set(range(5))
    record = model.explain_one({"mode": "load", "zone": 1, "celsius": 80.0})
    assert (record.prediction, record.x["mode"]) == ("fault", "load")
    assert "mode = load" in str(
        [t.get_text() for t in plot.explanation(record, ax=Figure().subplots()).get_yticklabels()]
    )
    assert plot.prototypes(model, [x for x, _ in STREAM], ax=Figure().subplots()).get_xlabel() == "celsius"


@pytest.mark.parametrize(
    "table", [list, pd.DataFrame, pl.DataFrame, lambda rows: pd.DataFrame(rows).astype({"mode": "category"})]
)
def test_batches_equal_the_loop(make, table):
    model, rows = make(nominal_attributes=["zone"]), table([x for x, _ in STREAM])
    model.learn_many(rows, [y for _, y in STREAM])
    assert model.to_bytes() == trained(make(nominal_attributes=["zone"]), STREAM).to_bytes()
    assert list(model.predict_many(rows)) == [model.predict_one(x) for x, _ in STREAM]


def test_checkpoints_and_fleets_carry_on(make):
    whole, fleet = trained(make(), STREAM), Fleet(make(), max_loaded=1)
    assert (
        trained(from_bytes(trained(make(), STREAM[:2]).to_bytes()), STREAM[2:]).to_bytes() == whole.to_bytes()
    )
    for i, (x, y) in enumerate(STREAM):
        fleet.predict_one("a", x, id=i)
        fleet.learn_one("b", {"mode": "other"}, y)
        fleet.label_one("a", i, y)
    assert fleet["a"].to_bytes() == whole.to_bytes()


@pytest.mark.parametrize(
    ("x", "cure"),
    [
        ({"new": "21.5"}, "converters"),
        ({"celsius": "hot"}, "has been a number"),
        ({"mode": 3}, "has been text"),
    ],
)
def test_text_and_numbers_do_not_mix(x, cure):
    model = trained(GLVQClassifier(), STREAM[:50])
    before = model.to_bytes()
    with pytest.raises(TypeError, match=f"{cure}.*nominal_attributes"):
        model.learn_one(x | {"other": "new"}, "new")
    assert model.to_bytes() == before


def test_unique_ids_neither_grow_nor_stop_the_model():
    ids = (f"{i:x}" if i > 999 else f"id-{i}" for i in range(8000))  # some of the later ones read as numbers
    model = trained(GLVQClassifier(), [(x | {"id": next(ids)}, y) for x, y in plant(8000)])
    assert len(state_of(model).categories) == 3 + 256
    assert np.mean([model.predict_one(x | {"id": "unseen"}) == y for x, y in plant(500, 9)]) > 0.9
