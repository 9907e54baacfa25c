"""An alarm on one pump with no labels, one label, and the same fault named on a pump that never had one.

The pumps are made up. It writes name_an_alarm.png, and needs the extra `plot`.
"""

import matplotlib.pyplot as plt
import numpy as np

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier, plot

RATE = 100  # readings a second
rng = np.random.default_rng(0)


def pump(flow, hum, faults, seconds=300):
    """Each pump has its own flow and hum. `faults` gives the start and the end of each, in seconds."""
    t = np.arange(seconds * RATE) / RATE
    cavitating, rubbing = ((first <= t) & (t < last) for first, last in faults)
    noise = rng.normal(size=(2, len(t)))
    vibration = hum * np.sin(2 * np.pi * 11 * t) + (0.3 + 0.9 * cavitating) * noise[0]
    vibration += 1.5 * rubbing * np.sin(2 * np.pi * 33 * t)
    values = np.c_[vibration, flow - 3.0 * cavitating + 0.5 * noise[1]]
    return [{"vibration": v, "flow": f} for v, f in values.tolist()], t


def report(event):
    if event.kind == "anomaly" and event.ongoing:
        name = event.prediction or "an unnamed alarm"
        print(f"{event.key} at {event.start:.0f} s: {name}, seen in {next(iter(event.features))!r}")


template = SignalClassifier(GLVQClassifier(), window=100, hop=50, sampling_rate=RATE)
fleet = Fleet(template, shared=True, history=True, detector=LVQDetector(), on_event=report)
pumps = {"pump-1": pump(32.0, 1.0, [(180, 220), (0, 0)]), "pump-2": pump(36.0, 1.4, [(150, 180), (235, 265)])}

# Day one: nobody has labelled anything.
fleet.observe_many("pump-1", *pumps["pump-1"])
(question,) = fleet.questions(1)
print(f"{question.key} from {question.start:.0f} to {question.end:.0f} s: {question.reason}")
fleet.label_between(question.key, question.start, question.end, "cavitation")

# The other pump has the same fault, and later one that nobody has seen.
fleet.observe_many("pump-2", *pumps["pump-2"])

figure, axes = plt.subplots(2, figsize=(10, 6), sharex=True, layout="constrained")
titles = (
    "pump-1 raises an alarm, which gets a label",
    "pump-2 was never labelled: the same fault, then a new one",
)
for ax, (key, signal), title in zip(axes, pumps.items(), titles, strict=True):
    plot.events(fleet.events(key), *signal, ax=ax).set_title(title, loc="left")
axes[-1].set_xlabel("seconds")
figure.savefig("name_an_alarm.png", dpi=100)
