"""Random calls, clock jumps, reopenings and kills, against plain lists of samples and labels."""

import copy
import random
import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from helpers import state_of

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier

KEYS, LABELS = "abc", ["ok", "worn", "hot"]
DAY = 86_400


@dataclass
class Sample:
    key: str
    start: int
    end: int
    id: int | None = None
    y: str | None = None


class Trial:
    """Each step is made on the fleet and on the oracle."""

    def __init__(self, folder, seed, clock, window, settings):
        self.random, self.clock, self.window, self.settings = random.Random(seed), clock, window, settings
        self.path, self.samples, self.committed = folder / "0.db", [], []
        self.times, self.n_calls = dict.fromkeys(KEYS, int(clock.now) - 30 * DAY), 0
        self.open()

    def open(self):
        model = SignalClassifier(GLVQClassifier(), window=self.window, hop=self.window)
        template = model if self.window > 1 else GLVQClassifier()
        self.fleet = Fleet(template, path=self.path, history=True, max_loaded=2, **self.settings)

    def step(self):
        steps = {self.read: 20, self.label: 3, self.relabel: 2, self.by_id: 3, self.jump: 1, self.refuse: 1}
        steps |= {self.regroup: 0.3, self.delete: 0.1, self.commit: 1, self.reopen: 0.3, self.kill: 0.5}
        self.clock.now, self.n_calls = self.clock.now + self.random.random(), self.n_calls + 1
        self.random.choices(list(steps), steps.values())[0](self.random.choice(KEYS))

    def read(self, key):
        start, self.times[key] = self.times[key] + 1, self.times[key] + self.window
        sample = Sample(key, start, self.times[key])
        rows = [{"a": self.random.random(), "b": self.random.random()} for _ in range(self.window)]
        if self.window > 1:
            stamps = [float(start + i) for i in range(self.window)]
            self.fleet.restart(key)
            assert len(self.fleet.observe_many(key, rows, stamps)) == 1
        elif self.random.random() < 0.5:
            sample.id = self.n_calls
            for _ in range(self.random.choice([1, 2])):
                self.fleet.predict_one(key, rows[0], id=sample.id, t=self.spoken(start))
        else:
            sample.y = self.random.choice([None, *LABELS])
            if sample.y is None or self.random.random() < 0.5:
                self.fleet.predict_one(key, rows[0], t=self.spoken(start))
            if sample.y is not None:
                assert self.fleet.learn_one(key, rows[0], sample.y, t=self.spoken(start))
        self.samples.append(sample)

    def label(self, key):
        (ends, inside), y = self.stretch(key), self.random.choice(LABELS)
        changed = [sample for sample in inside if sample.y is None]
        assert self.fleet.label_between(key, *ends, y) == len(changed)
        for sample in changed:
            sample.y = y

    def relabel(self, key):
        (ends, inside), y = self.stretch(key), self.random.choice([None, *LABELS])
        if not inside:
            with pytest.raises(ValueError, match="no whole window"):
                self.fleet.relabel_between(key, *ends, y)
            return
        assert self.fleet.relabel_between(key, *ends, y) == sum(sample.y != y for sample in inside)
        for sample in inside:
            sample.y = y

    def by_id(self, key):
        if found := [sample for sample in self.samples if sample.key == key and sample.id]:
            sample, y = self.random.choice(found), self.random.choice([None, *LABELS])
            if y is None or self.random.random() < 0.5:
                assert self.fleet.relabel_one(key, sample.id, y) == (sample.y != y)
                sample.y = y
            else:
                assert self.fleet.label_one(key, sample.id, y) == (sample.y is None)
                sample.y = sample.y or y

    def jump(self, key):
        leap = self.random.choice([-200 * DAY, -DAY, -20, 20, DAY, 200 * DAY])
        self.times[key] = min(max(self.times[key] + leap, 1_200_000_000), int(self.clock.now))

    def refuse(self, key):
        with pytest.raises(TypeError):
            self.fleet.learn_one(key, {"a": [1.0]}, "ok")

    def regroup(self, key):
        if self.fleet.shared:
            n_labelled = sum(sample.key == key and sample.y is not None for sample in self.samples)
            assert self.fleet.set_group(key, self.random.choice([None, "other"])) in (0, n_labelled)

    def delete(self, key):
        if key in self.fleet and not self.fleet.shared:
            del self.fleet[key]
            self.samples = [sample for sample in self.samples if sample.key != key]

    def commit(self, _):
        self.fleet.commit()
        self.committed = copy.deepcopy(self.samples)

    def reopen(self, _):
        self.fleet.close()
        self.committed = copy.deepcopy(self.samples)
        self.open()

    def kill(self, _):
        """A kill leaves the files as they are at that moment."""
        left = self.path.with_name(f"{self.n_calls}.db")
        for suffix in ("", "-wal"):
            shutil.copy(f"{self.path}{suffix}", f"{left}{suffix}")
        self.fleet.close()
        self.path, self.samples = left, copy.deepcopy(self.committed)
        self.open()
        self.check()

    def spoken(self, t):
        date = datetime.fromtimestamp(t, UTC)
        return self.random.choice([t, 1000 * t, date, date.isoformat()])

    def stretch(self, key):
        own = [sample for sample in self.samples if sample.key == key]
        first = (self.random.choice(own).start if own else self.times[key]) - self.random.randrange(3)
        last = first + self.random.choice([0, 5, 30, 400 * DAY])
        inside = [sample for sample in own if first <= sample.start and sample.end <= last]
        return (self.spoken(first), self.spoken(last)), inside

    def check(self):
        fleet, seconds = self.fleet, datetime.timestamp if self.window == 1 else float
        groups = {key: fleet.stats(key).group if fleet.shared else key for key in fleet}
        for key in KEYS:
            own = [sample for sample in self.samples if sample.key == key]
            stored = Counter((seconds(r.start), seconds(r.end), r.label) for r in fleet.history(key))
            assert stored == Counter((sample.start, sample.end, sample.y) for sample in own)
            if own:
                assert fleet.stats(key).samples == sum(sample.y is not None for sample in own)
                taught = Counter(s.y for s in self.samples if s.y and groups[s.key] == groups[key])
                state = state_of(getattr(fleet[key], "model", fleet[key]))
                assert (state.clock, set(state.class_labels)) == (taught.total(), set(taught))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("window", [1, 4], ids=["readings", "windows"])
@pytest.mark.parametrize("settings", [{}, {"shared": True, "detector": LVQDetector()}], ids=["own", "shared"])
def test_a_fleet_agrees_with_the_oracle(tmp_path, clock, seed, window, settings):
    trial = Trial(tmp_path, seed, clock, window, settings)
    for _ in range(6):
        for _ in range(100):
            trial.step()
        trial.check()
    assert sum(sample.y is not None for sample in trial.samples) > 5
    trial.fleet.close()
