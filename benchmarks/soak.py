"""200 million dirty samples, one at a time, with drifts, runs of labels and a quiet fault. Needs Linux."""

import argparse
import time
from pathlib import Path

import numpy as np
from common import as_stream, begin, print_table

from online_lvq import GLVQClassifier, from_bytes

CONCEPTS, CHUNK, WINDOW, RUN = 100, 20_000, 200, 500
FAULT = 4


def dirtied(X, y, rng):
    """1% of values go missing, and 0.01% become spikes."""
    X[rng.random(X.shape) < 0.01] = np.nan
    X[rng.random(X.shape) < 0.0001] = -999999
    return as_stream(X, y)


def chunk_of(concept, rng, run=1):
    """Four classes that jump to new places with each concept."""
    centres = np.roll(np.eye(8)[:4] * 3, concept, axis=1)[np.random.default_rng(concept).permutation(4)]
    y = rng.integers(4, size=CHUNK // run).repeat(run)
    return dirtied(centres[y] + rng.normal(scale=0.7, size=(CHUNK, 8)), y, rng)


def faults(n, rng):
    """Seven deviations low on the first sensor."""
    return dirtied(rng.normal(scale=0.7, size=(n, 8)) - np.eye(8)[0] * 4.9, np.full(n, FAULT), rng)


def hits(model, stream):
    right = []
    for x, y in stream:
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return right


def latencies(model, stream):
    moments = [time.perf_counter()]
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)
        moments.append(time.perf_counter())
    return np.diff(moments)


def samples_to_reach(right, accuracy):
    rolling = np.convolve(right, np.ones(WINDOW) / WINDOW, "valid")
    return WINDOW + int(np.argmax(np.r_[rolling, 1.0] >= accuracy))


def resident_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main(samples):
    model, rng, rows, recoveries = GLVQClassifier(), np.random.default_rng(0), [], []
    n_chunks = max(4, samples // CONCEPTS // CHUNK)
    hits(model, chunk_of(0, rng)[:3000] + faults(20, rng))
    for concept in range(CONCEPTS):
        first = chunk_of(concept, rng)
        ours, blank = hits(model, first), hits(GLVQClassifier(), first)
        for i in range(n_chunks - 3):
            hits(model, chunk_of(concept, rng, RUN if i % 2 == 0 else 1))
        median, tail = np.percentile(latencies(model, chunk_of(concept, rng)), [50, 99.9])
        steady = np.mean(hits(model, chunk_of(concept, rng)))
        from_bytes(model.to_bytes())  # refuses any state that is not finite
        recoveries.append([samples_to_reach(right, steady - 0.02) for right in (ours, blank)])
        if concept in (1, CONCEPTS // 4 - 1, CONCEPTS // 2 - 1, CONCEPTS - 1):
            recall = np.mean([model.predict_one(x) == FAULT for x, _ in faults(2000, rng)])
            figures = f"{steady:.1%}", f"{recall:.1%}", f"{tail / median:.0f}", f"{resident_megabytes():.0f}"
            rows.append([f"{(concept + 1) * n_chunks * CHUNK:,}", *figures])
    print_table(
        ["Samples", "Accuracy", "Fault's recall", "99.9th percentile ÷ median time", "Process MB"], rows
    )
    ours, blank = np.mean(recoveries[1:], axis=0)
    print(
        f"Samples to recover: {ours:.0f}. A blank model needs {blank:.0f}. The ratio is {ours / blank:.2f}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200_000_000)
    begin()
    main(parser.parse_args().samples)
