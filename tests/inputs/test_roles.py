"""What a device's field is taken for, by its values."""

import numpy as np
import pytest

from online_lvq._inputs.roles import MOST_FIELDS, Role, Roles

N = np.arange(3000)
NOISE = np.random.default_rng(0).normal(size=len(N))


def see(name, values):
    roles = Roles()
    learned = [roles.see({name: v if isinstance(v, str | None) else float(v)}, {}) for v in values]
    return roles.current[name], [x.get(name, "left out") for x in learned]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("a", NOISE, "measurement"),
        ("a", (3 * np.sin(N / 100)).round(), "measurement"),
        ("a", N // 5 % 2 * 80, "measurement"),
        ("vibration_energy", 2 + NOISE / 10, "measurement"),
        ("total_dissolved_solids", 300 + (3 * np.sin(N / 100)).round(), "measurement"),
        ("oil_temperature", 20 + N / 100, "measurement"),
        ("ENERGY.Power", 0 * N, "measurement"),
        ("water_leak", 0 * N, "measurement"),
        ("a", np.r_[NOISE[:50], N], "measurement"),
        ("a", abs(NOISE).cumsum(), "meter"),
        ("a", N % 288 / 20, "meter"),
        ("a", N // 40, "meter"),
        ("a", 100 + N - 2 * (N == 4), "meter"),
        ("energy_tier_1", 5 + 0 * N, "meter"),
        ("total_flow", N, "meter"),
        ("Today", N // 100 % 2, "meter"),
        ("a", 14 + N // 1100, "setting"),
        ("power_on_behavior", ["off"] * 300 + ["previous"] * 300, "setting"),
        ("current_heating_setpoint", [21] * 300 + [17] * 300, "setting"),
        ("source", np.array(["button", "timer", "MQTT"])[N // 100 % 3].tolist(), "mode"),
        ("phase", np.array(["fill", "heat", "spin"])[N // 5 % 3].tolist(), "measurement"),
        ("a", [1, 1, 1], "on trial"),
    ],
)
def test_a_field_is_judged_by_what_it_does(name, values, role):
    found, learned = see(name, values)
    assert (found, learned[-1] == "left out") == (role, role in ("meter", "setting"))


@pytest.mark.parametrize(
    ("name", "values", "learned"),
    [
        ("a", [20.5, "ERR", 21], [20.5, None, 21]),
        ("a", ["ERR", 20.5, "ERR", 21], ["ERR", 20.5, None, 21]),
        ("power", ["ERR", 45, "ERR"], ["ERR", 45, None]),
        ("fan_mode", ["auto", 3, None, "auto"], ["auto", "3", None, "auto"]),
        ("fan_mode", [3, "auto", 3], [3, "auto", "3"]),
        ("error_code", [0, "E4", 7], ["0", "E4", "7"]),
        ("a", ["ERR", *range(9, 0, -1), "ERR"], ["ERR", *"98765432", 1, None]),
    ],
)
def test_words_and_numbers_in_one_field(name, values, learned):
    assert see(name, values)[1] == learned


def test_a_verdict_is_the_same_after_storing_at_any_reading():
    kept, stored = Roles(), Roles()
    for i in range(80):
        x = {"a": float(NOISE[i]), "b": float(i), "c": "on", "d": [2.0, "auto"][i // 9 % 2], "e": None}
        stored = Roles.from_text(stored.to_text())
        assert (stored.see(x, {"rssi": Role.LINK}), stored.current) == (
            kept.see(x, {"rssi": Role.LINK}),
            kept.current,
        )
    assert len(set(kept.current.values())) == 6


@pytest.mark.parametrize("role", [Role.UNREADABLE, Role.TIME])
def test_one_stray_value_changes_no_role(role):
    roles = Roles()
    roles.see({"power": 45.0, "last_run": None}, {})
    roles.see({}, {"power": role, "last_run": role})
    assert roles.current == {"power": "measurement", "last_run": role}


def test_ever_new_names_take_bounded_room():
    roles = Roles()
    for i in range(3 * MOST_FIELDS):
        learned = roles.see({"power": 1.0, f"tag {i}": 1.0}, {f"{i}.rssi": Role.LINK})
    assert (learned, len(roles.current)) == ({"power": 1.0}, 2 * MOST_FIELDS)
