"""A replay and the service are one loop, and the service carries on where a replay has ended."""

import pandas as pd
import pytest
from exports import LOG, READINGS, TIMES
from rig import ROOMY

from online_lvq import Fleet, GLVQClassifier
from online_lvq.cli import main

METERED = READINGS.assign(strokes=range(len(READINGS)), mode="run")
FROM_DEVICES = "--readings", "plant/{key}", "--time", "time"


def replay(folder, readings, database, *flags):
    readings.to_csv(folder / "readings.csv", index=False)
    LOG.to_csv(folder / "log.csv", index=False)
    paths = [str(folder / name) for name in ("readings.csv", "log.csv", database)]
    assert main(["replay", paths[0], "--labels", paths[1], "--database", paths[2], *flags]) == 0
    return Fleet(GLVQClassifier(), path=paths[2])


def send(rig, readings, *, as_device):
    """With each row of the log once it has ended."""
    due = LOG[LOG.end >= readings.time.min()].sort_values("end").to_numpy().tolist()
    for x in readings.to_dict("records"):
        key, t = x.pop("machine"), x.pop("time")
        while due and due[0][2] < t:
            labelled, start, end, y = due.pop(0)
            rig.send(labelled, "label", {"start": start.isoformat(), "end": end.isoformat(), "y": y})
        if as_device:
            rig.publish(f"plant/{key}", x | {"time": t.isoformat()})
        else:
            rig.send(key, "reading", {"x": x, "t": t.isoformat()})
        # The service may take keys out of turn if one falls behind.
        if t in {*LOG.end, *LOG.start}:
            rig.wait_for(key, "prediction", int(((readings.machine == key) & (readings.time <= t)).sum()))
    for key, n in readings.machine.value_counts().items():
        rig.wait_for(key, "prediction", n)


def outcome(fleet):
    with fleet:
        events = {key: [vars(event) | {"id": None} for event in fleet.events(key)] for key in fleet}
        return events, {key: [(r.start, r.score, r.label) for r in fleet.history(key)] for key in fleet}


def test_replaying_a_file_and_sending_its_rows_give_the_same_events(rig, tmp_path):
    rig.start_broker(ROOMY)
    service = rig.start_service("--shared", "--detect", *FROM_DEVICES)
    send(rig, METERED, as_device=True)
    events, scores = outcome(rig.stop(service))
    assert (events, scores) == outcome(replay(tmp_path, METERED, "replayed.db"))
    assert [each["prediction"] for each in events["pump-2"] if each["kind"] == "anomaly"] == ["leak", None]


@pytest.mark.parametrize("as_device", [True, False])
def test_the_service_carries_on_with_no_flag_but_the_database(rig, tmp_path, as_device):
    flags, is_past = ("--sensitivity", "0.8"), METERED.time < TIMES[700]
    replay(tmp_path, METERED[is_past], "fleet.db", *flags).close()
    rig.start_broker(ROOMY)
    service = rig.start_service(*FROM_DEVICES * as_device)
    send(rig, METERED[~is_past], as_device=as_device)
    told = [event for event in rig.bodies("pump-2", "event") if event["kind"] == "anomaly"]
    assert (
        told[0]["name"] == "leak"
        and pd.Timestamp(told[0]["start"]) == TIMES[800].to_pydatetime().astimezone()
    )
    assert not [event for event in rig.bodies("pump-1", "event") if event["kind"] == "anomaly"]
    assert outcome(rig.stop(service)) == outcome(replay(tmp_path, METERED, "replayed.db", *flags))
