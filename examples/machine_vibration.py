"""Teach a fault by its time in a made-up vibration, find it later, and see which band gave it away.

Needs the extra `plot`. Usage: python machine_vibration.py [IMAGE]
"""

import sys

import numpy as np

from online_lvq import GLVQClassifier, SignalClassifier, plot

import matplotlib.pyplot as plt  # isort: skip (without the extra, the line above says how to install it)

RATE = 8000
t = np.arange(12 * RATE) / RATE
worn = ((t >= 2) & (t < 3)) | ((t >= 8.5) & (t < 10))
hum = np.sin(2 * np.pi * 50 * t) + np.random.default_rng(0).normal(scale=0.5, size=len(t))
vibration = hum + 0.35 * worn * np.sin(2 * np.pi * 1350 * t)  # too faint to see in the waveform
readings = [{"vibration": value} for value in vibration]

model = SignalClassifier(GLVQClassifier(), window=512, sampling_rate=RATE)
model.observe_many(readings[: 4 * RATE], t[: 4 * RATE])
model.label_between(0, 2, "healthy")
model.label_between(2, 3, "worn")
model.label_between(3, 4, "healthy")
windows = model.observe_many(readings[4 * RATE :], t[4 * RATE :])

alarms = [window for window in windows if window.prediction == "worn"]
record = model.model.explain_one(alarms[len(alarms) // 2].features)
print(f"Worn from {alarms[0].start:.1f} s to {alarms[-1].end:.1f} s, by {next(iter(record.strengths))}")

figure = plt.figure(figsize=(9, 6.5), layout="constrained")
upper, lower = figure.subfigures(2, height_ratios=[3, 2])
top, middle = upper.subplots(2, sharex=True, height_ratios=[3, 2])
top.plot(t[::8], vibration[::8], color="tab:gray", linewidth=0.3)
for start, end, label, colour in (
    (0, 2, "healthy", "tab:green"),
    (2, 3, "worn", "tab:red"),
    (3, 4, "healthy", "tab:green"),
):
    top.axvspan(start, end, color=colour, alpha=0.2)
    top.text((start + end) / 2, 3.0, label, ha="center", fontsize="small")
top.set(ylabel="vibration", xlim=(0, 12), ylim=(-3.2, 3.9), title="Only the first four seconds are labelled")
middle.plot(
    [w.end for w in windows],
    [w.probability if w.prediction == "worn" else 1 - w.probability for w in windows],
    "tab:red",
)
middle.set(xlabel="seconds", ylabel="chance of worn", xlim=(0, 12))
plot.explanation(record, top=4, ax=lower.subplots())
figure.savefig(sys.argv[1] if sys.argv[1:] else "vibration.png", dpi=90)
