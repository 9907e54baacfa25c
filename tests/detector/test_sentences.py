"""What a detector says of an alarm, of wear and of a silence."""

import re

import numpy as np
import pytest
from pumps import alarms, only, readings, taught

from online_lvq import LVQDetector

START, DAY = 1_700_000_000, 86400


def first_sentence(detector, rows, times=None):
    for x, t in zip(rows, times or [None] * len(rows), strict=False):
        if sentence := detector.explain_one(x, t).sentence:
            return sentence
        detector.observe_one(x, t)


@pytest.mark.parametrize(
    ("rows", "pattern"),
    [
        ([{"flow": 12.0}], r"flow is 12, where 30\.\d to 33\.\d was usual\."),
        (
            readings(99, 0, only("flow", -2)),
            r"flow has averaged 31\.\d over 16 readings, where 31\.\d to 32\.\d was",
        ),
        (
            [{"bar": 2 + (-1) ** i / 8} for i in range(9)],
            r"bar has moved by 0\.\d+ .*, where at most 0\.\d+ was",
        ),
        ([{"bar": 2.01}] * 50, r"bar has stood at 2\.01 for 4\d readings, where it usually keeps changing\."),
        ([{"mode": "z\x1b"}], r"mode is z\\x1b, which is new for it\."),
    ],
)
def test_each_kind_of_alarm_has_its_sentence(rows, pattern):
    detector = taught([x | {"mode": "load"} for x in readings(600, 99)])
    assert re.match(pattern, first_sentence(detector, rows))


def test_with_times_it_speaks_of_minutes():
    detector, times = LVQDetector(), range(START, START + DAY, 60)
    [*map(detector.learn_one, readings(600, 99), times)]
    assert "over 16 minutes" in first_sentence(detector, readings(99, 0, only("flow", -2)), times[600:])


def test_close_values_get_enough_digits():
    detector = taught([{"hz": 50 + x["bar"] / 1000} for x in readings(600)])
    assert detector.explain_one({"hz": 50.004}).sentence.startswith("hz is 50.004, where 50.002")


def test_high_is_always_above_what_was_expected_and_low_below():
    random, n_alarms = np.random.default_rng(0), 0
    for _ in range(6):
        detector, shift = LVQDetector(), np.repeat(random.standard_t(1, (30, 4)), 50, axis=0)
        for i, x in enumerate(readings(1500, shift=shift)):
            x = x | {"amps": max(round(x["amps"] - 8), 0)}
            if detector.score_one(x, 600 * i) > 1:
                found, n_alarms = detector.explain_one(x, 600 * i), n_alarms + 1
                assert found.sentence.startswith(next(iter(found.reasons)))
                for name, reason in found.reasons.items():
                    gap = found.x[name] - found.expected[name]
                    assert {"high": gap > 0, "low": gap < 0}.get(reason, True)
            detector.observe_one(x, 600 * i)
    assert n_alarms > 500


def wear(detector, levels, first_day=0):
    """Each day's word on the drift, at 48 readings a day."""
    words, shift = [], np.outer(np.repeat(levels, 48), only("amps", 1))
    for i, x in enumerate(readings(len(shift), first_day, shift), 48 * first_day):
        detector.observe_one(x, START + 1800 * i)
        words += [detector.explain_one(x).drift] * (i % 48 == 47)
    return words


def test_wear_is_reported_with_its_start_and_its_size_until_it_is_mended():
    detector = LVQDetector()
    words = wear(detector, np.r_[np.zeros(100), np.linspace(0, 20, 200)])
    assert not any(words[:100]) and all(list(each) == ["amps"] for each in words[170:])
    pattern = (
        r"amps has risen from (8|7\.9\d|8\.0\d) to 11\.\d over 1[89]\d days, since 2024-0(2-2|3-[01])\d\."
    )
    assert re.fullmatch(pattern, words[-1]["amps"])
    assert not any(wear(detector, np.zeros(150), 300)[40:])
    assert wear(detector, np.linspace(0, 10, 100), 450)[-1], "it wears again"


def test_wear_that_has_stopped_is_the_new_normal_in_the_end():
    words = wear(LVQDetector(), np.r_[np.zeros(30), np.linspace(0, -10, 100), np.full(200, -10)])
    assert "fallen" in words[140]["amps"] and not words[-1]


def test_a_sudden_fault_is_no_wear():
    assert not any(wear(LVQDetector(), np.r_[np.zeros(30), 40, 40, np.zeros(30)]))


def test_a_feature_that_stops_coming_is_silent_unless_it_often_does():
    detector, rows = taught(), readings(300)
    without = [x | {"bar": None} for x in rows[:100]]
    silences = []
    for _ in range(3):
        assert not alarms(detector, without).any()
        silences.append(detector.explain_one(without[0]).silent)
        alarms(detector, rows)
        assert not detector.explain_one(rows[0]).silent
    assert silences[0]["bar"].startswith("bar has been missing from the last 100 readings, and was last ")
    assert [*map(list, silences)] == [["bar"], ["bar"], []]
