import copy
import enum
import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
from helpers import METRICS, ROOT, blobs, messy_stream, run_python, trained
from naive import Sigmoid
from river import optim, preprocessing

from online_lvq import CheckpointError, Fleet, GLVQClassifier, LMLVQClassifier, from_bytes, load
from online_lvq._model.storable import engine_of
from online_lvq._storage import archive

STREAM = messy_stream(900)


@pytest.fixture(scope="module")
def data():
    return trained(GLVQClassifier(max_prototypes=8), STREAM).to_bytes()


def test_a_new_process_continues_bit_for_bit(tmp_path):
    models = [
        make(relevance=relevance, step=step, **extra)
        for kind in (GLVQClassifier, LMLVQClassifier)
        for make, extra in (
            (kind, {"max_prototypes": 24}),
            (kind.textbook, {"lr": optim.schedulers.InverseScaling(0.1)}),
        )
        for relevance in METRICS
        for step in ("bounded", "gradient")
    ]
    for i, model in enumerate(models):
        trained(model, STREAM[:250]).save(tmp_path / f"{i}.lvq")
    script = f"""
import pathlib, helpers, online_lvq
for path in list(pathlib.Path({str(tmp_path)!r}).iterdir()):
    helpers.trained(online_lvq.load(path), helpers.messy_stream(900)[250:]).save(path)
"""
    run_python("-c", script, cwd=ROOT / "tests/support")
    for i, model in enumerate(models):
        assert (tmp_path / f"{i}.lvq").read_bytes() == trained(model, STREAM[250:]).to_bytes()


def test_reloading_at_any_moment_changes_nothing(make):
    model = make()
    for x, y in STREAM[:400]:
        model.learn_one(x, y)
        model = from_bytes(model.to_bytes())
    assert model.to_bytes() == trained(make(), STREAM[:400]).to_bytes()


def test_a_full_model_of_16_features_fits_192_kb():
    model = GLVQClassifier()
    model.learn_many(*blobs(5000, 16, 26, spread=3.0))
    assert len(model.prototypes) == 512
    assert len(model.to_bytes()) <= 192_000


def test_every_setting_is_kept():
    settings = {
        "lr": 0.2,
        "activation": "swish",
        "beta": 2.0,
        "distance": "euclidean",
        "step": "gradient",
        "relevance": "matrix",
        "rank": 2,
        "relevance_lr": 0.01,
        "max_prototypes": 9,
        "prototypes_per_class": 2,
        "initial_prototypes": [({"a": 1.0}, "p")],
        "vote": False,
        "rehearsal": 7,
        "centres": False,
        "additive": False,
        "challenger": False,
        "nominal_attributes": ["zone"],
        "scaling": None,
        "ranges": {"a": (0.0, 2.0)},
        "absent": "zero",
        "classes": ["q", "p"],
        "class_weight": {"q": 3.0},
        "max_features": 7,
        "max_classes": 5,
        "discriminant": None,
    }
    assert from_bytes(GLVQClassifier(**settings).to_bytes())._get_params() == settings


def test_labels_and_names_keep_their_types():
    values = [
        True,
        2,
        "2",
        2.5,
        b"2",
        (1, ("a", None)),
        np.int16(3),
        np.float32(0.1),
        np.str_("s"),
        np.False_,
    ]
    values += [np.ulonglong(5), 10**30, float("inf"), "\ud800é"]
    model = from_bytes(trained(GLVQClassifier(), [({value: 1.0}, value) for value in values]).to_bytes())
    assert repr(model.labels) == repr(list(model.relevances)) == repr(values)


class Colour(enum.IntEnum):
    RED = 1


@pytest.mark.parametrize(
    ("settings", "x", "y", "cause"),
    [
        ({}, {"a": 1.0}, Colour.RED, "a label.*Colour"),
        ({}, {frozenset("a"): 1.0}, 1, "a feature name.*frozenset"),
        ({"activation": Sigmoid()}, {"a": 1.0}, 1, "activation.*Sigmoid"),
        ({"lr": optim.schedulers.Optimal(optim.losses.Log())}, {"a": 1.0}, 1, "lr"),
    ],
)
def test_pickle_holds_what_save_refuses(settings, x, y, cause, tmp_path):
    model, path = trained(GLVQClassifier(**settings), [(x, y)]), tmp_path / "model.lvq"
    path.write_bytes(b"older")
    with pytest.raises(TypeError, match=f"(?s){cause}"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"older"]
    twin = pickle.loads(pickle.dumps(model))
    assert trained(twin, STREAM[:50]).prototypes == trained(model, STREAM[:50]).prototypes


def test_equal_models_pickle_to_equal_bytes(make):
    model = trained(make(), STREAM)
    model.note = "kept"
    twin = copy.deepcopy(model)
    twin.predict_one({"a": 3.0})
    assert pickle.dumps(twin) == pickle.dumps(model)
    assert twin.note == "kept"


def test_damage_never_loads_a_wrong_model(data):
    rng = np.random.default_rng(0)
    for length in [0, len(data) - 1, *rng.integers(len(data), size=200)]:
        with pytest.raises(CheckpointError):
            from_bytes(data[:length])
    refused = 0
    for place in [*range(60), *range(len(data) - 400, len(data)), *rng.integers(len(data), size=500)]:
        flipped = bytearray(data)
        flipped[place] ^= 1 << rng.integers(8)
        try:
            assert from_bytes(flipped).to_bytes() == data  # the container's dates and the like
        except CheckpointError:
            refused += 1
    assert refused > 600


def repacked(data, edit, *, seal=True, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    manifest = json.loads(members["model.json"])
    edit(manifest)
    members["model.json"] = json.dumps(manifest).encode()
    if seal:
        sums = (f"{hashlib.sha256(members[n]).hexdigest()}  {n}\n" for n in ("model.json", "tables.bin"))
        members["SHA256SUMS"] = "".join(sums).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.update(version=4), "newer"),
        (lambda m: m["model"]["arrays"]["positions"][1].__setitem__(0, 10**15), "claims more"),
        (lambda m: m["model"]["arrays"]["labels"].__setitem__(0, "|O"), "unknown type"),
        (lambda m: m["model"]["arrays"]["labels"].__setitem__(0, "<f8"), "wrong type"),
        (lambda m: m["model"]["arrays"].update(extra=["<f8", [1], 0]), "unknown table"),
        (lambda m: m.update(format="other"), "format"),
        (lambda m: m["model"].update(kind="os.system"), "unknown classifier"),
        (lambda m: m["model"].update(kind="LMLVQClassifier"), "settings"),
        (lambda m: m["model"]["values"].update(n_prototypes=10**15), "limit"),
        (lambda m: m["model"]["values"].update(n_remembered=-1), "count"),
        (lambda m: m["model"]["settings"].update(relevance="matrix", rank=10**12), "limit"),
        (lambda m: m["model"]["settings"].update(max_prototypes=10**9), "max_prototypes"),
        (lambda m: m["model"]["settings"].update(lr={"object": 0}), "tag"),
        (lambda m: m["model"]["settings"].pop("vote"), "settings"),
        (lambda m: m["model"]["values"]["labels"]["list"].pop(), "shape"),
        (lambda m: m["model"]["values"]["features"]["list"].__setitem__(0, "b"), "repeats"),
    ],
)
def test_an_inconsistent_manifest_is_refused(data, edit, cause):
    with pytest.raises(CheckpointError, match=cause):
        from_bytes(repacked(data, edit))


def test_the_checksum_covers_the_settings_and_nothing_may_be_compressed(data):
    assert from_bytes(repacked(data, lambda m: m["model"]["settings"].update(lr=0.5))).lr == 0.5
    with pytest.raises(CheckpointError, match="checksum"):
        from_bytes(repacked(data, lambda m: m["model"]["settings"].update(lr=0.5), seal=False))
    with pytest.raises(CheckpointError, match="compressed"):
        from_bytes(repacked(data, lambda m: None, compression=zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ("labels", None, 99),
        ("labels", None, -1),
        ("positions", None, np.nan),
        ("worth", None, np.inf),
        ("relevance", None, -1),
        ("classes", "prototypes", 0),
        ("histories", "wins", 0),
        ("histories", "error", 2),
        ("ranges", "count", -1),
    ],
)
def test_an_impossible_table_is_refused(data, table, field, value):
    contents = engine_of(from_bytes(data)).to_part()
    array = contents.arrays[table]
    (array if field is None else array[field])[0] = value
    with pytest.raises(CheckpointError):
        from_bytes(archive.pack(contents))


def test_foreign_and_absent_files(tmp_path):
    np.savez(tmp_path / "other.npz", a=[1])
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"a": 1}))
    for name in ("other.npz", "model.pkl"):
        with pytest.raises(CheckpointError, match=name):
            load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"absent/model\.lvq"):
        GLVQClassifier().save(tmp_path / "absent" / "model.lvq")


def test_a_pickle_file_is_not_taken_for_a_checkpoint(data):
    with pytest.raises(CheckpointError, match="pickle"):
        from_bytes(pickle.dumps(from_bytes(data)))


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    GLVQClassifier().save(link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, real.read_bytes()) == (0o600, GLVQClassifier().to_bytes())


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root may give a file away")
def test_saving_keeps_the_owner(tmp_path):
    path = tmp_path / "model.lvq"
    path.touch(0o640)
    os.chown(path, 1234, 4321)
    GLVQClassifier().save(path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 4321, 0o640)


def test_a_huge_label_is_stored():
    assert from_bytes(trained(GLVQClassifier(), [({}, 10**5000)]).to_bytes()).labels == [10**5000]


@pytest.mark.parametrize("relevance", METRICS)
@pytest.mark.parametrize("scaling", ["robust", "minmax", None])
def test_whatever_saves_loads(kind, relevance, scaling):
    """Rounded readings give near ties, and spikes give distances that differ only in their last bits."""
    rng = np.random.default_rng(0)
    for _ in range(6):
        model = kind(relevance=relevance, scaling=scaling, max_prototypes=int(rng.choice([3, 512])))
        for _ in range(25):
            values = [0.1, 0.2, 0.3, 21.1, None, 1e9, 4294967295.0, 9.9e37, -1e308, 1e-310]
            x = {name: values[min(rng.geometric(0.3), 10) - 1] for name in "ab"}
            model.learn_one(x, int(rng.integers(3)))
            twin = from_bytes(model.to_bytes())
            assert twin.predict_proba_one(x) == model.predict_proba_one(x)


def test_a_class_weight_edited_in_place_is_checked():
    model = trained(GLVQClassifier(class_weight={"a": 1}), STREAM[:20])
    model.class_weight["a"] = -5
    for call in (lambda: model.learn_one({"a": 1.0}, "a"), model.to_bytes):
        with pytest.raises(ValueError, match="class_weight"):
            call()


class Doubling(GLVQClassifier):
    def __init__(self, factor=2.0, lr=0.1):
        super().__init__(lr=lr)
        self.factor, self.calls = factor, 0

    def learn_one(self, x, y):
        self.calls += 1
        super().learn_one(x, y, self.factor)


def test_a_subclass_is_kept_or_warned_of(tmp_path):
    model = trained(Doubling(3.0), STREAM[:50])
    for twin in (pickle.loads(pickle.dumps(model)), model.clone(include_attributes=True)):
        assert (type(twin), twin.factor, twin.calls, twin.prototypes) == (Doubling, 3.0, 50, model.prototypes)
    assert model.clone({"factor": 5.0}, include_attributes=True).factor == 5.0
    for store in (model.to_bytes, lambda: model.save(tmp_path / "m"), lambda: Fleet(model)):
        with pytest.warns(UserWarning, match="Doubling is stored as a plain GLVQClassifier"):
            store()


def test_a_pipeline_is_told_what_can_be_stored():
    with pytest.raises(TypeError, match=r"Pipeline cannot be stored.*GLVQClassifier"):
        Fleet(preprocessing.StandardScaler() | GLVQClassifier())


@pytest.mark.parametrize(
    "changes",
    [
        {"lr": 0.3, "vote": False},
        {"max_prototypes": 10},
        {"relevance": "local-matrix", "rank": 2},
        {"relevance": None, "scaling": None},
        {"classes": ["other", "class 1"], "ranges": {"a": (-5.0, 5.0)}},
    ],
    ids=str,
)
def test_a_trained_clone_takes_any_new_setting(changes):
    model, (X, y) = GLVQClassifier(), blobs(2000, spread=0.8)
    stream = [(dict(zip("abcd", row, strict=True)), f"class {c}") for row, c in zip(X, y, strict=True)]
    before = trained(model, stream).to_bytes()
    twin = from_bytes(model.clone(changes, include_attributes=True).to_bytes())
    assert twin._get_params() == model._get_params() | changes
    assert len(twin.prototypes) == min(len(model.prototypes), changes.get("max_prototypes", 4096))
    assert np.mean([twin.predict_one(x) == label for x, label in stream]) > 0.8
    trained(twin, stream)
    assert model.to_bytes() == before


def test_a_kill_during_save_leaves_a_loadable_file(tmp_path):
    source, path = tmp_path / "source.lvq", tmp_path / "model.lvq"
    model = GLVQClassifier()
    model.learn_many(*blobs(1500, 500, spread=20.0))
    model.save(source)
    script = """
import sys, online_lvq
model = online_lvq.load(sys.argv[1])
while True:
    model.save(sys.argv[2])
    print(flush=True)
"""
    for pause in np.random.default_rng(0).random(5) / 20:
        with subprocess.Popen([sys.executable, "-c", script, source, path], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(pause)
            child.kill()
        assert load(path).to_bytes() == model.to_bytes()


def test_a_smaller_reservoir_stays_shared_among_the_classes():
    X, y = blobs(300)
    model = GLVQClassifier()
    model.learn_many(X[y.argsort()], np.sort(y))
    smaller = model.clone({"rehearsal": 30}, include_attributes=True)
    assert engine_of(smaller).state.shares["kept"][:3].tolist() == [10, 10, 10]


@pytest.mark.skipif(os.name != "posix", reason="only there can a folder be synced")
def test_the_data_is_synced_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "model.lvq", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, path.exists())))
    GLVQClassifier().save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
