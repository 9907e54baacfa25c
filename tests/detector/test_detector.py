import copy
import itertools
import math
import pickle
import threading

import numpy as np
import pytest
from helpers import state_of, strike_at
from pumps import NAMES, alarms, only, readings, taught
from river import anomaly, checks, compose, preprocessing

import online_lvq
from online_lvq import Fleet, GLVQClassifier, LVQDetector


def test_it_is_silent_until_it_has_seen_enough_and_says_so():
    detector = LVQDetector()
    assert [detector.observe_one(x) for x in readings(100)] == [0.0] * 100
    assert detector.ready and detector.score_one(readings(1, shift=50)[0]) > 1
    young = taught(readings(99))
    assert not young.ready and not young.explain_one(readings(1)[0]).ready
    assert "silent" in str(young.explain_one(readings(1)[0]))


@pytest.mark.parametrize("seed", range(5))
def test_healthy_readings_raise_almost_no_alarm(seed):
    assert alarms(LVQDetector(), readings(20_000, seed)).mean() < 0.002


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"shift": only("flow", -2)}, "low"),
        ({"shift": only("flow", 30)}, "high"),
        ({"noise": only("flow", 4, 1)}, "noisy"),
    ],
)
def test_a_fault_is_named_goes_on_alarming_and_ends_with_its_cause(fault, reason):
    detector = taught()
    assert alarms(detector, readings(900, **fault))[40:].mean() > 0.97
    named = [detector.explain_one(x).reasons for x in readings(20, 1, **fault)]
    assert (
        all(list(each) == ["flow"] for each in named) and [each["flow"] for each in named].count(reason) > 10
    )
    assert not alarms(detector, readings(300, 2))[40:].any()


def test_the_alarm_for_a_loud_fault_ends_at_once():
    detector = taught()
    assert alarms(detector, readings(50, shift=only("flow", 30))).all()
    assert not alarms(detector, readings(100, 1))[4:].any()


def test_a_large_offset_on_a_channel_that_wanders_stays_an_alarm():
    wave = np.outer(20 * np.sin(np.arange(4000) / 15), only("amps", 1))
    detector = taught(readings(1000, shift=wave[:1000]))
    assert not alarms(detector, readings(1000, 1, wave[1000:2000])).any()
    assert alarms(detector, readings(2000, 2, wave[2000:] + only("amps", 200))).mean() > 0.95


def test_a_spike_within_the_usual_range_is_a_brief_alarm():
    wave = np.outer(40 * np.sin(np.arange(1300) / 15), only("amps", 1))
    wave[1084] -= only("amps", 30)
    rows = readings(1300, shift=wave)
    assert np.flatnonzero(alarms(taught(rows[:1000]), rows[1000:])).tolist() == [84, 85, 86]


def test_warming_up_is_followed():
    warming = np.outer(100 * (1 - np.exp(-np.arange(10_000) / 3000)), only("celsius", 1))
    assert alarms(LVQDetector(), readings(10_000, shift=warming)).mean() < 0.01


@pytest.mark.parametrize("change", [{"shift": only("flow", 3)}, {"shift": 40}, {"noise": 3}])
def test_learn_one_accepts_a_new_normal(change):
    detector = taught(readings(3000))
    assert alarms(detector, readings(200, 1, **change))[40:].all()
    for x in readings(60, 2, **change):
        detector.learn_one(x)
    assert alarms(detector, readings(1000, 3, **change)).mean() < 0.02
    assert alarms(detector, readings(1000, 4)).mean() < 0.02
    assert alarms(detector, readings(100, 5, shift=only("bar", -60)))[1:].all()


def test_a_machine_may_switch_between_its_normal_states_even_after_a_long_stop():
    states = [{"shift": 0}, {"shift": np.array([-60, 0, -35, 0]), "noise": 0.1}, {"shift": only("amps", 25)}]
    detector = taught([x for i in range(6) for x in readings(200, i, **states[i % 3])])
    for i, length in enumerate([300, 300, 300, 40, 50_000, 300, 3000]):
        assert alarms(detector, readings(length, 10 + i, **states[i % 3])).sum() <= 3 + length // 1000
    assert alarms(detector, readings(200, shift=only("flow", -30))).mean() > 0.95  # between two states


@pytest.mark.parametrize("place", [0, 1, 2, 5, 30, 70, 99, 300])
@pytest.mark.parametrize("spike", [1e9, -1e300])
def test_a_spike_among_its_first_readings_does_not_blind_it(place, spike):
    rows = readings(600)
    rows[place]["flow"] = spike
    detector = taught(rows)
    assert alarms(detector, readings(500, 1)).mean() < 0.02
    assert alarms(detector, readings(200, 2, only("flow", -3)))[30:].mean() > 0.95


def test_a_constant_channel_is_harmless_until_it_really_changes():
    detector = taught([x | {"error": 0, "setpoint": 21.0} for x in readings(600)])
    same = alarms(copy.deepcopy(detector), [x | {"error": 0, "setpoint": 21.0} for x in readings(500, 1)])
    assert (alarms(detector, [x | {"error": 0, "setpoint": 21.1} for x in readings(500, 1)]) == same).all()
    assert same.sum() <= 1
    assert list(detector.explain_one(readings(1)[0] | {"error": 1, "setpoint": 21.1}).reasons) == ["error"]


def test_a_stuck_channel_is_an_alarm_and_a_dead_one_is_left_out():
    detector, stuck = taught(), [x | {"bar": 2.01} for x in readings(500)]
    assert alarms(detector, stuck)[45:].all() and detector.explain_one(stuck[0]).reasons == {"bar": "stuck"}
    for dead in (None, math.nan, math.inf):
        assert not alarms(detector, [x | {"bar": dead} for x in readings(500, 1)]).any()
    assert alarms(detector, [x | {"bar": None} for x in readings(100, 2, only("flow", 5))])[20:].all()
    assert detector.observe_one({}) == 0.0
    assert not alarms(detector, readings(500, 3))[30:].any()
    assert alarms(detector, stuck)[45:].all()


def test_gaps_and_new_features_raise_no_alarm_and_are_then_watched():
    random, detector = np.random.default_rng(0), taught()
    rows = [x | {"volts": 230 + random.normal()} for x in readings(3000)]
    assert (
        alarms(detector, [{n: v for n, v in x.items() if random.random() < 0.7} for x in rows]).mean() < 0.005
    )
    assert list(detector.explain_one(rows[0] | {"volts": 190.0}).reasons) == ["volts"]


def test_a_new_category_is_an_alarm_unless_new_ones_are_usual():
    rows = [
        x | {"mode": "ab"[i // 7 % 2], "batch": f"b{i // 3}", "gear": i // 5 % 3}
        for i, x in enumerate(readings(3000))
    ]
    detector = taught(rows[:600], nominal_attributes=["gear"])
    assert alarms(detector, rows[600:]).mean() < 0.005
    for odd in ({"mode": "z"}, {"gear": 7}):
        assert alarms(detector, [x | odd for x in rows[-20:]]).all()
        assert detector.explain_one(rows[-1] | odd).reasons == dict.fromkeys(odd, "unusual")
        detector.learn_one(rows[0] | odd)
        assert detector.score_one(rows[1] | odd) < 1
    assert detector.explain_one(rows[-1] | {"mode": "y"}).expected["mode"] in ("a", "b", "z")


def test_strays_among_rows_in_no_order_rank_highest():
    random = np.random.default_rng(0)
    centres, odd = 6 * random.normal(size=(5, 4)), random.random(3000) < 0.02
    shift = np.where(odd[:, None], 6 * random.normal(size=(3000, 4)), centres[random.integers(5, size=3000)])
    detector, scores = LVQDetector(), []
    for x in readings(3000, shift=shift):
        scores.append(detector.score_one(x))
        detector.learn_one(x)
    scores, odd = np.array(scores[300:]), odd[300:]
    assert (scores[odd][:, None] > scores[~odd]).mean() > 0.95 and (scores[~odd] > 1).mean() < 0.01


def test_units_and_the_order_of_keys_do_not_matter():
    rows = readings(700) + readings(100, 1, only("flow", 3))
    other = [{name: 1e6 * x[name] - 5e7 for name in reversed(NAMES)} for x in rows]
    first, second = LVQDetector(), LVQDetector()
    assert [*map(first.observe_one, rows)] == pytest.approx([*map(second.observe_one, other)], rel=1e-2)


def test_sensitivity_scales_the_score_and_can_be_changed():
    x, detector = readings(1, shift=only("flow", 20))[0], taught()
    score = detector.score_one(x)
    assert taught(sensitivity=0.5).score_one(x) == pytest.approx(score / 2, rel=0.2)
    detector.mutate({"sensitivity": 2})
    assert detector.score_one(x) == pytest.approx(2 * score) and "sensitivity=2" in repr(detector)
    with pytest.raises(ValueError, match="sensitivity must be above 0"):
        detector.sensitivity = 0


@pytest.mark.parametrize(("sensitivity", "step"), [*itertools.product([0.4, 0.5, 0.7], [4, 5, 6, 8])])
def test_a_low_sensitivity_does_not_learn_a_step_before_it_alarms(sensitivity, step):
    assert alarms(taught(sensitivity=sensitivity), readings(200, shift=only("flow", step)))[40:].all()


def test_scoring_and_explaining_change_nothing_and_agree_with_observing():
    detector = taught()
    for x in readings(30) + readings(30, 1, only("flow", -4)) + readings(3, 2, 9):
        before = detector.to_bytes()
        score, explanation = detector.score_one(x | {"new": 1.0}), detector.explain_one(x)
        assert detector.to_bytes() == before
        assert score == explanation.score == detector.observe_one(x)
        assert sum(explanation.shares.values()) == pytest.approx(score)
        assert bool(explanation.reasons) == (score > 1)


def test_an_explanation_gives_the_value_and_what_was_expected():
    explanation = taught().explain_one(readings(1)[0] | {"flow": 12.0})
    assert next(iter(explanation.shares)) == "flow" and explanation.x["flow"] == 12.0
    assert explanation.expected["flow"] == pytest.approx(32, abs=1.5)
    verdict, sentence, _, first, *_ = str(explanation).splitlines()
    assert verdict.startswith("Alarm") and sentence == explanation.sentence and first.endswith("low")


@pytest.mark.parametrize(
    "bad", [{"flow": "abc"}, {"flow": [1]}, {"new": "1.5"}, [1.0], dict.fromkeys(range(5000), 1.0)]
)
def test_bad_input_is_refused_and_changes_nothing(bad):
    detector = taught()
    before = detector.to_bytes()
    for method in (detector.learn_one, detector.observe_one):
        with pytest.raises((TypeError, ValueError), match=r"feature|must be a dict"):
            method({"other": 1.0} | bad if isinstance(bad, dict) else bad)
    assert detector.to_bytes() == before


@pytest.mark.parametrize("stop", [0, 3, 50, 400])
def test_it_resumes_exactly(stop, tmp_path):
    rows = [x | {"mode": "ab"[i // 9 % 2]} for i, x in enumerate(readings(500) + readings(50, 1, 4))]
    detector = LVQDetector(sensitivity=1.5)
    alarms(detector, rows[:stop])
    detector.save(tmp_path / "detector.lvq")
    detector.note = ["mine"]
    copies = [
        pickle.loads(pickle.dumps(detector)),
        copy.deepcopy(detector),
        detector.clone(include_attributes=True),
    ]
    assert all(each.note == ["mine"] for each in copies)
    scores = [*map(detector.observe_one, rows[stop:])]
    for each in (*copies, online_lvq.load(tmp_path / "detector.lvq")):
        assert [*map(each.observe_one, rows[stop:])] == scores and each.to_bytes() == detector.to_bytes()


def test_its_size_is_fixed():
    detector = taught()
    size = detector._raw_memory_usage
    alarms(detector, readings(20_000, shift=np.linspace(0, 9, 20_000)[:, None]))
    assert detector._raw_memory_usage <= size + 100


def test_wild_values_never_spoil_the_score():
    random, detector = np.random.default_rng(0), LVQDetector()
    values = [0.0, 1.0, -1e308, 1e308, 5e-324, 1e-200, math.nan, math.inf, 3, True, None]
    for i in range(5000):
        x = {name: values[random.integers(len(values) if i % 700 < 300 else 2)] for name in "abc"}
        assert 0 <= detector.score_one(x) <= 1e6 and str(detector.explain_one(x))
        (detector.learn_one if random.random() < 0.5 else detector.observe_one)(x)


def test_threads_lose_no_reading():
    detector = LVQDetector()

    def work(seed):
        for i, x in enumerate(readings(2000, seed)):
            detector.learn_one(x | {f"extra {seed} {i // 100}": 1.0})
            detector.explain_one(x) if i % 50 == 0 else detector.score_one(x)

    threads = [threading.Thread(target=work, args=[seed]) for seed in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    state = detector._lvq_engine.state
    assert state.n_learned == 8000 and len(state.names) == 84


def test_it_passes_rivers_checks(monkeypatch):
    """River would download its credit cards, so a made-up stream of that shape stands in."""
    odd = np.arange(10_000) % 97 == 96
    stream = list(zip(readings(10_000, shift=12.0 * odd[:, None]), odd.tolist(), strict=True))
    monkeypatch.setattr("river.datasets.CreditCard.__iter__", lambda _: iter(copy.deepcopy(stream)))
    checks.check_estimator(LVQDetector())


def test_it_works_in_rivers_pipelines_and_filters():
    for model in (
        compose.Discard("bar") | preprocessing.StandardScaler() | LVQDetector(),
        anomaly.ThresholdFilter(LVQDetector(), threshold=1.0),
        anomaly.QuantileFilter(LVQDetector(), q=0.99, protect_anomaly_detector=False),
    ):
        for x in readings(600):
            model.score_one(x)
            model.learn_one(x)
        assert model.score_one(readings(1, 1)[0]) < 1 < model.score_one(readings(1, 1, 30)[0])


def test_it_is_not_taken_for_a_classifier():
    with pytest.raises(TypeError, match="detector="):
        Fleet(LVQDetector())
    with pytest.raises(TypeError, match="must be an LVQDetector"):
        Fleet(GLVQClassifier(), detector=anomaly.HalfSpaceTrees())


@pytest.mark.parametrize("x", [{"flow": 32.0}, {"flow": 32.0, "new": 1.0, "mode": "idle"}])
def test_ctrl_c_leaves_a_reading_wholly_observed_or_not_at_all(x):
    before = taught().to_bytes()
    (whole := online_lvq.from_bytes(before)).observe_one(x)
    outcomes = set()
    for place in itertools.count():
        detector = online_lvq.from_bytes(before)

        def save_and_interrupt(detector=detector):
            outcomes.add(detector.to_bytes())
            raise KeyboardInterrupt

        if not strike_at(place, save_and_interrupt, detector.observe_one, x):
            break
        outcomes.add(detector.to_bytes())
        assert not state_of(detector).locked
    assert outcomes == {before, whole.to_bytes()}


def test_a_counter_that_rises_steadily_is_no_alarm():
    rows = [x | {"kwh": 5000 + 0.25 * i, "hours": i // 60} for i, x in enumerate(readings(20_000))]
    assert alarms(taught(rows[:400]), rows[400:]).mean() < 0.005


def test_a_new_normal_far_away_does_not_hide_a_fault_just_after_it():
    detector = taught(readings(150) + readings(20, 1, only("flow", 60)))
    assert alarms(detector, readings(100, 2, only("flow", -60)))[:10].all()


@pytest.mark.parametrize("name", ["wind_direction_deg", "Nacelle.Yaw", "windDir", "Heading (°)"])
def test_a_direction_that_passes_north_is_scored_as_if_it_passed_south(name):
    degrees = 140 + np.arange(3000) / 40 + np.random.default_rng(0).normal(0, 3, 3000)
    degrees[-20:] += 90
    south, north, plain = (
        [*map(LVQDetector().observe_one, ({key: value} for value in (degrees + turn) % 360))]
        for key, turn in [(name, 0), (name, 180), ("yaw_rate", 180)]
    )
    assert north[200:] == pytest.approx(south[200:], abs=1e-3) and min(north[-20:]) > 1
    assert sum(score > 1 for score in north[:-20]) < 10 < sum(score > 1 for score in plain[:-20])
