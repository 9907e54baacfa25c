"""Made-up appliances on smart plugs: the watts that they draw, and the messages that the plugs send."""

from datetime import UTC, datetime

import numpy as np

START, STEP, MINUTE, DAY = 1_741_564_800, 10, 6, 8640  # a Monday in seconds, a step in seconds, and in steps
N_STEPS = 15 * DAY


def at(step):
    return START + STEP * step


def _cooler(rng, watts, standby, on, off):
    """Its compressor runs longer in the evening and on warm days, and starts with a surge."""
    power, warmth, i = np.full(N_STEPS, standby), rng.normal(1, 0.06, 16), 0
    while i < N_STEPS:
        load = warmth[i // DAY] * (1 + 0.2 * np.cos(2 * np.pi * (i / DAY - 0.8)))
        run = power[i : i + int(MINUTE * on * load * rng.lognormal(0, 0.12))]
        run[:] = watts * (1 + 0.2 * np.exp(-np.arange(len(run)) / 20)) + rng.normal(0, 1, len(run))
        run[0] *= 5 if rng.random() < 0.1 else 1
        i += len(run) + int(MINUTE * off / load * rng.lognormal(0, 0.12))
    return power


def fridge(rng):
    return _cooler(rng, 70, 0.0, 15, 30), []


def freezer(rng):
    power = _cooler(rng, 95, 1.0, 22, 26)
    for i in range(DAY // 2, 14 * DAY, 5 * DAY // 4):  # it defrosts
        power[i : i + 18 * MINUTE] = rng.normal(190, 2, 18 * MINUTE)
    return power, []


def _washes(rng, days, hours, programme):
    power, washes = np.zeros(N_STEPS), []
    for day in days:
        start = day * DAY + int(60 * MINUTE * rng.uniform(*hours))
        drawn = np.concatenate(list(programme()))
        power[start : start + len(drawn)] = drawn
        washes.append((start, start + len(drawn)))
    return power, washes


def _phase(rng, watts, fewest, most):
    return watts * rng.normal(1, 0.02, int(MINUTE * rng.uniform(fewest, most)))


def washer(rng):
    def tumbling(fewest, most):
        turns = _phase(rng, 150, fewest, most)
        return np.where(np.arange(len(turns)) % 4 == 3, 8.0, turns * rng.uniform(0.7, 1.3, len(turns)))

    def programme():
        yield from (_phase(rng, 12, 2, 4), _phase(rng, 2050, 8, 22), tumbling(25, 50), _phase(rng, 4, 3, 5))
        yield from (_phase(rng, 30, 1, 2), tumbling(15, 25), _phase(rng, 430, 7, 11), _phase(rng, 30, 1, 2))

    return _washes(rng, [0, 1, 3, 5, 6, 7, 9, 10, 12, 13], (8, 19), programme)


def dishwasher(rng):
    def programme():
        yield from (_phase(rng, 55, 8, 12), _phase(rng, 1900, 12, 18), _phase(rng, 60, 30, 45))
        yield from (_phase(rng, 1900, 9, 13), _phase(rng, 3, 18, 25), _phase(rng, 25, 1, 2))

    return _washes(rng, range(14), (19, 21.5), programme)


def mains(rng):
    """Volts, which sag in the evening."""
    wander = np.convolve(rng.normal(0, 0.12, N_STEPS), np.exp(-np.arange(600) / 120))[:N_STEPS]
    return 231 - 2 * np.cos(2 * np.pi * (np.arange(N_STEPS) / DAY - 0.8)) + wander


def zigbee2mqtt(rng, key, power, volts):
    """On a change of 5 W, 2 V or 0.01 kWh, with the rest from a cache. The washer has no voltmeter."""
    energy = 80 + np.cumsum(power) * STEP / 3.6e6
    cache = {"power": -9, "current": 0, "energy": 0} | ({} if key == "washer" else {"voltage": 0})
    for i in range(N_STEPS):
        news = {}
        if abs(power[i] - cache["power"]) >= 5:
            news |= {"power": round(power[i]), "current": round(power[i] / volts[i] / 0.9, 2)}
        if abs(volts[i] - cache.get("voltage", volts[i])) >= 2:
            news["voltage"] = round(volts[i])
        if energy[i] >= cache["energy"] + 0.01:
            news["energy"] = round(energy[i], 2)
        if news:
            cache |= news
            settings = {"child_lock": "LOCK" if i > 9 * DAY else "UNLOCK", "power_on_behavior": "on"}
            settings |= {"led_brightness": 20 if i > 11 * DAY else 100, "update": {"state": "idle"}}
            others = {"state": "ON", "linkquality": int(rng.integers(40, 120))}
            yield at(i) + rng.random(), f"zigbee2mqtt/{key}", cache | settings | others


def tasmota(rng, key, power, volts):
    energy = np.cumsum(power) * STEP / 3.6e6
    for i in range(int(rng.integers(5 * MINUTE)), N_STEPS, 5 * MINUTE):
        today, yesterday = (energy[max(i // DAY - back, 0) * DAY] for back in (0, 1))
        factor = (
            0.0
            if power[i] < 1
            else 0.99
            if power[i] > 1000
            else rng.normal(0.8 if power[i] > 20 else 0.3, 0.01)
        )
        apparent = power[i] / (factor or 1)
        fields = {
            "TotalStartTime": "2024-01-01T00:00:00",
            "Total": round(80 + energy[i], 3),
            "Yesterday": round(today - yesterday, 3),
            "Today": round(energy[i] - today, 3),
            "Period": round(1000 * (energy[i] - energy[max(i - 5 * MINUTE, 0)])),
            "Power": round(power[i]),
            "ApparentPower": round(apparent),
            "ReactivePower": round(apparent * (1 - factor**2) ** 0.5),
            "Factor": round(factor, 2),
            "Voltage": round(volts[i]),
            "Current": round(apparent / volts[i], 3),
        }
        stamp = datetime.fromtimestamp(at(i), UTC).strftime("%Y-%m-%dT%H:%M:%S")
        yield at(i) + rng.random(), f"tele/{key}/SENSOR", {"Time": stamp, "ENERGY": fields}


def figures(played):
    """For each appliance, in the second week and after its failure."""
    found = {}
    for key in ("washer", "dishwasher", "fridge", "freezer"):
        began = [event for event in played["events"] if event["key"] == key and event["ongoing"]]
        alarms = [event["told"] for event in began if event["kind"] != "class"]
        found[key] = {"false alarms": sum(at(7 * DAY) <= told < at(14 * DAY) for told in alarms)}
        if failure := played["faults"].get(key):
            delays = [(told - failure) / 60 for told in alarms if told >= failure]
            found[key]["minutes to the alarm"] = min(delays, default=np.inf)
            found[key]["alarms for the failure"] = len(delays)
        else:
            idle = [
                event["told"] for event in began if (event["kind"], event["prediction"]) == ("class", "idle")
            ]
            found[key]["minutes to each end"] = [
                [(told - end) / 60 for told in idle if start < told < end + 3 * 3600]
                for start, end in played["washes"][key]
                if start > at(7 * DAY)
            ]
    return found
