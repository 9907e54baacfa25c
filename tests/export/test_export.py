"""Exporting a classifier, as its users do."""

import re

import firmware
import numpy as np
import pytest
from helpers import METRICS, ROOT, as_stream, blobs, chessboard
from river import optim, preprocessing
from twin_export import layout

from online_lvq import Fleet, GLVQClassifier, LMLVQClassifier, LVQDetector, SignalClassifier
from online_lvq.cli import main
from online_lvq.export import to_c

ASK = -1  # a label that teaches nothing


def trained(X, y, make=GLVQClassifier, **settings):
    model = make(**settings)
    model.learn_many(X, y)
    return model


def answers_after(header, X, y, questions):
    labels = np.r_[y, np.full(len(questions), ASK)]
    return firmware.run(header.parent, np.vstack([X, questions]), labels)[len(X) :]


def ask(header, questions):
    return answers_after(header, questions[:0], [], questions)["label"]


def output_of(header, program, compiler=firmware.SANITISED):
    (header.parent / "main.c").write_text(program, encoding="utf-8")
    firmware.call(header.parent, *compiler, *firmware.WARNINGS, "main.c", "-o", "main", "-lm")
    return firmware.call(header.parent, "./main")


def one_telling_feature(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    y = np.random.default_rng(seed + 1).integers(2, size=n)
    return X + np.outer(y, [8, 0, 0]) + 20, y


@pytest.mark.parametrize("scaling", ["robust", "minmax", None])
@pytest.mark.parametrize("relevance", METRICS)
def test_a_model_that_fits_answers_as_it_did(relevance, scaling, header):
    X, y = blobs(900, spread=1.5)
    X = np.c_[X * [1, 10, 0.1, 3] + 100, np.ones(900)]
    X[::7, 1] = np.nan
    settings = {"vote": False, "max_prototypes": 40, "relevance": relevance, "scaling": scaling}
    model = trained(X[:500], y[:500], **settings, classes=range(4))
    stored, report = model.to_bytes(), to_c(model, header)
    assert (ask(header, X[500:]) == model.predict_many(X[500:])).all()
    assert (report.agreement, report.prototypes, report.made_up) == (1, 40, False)
    assert model.to_bytes() == stored


@pytest.mark.parametrize("settings", [{}, {"rehearsal": None}, {"relevance": "matrix"}], ids=str)
def test_a_large_model_is_cut_down_and_its_agreement_is_honest(settings, kind, header):
    X, y = chessboard(6000, squares=4)
    model = trained(X[:4000], y[:4000], kind, **settings, classes=[0, 1])
    report = to_c(model, header, prototypes=48)
    agreement = np.mean(ask(header, X[4000:]) == model.predict_many(X[4000:]))
    assert len(model.prototypes) > 400 and report.prototypes <= 48
    assert report.made_up == ("rehearsal" in settings)
    assert agreement > 0.9 and report.agreement == pytest.approx(agreement, abs=0.06)
    text = header.read_text()
    to_c(model, header, prototypes=48)
    assert header.read_text() == text


def test_cutting_down_keeps_a_rare_class_categories_and_gaps(header):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(3000), rng.integers(3, size=3000), np.full(3000, 7.0), np.full(3000, np.nan)]
    X[:3, 1] = 0, 1, 2
    y = ((X[:, 0] > 0.5) ^ (X[:, 1] == 1) ^ (rng.random(3000) < 0.05)).astype(int)
    X[100:103, 0], y[100:103] = 1.6, 2
    X[200::20, 1] = np.nan
    model = trained(X, y, nominal_attributes=[1], classes=range(3))
    assert to_c(model, header, prototypes=16).agreement > 0.9
    questions = [[value, place, 7, np.nan] for value, place in [(0.1, 0), (0.1, 1), (0.9, 1), (0.9, 2)]]
    assert ask(header, np.array([*questions, X[100]])).tolist() == [0, 1, 0, 1, 2]


def test_it_goes_on_learning_and_knows_how_sure_it_is(kind, header):
    X, y = chessboard(5000, squares=3, noise=0.05)
    to_c(trained(X[:10], y[:10], kind, classes=[0, 1]), header)
    answers = firmware.run(header.parent, X[10:], y[10:])[-2000:]
    right, sure = answers["label"] == y[-2000:], answers["confidence"] > np.median(answers["confidence"])
    assert right.mean() > 0.82 and right[sure].mean() > right[~sure].mean() + 0.08
    assert answers["confidence"].mean() == pytest.approx(right.mean(), abs=0.02)


@pytest.mark.parametrize("quiet", [0, 70_000])
@pytest.mark.parametrize("shift", [8, 1000])
def test_a_declared_class_is_taught_on_the_device_and_not_forgotten(shift, quiet, kind, header):
    X, y = one_telling_feature(2010 + quiet)
    y[::10] = 1 - y[::10]  # so that the budget keeps turning over
    to_c(trained(X[:2000], y[:2000], kind, classes=range(3)), header)
    X[2000:2010, 1] += shift
    y[2000:2010] = 2
    usual, _ = one_telling_feature(500, seed=5)
    labels = answers_after(header, X[2000:], y[2000:], np.vstack([usual + shift * np.eye(3)[1], usual]))[
        "label"
    ]
    assert np.mean(labels[:500] == 2) > 0.8 and np.mean(labels[500:] == 2) < 0.01


@pytest.mark.parametrize("length", [1, 20, 200])
@pytest.mark.parametrize("glitch", [65535, -1e29, 0, "varying"])
def test_a_glitch_does_no_harm(glitch, length, header):
    X, y = one_telling_feature(1000)
    to_c(trained(X[:300], y[:300], classes=[0, 1]), header)
    X[400 : 400 + length, 0] = np.linspace(1e3, 1e6, length) if glitch == "varying" else glitch
    labels = answers_after(header, X[300 : 400 + length], y[300 : 400 + length], X[700:])["label"]
    assert np.mean(labels == y[700:]) > 0.97


@pytest.mark.parametrize(("factor", "offset"), [(1, 273), (1000, 0), (0.001, 0)])
def test_it_follows_a_change_of_units(factor, offset, header):
    X, y = one_telling_feature(2500)
    to_c(trained(X[:300], y[:300], classes=[0, 1]), header)
    X[300:, 0] = X[300:, 0] * factor + offset
    assert np.mean(answers_after(header, X[300:2000], y[300:2000], X[2000:])["label"] == y[2000:]) > 0.97


def test_one_sample_is_enough_to_start_from(header):
    X, y = one_telling_feature(600)
    to_c(trained(X[:1], y[:1], classes=[0, 1]), header)
    assert np.mean(answers_after(header, X[1:100], y[1:100], X[100:])["label"] == y[100:]) > 0.97


def test_a_bad_label_or_value_changes_nothing(header):
    X, y = blobs(50, 2)
    model = trained(np.c_[X, y], y, nominal_attributes=[2], classes=range(4), class_weight={3: 0})
    to_c(model, header)
    good = [0.3, 0.2, 1]
    bad = [(good, label) for label in (-1, 3, 4, 2**31 - 1, -(2**31))] + [([np.nan] * 3, 0)]
    bad += [([value, 0.2, 1], 0) for value in (np.inf, -np.inf, 3e38)]
    bad += [([0.3, 0.2, place], 0) for place in (-1, 0.5, 1e20, np.inf)]
    answers = firmware.run(
        header.parent, *zip((good, 0), *bad, (good, 0), strict=True), firmware.SANITISED, layout(3, 64, 3)
    )
    assert answers["learned"].tolist() == [1, *[0] * len(bad), 1]
    assert len({struct.tobytes() for struct in answers["model"]}) == 2
    assert answers["confidence"][6] == 0 and set(answers["label"]) <= {0, 1, 2}


@pytest.mark.parametrize("settings", [{}, {"relevance": "local-matrix"}, {"lr": 1e6}], ids=str)
@pytest.mark.parametrize("budget", [3, 64])
def test_wild_values_leave_the_model_sound(budget, settings, kind, header):
    rng = np.random.default_rng(0)
    to_c(trained(*blobs(30), kind, **settings), header, prototypes=budget)
    X = rng.choice([-1, 0, 1, np.nan], (3000, 4)) * 10.0 ** rng.uniform(-44, 30, (3000, 4))
    X[1000:2200] = rng.normal(size=(1200, 4)) * [1e-28, 1e29, 1, 1e-40]
    answers = firmware.run(
        header.parent, X, rng.integers(3, size=3000), firmware.SANITISED, layout(4, budget, 4)
    )
    models = answers["model"]
    assert ((answers["confidence"] >= 0) & (answers["confidence"] <= 1)).all()
    assert np.isfinite(models["prototypes"]["position"]).all() and np.isfinite(models["handicap"]).all()
    assert models["relevance"].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert all(set(m["prototypes"]["label"][: m["n"]]) == {0, 1, 2} for m in models)


NAMES = [
    '"; int x; //',
    "*/ /*",
    "a\\",
    "??/",
    "new\nline",
    "é7 水泵",
    "%s$tables${x}",
    "lvq_t LVQ_",
    "",
    "\x01" + "7",
]


def test_names_stay_text(header):
    model = GLVQClassifier()
    for name in NAMES:
        model.learn_one(dict.fromkeys(NAMES, name), name)
    report = to_c(model, header)
    printed = output_of(
        header,
        """#include <stdio.h>
        #include "pump.h"
        int main(void) {
            static pump_t model;
            float x[PUMP_FEATURES];
            pump_init(&model);
            for (int i = 0; i < PUMP_LABELS; i++) {
                for (int j = 0; j < PUMP_FEATURES; j++) x[j] = pump_category(j, pump_label_name(i));
                printf("%s|%s|", pump_feature_name(i), pump_label_name(pump_predict(&model, x)));
            }
            printf("%g %g%s%s", (double)pump_category(1, "a"), (double)pump_category(1, NULL),
                   pump_label_name(-1), pump_feature_name(PUMP_FEATURES));
        }""",
    )
    *names, rest = printed.decode().split("|")
    assert (names[::2], names[1::2], rest) == (report.features, NAMES, "10 nan")
    assert report.labels == NAMES and sorted(report.features) == sorted(NAMES)


def test_two_headers_share_a_program_and_refuse_each_others_bytes(header):
    to_c(trained(*blobs(50)), header)
    to_c(trained(*blobs(50, seed=1)), header.with_name("Fan no-2.h"))
    program = """#include <stdio.h>
        #include <string.h>
        #include "pump.h"
        #include "Fan no-2.h"
        int main(void) {
            static pump_t pump;
            static Fan_no_2_t fan;
            const float x[4] = {0};
            printf("%d ", pump_predict(&pump, x));
            Fan_no_2_init(&fan);
            memcpy(&pump, &fan, sizeof pump);
            printf("%d %d ", pump_predict(&pump, x), pump_learn(&pump, x, 0));
            printf("%g %d", (double)pump_confidence(&pump, x), Fan_no_2_learn(&fan, x, 0));
        }"""
    assert output_of(header, program) == b"-1 -1 0 0 1"


@pytest.mark.parametrize(
    "compiler",
    [
        "g++ -x c++ -std=c++11 -O3",
        "g++ -x c++ -std=c++20",
        "gcc -std=c99 -O3",
        "avr-g++ -x c++ -std=gnu++11 -Os -mmcu=atmega2560",
    ],
)
def test_it_compiles_beside_arduinos_macros(compiler, kind, header, need):
    need(compiler.split()[0])
    to_c(trained(*blobs(50), kind, relevance="matrix" if "-O3" in compiler else None), header)
    macros = [
        "min",
        "max",
        "abs",
        "round",
        "constrain",
        "sq",
        "bit",
        "word",
        "radians",
        "degrees",
        "F",
        "HIGH",
        "LOW",
        "INPUT",
        "DEFAULT",
        "near",
        "far",
    ]
    (header.parent / "macros.h").write_text(
        "#include <math.h>\n" + "".join(f"#define {m} @\n" for m in macros)
    )
    flags = [*firmware.WARNINGS, "-I.", "-include", "macros.h", "-c", firmware.HERE / "calls.c"]
    firmware.call(header.parent, *compiler.split(), *flags)
    assert re.findall("#include (.*)", header.read_text()) == ["<math.h>"]


def test_fast_math_is_refused(header):
    to_c(trained(*blobs(50)), header)
    with pytest.raises(AssertionError, match="-fno-finite-math-only"):
        output_of(header, '#include "pump.h"', [*firmware.HOST, "-ffast-math"])


@pytest.mark.parametrize("settings", [{}, {"relevance": "local-matrix"}], ids=str)
def test_the_reported_memory_is_enough_and_little(settings, kind, header, need):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    X, y = blobs(1000, 8, spread=2)
    report = to_c(trained(X[:100], y[:100], kind, **settings), header)
    code, constants, model = firmware.sizes(header.parent)
    ram = model + firmware.run(header.parent, X, y, firmware.CORTEX_M4)["stack"].max()
    assert 0.9 * report.ram < ram <= report.ram <= 4096
    assert 0.8 * report.flash < code + constants <= report.flash and code <= 6000
    needed = firmware.call(header.parent, "arm-none-eabi-nm", "-uj", "calls.o").split()
    assert set(needed) <= {b"memcpy", b"memset"}  # so no heap, and no doubles


def test_the_example_in_the_docs(header, monkeypatch):
    monkeypatch.chdir(header.parent)
    page = (ROOT / "docs/microcontroller.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    exec(blocks["python"], {})
    assert main(blocks["sh"].split()[1:]) == 0
    assert output_of(header, blocks["c"]).decode().split() == re.findall(r"/\* (\w+) \*/", blocks["c"])


def test_a_scheduler_gives_its_present_rate(header):
    to_c(trained(*blobs(99), lr=optim.schedulers.InverseScaling(0.5, power=0.5)), header)
    assert "#define PUMP_RATE 0.05f" in header.read_text()


class Cube:
    def value(self, mu):
        return mu**3

    def slope(self, mu):
        return 3 * mu**2


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: SignalClassifier(GLVQClassifier(), window=8), "a signal's windows"),
        (LVQDetector, "only classifies"),
        (lambda: preprocessing.StandardScaler() | GLVQClassifier(), "a Pipeline cannot"),
        (lambda: GLVQClassifier(classes=["ok"]), "learned nothing"),
        (lambda: trained(*blobs(20), activation=Cube()), "Python code"),
        (lambda: trained(*blobs(20), classes=range(65)), "65 classes"),
        (lambda: trained(*blobs(3, 1001)), "1,001 features"),
        (lambda: trained(blobs(20)[0] + 1.7e9, blobs(20)[1]), "single precision"),
        (lambda: trained(blobs(20)[0] * 1e40, blobs(20)[1]), "single precision"),
        (lambda: trained(*blobs(20), classes=["é" * 2048]), "4,095 bytes"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_the_old_file_stays(build, cause, tmp_path):
    (path := tmp_path / "pump.h").write_text("old")
    with pytest.raises((TypeError, ValueError), match=cause):
        to_c(build(), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["2pump.h", "_pump.h", "水泵.h", "size.h", "pid.h", "math.h", "uint8.h"])
def test_a_file_name_that_c_cannot_take_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=r"start with a letter|choose another"):
        to_c(trained(*blobs(20)), tmp_path / name)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (model := trained(*blobs(2000, spread=2), LMLVQClassifier)).save("pump.lvq")
    assert main(["export", "pump.lvq", "--output", "pump.h", "--prototypes", "20"]) == 0
    text, report, printed = (
        (tmp_path / "pump.h").read_text(),
        to_c(model, "pump.h", prototypes=20),
        capsys.readouterr().out,
    )
    assert (tmp_path / "pump.h").read_text() == text
    assert re.search(rf"on 171 kept samples +{report.agreement:.1%}\n", printed)
    assert re.search(rf"RAM.* {report.ram:,} bytes\nFlash.* {report.flash:,} bytes", printed)
    with Fleet(GLVQClassifier(), path="fleet.db", shared=True) as fleet:
        for x, y in as_stream(*blobs(200)):
            fleet.learn_one("pump-1", x, y)
        assert to_c(fleet["pump-1"], "shared.h").agreement > 0.95
    for arguments, cause in [
        ("fleet.db --output a.h", "fleet[key].save"),
        ("pump.lvq --output pump.lvq", "overwrite"),
        ("pump.lvq --output none/a.h", "a folder that exists"),
        ("pump.lvq --output a.h --prototypes 5000", "4096"),
    ]:
        assert main(["export", *arguments.split()]) == 1
        assert cause in capsys.readouterr().err
