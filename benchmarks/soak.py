"""Fifty million samples with drift, gaps and spikes, one call at a time. Needs Linux."""

import argparse
import time
from pathlib import Path

import numpy as np
from common import as_stream, begin, print_table

from online_lvq import GLVQClassifier, from_bytes

CONCEPTS, CHUNK, WINDOW = 50, 20_000, 200


def chunk_of(concept, rng):
    """Four classes that jump to new places with each concept. 1% of values are missing, 0.01% are spikes."""
    centres = np.roll(np.eye(8)[:4] * 3, concept, axis=1)[np.random.default_rng(concept).permutation(4)]
    y = rng.integers(4, size=CHUNK)
    X = centres[y] + rng.normal(scale=0.7, size=(CHUNK, 8))
    X[rng.random(X.shape) < 0.01] = np.nan
    X[rng.random(X.shape) < 0.0001] = -999999
    return as_stream(X, y)


def timed(model, stream):
    right, nanoseconds, clock = [], [], time.perf_counter_ns
    for x, y in stream:
        start = clock()
        prediction = model.predict_one(x)
        model.learn_one(x, y)
        nanoseconds.append(clock() - start)
        right.append(prediction == y)
    return right, nanoseconds


def resident_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main(samples):
    model, rng, rows, recoveries = GLVQClassifier(), np.random.default_rng(0), [], []
    n_chunks = max(1, samples // CONCEPTS // CHUNK)
    right, latency = np.zeros((n_chunks, CHUNK)), np.zeros((n_chunks, CHUNK))
    for concept in range(CONCEPTS):
        for i in range(n_chunks):
            right[i], latency[i] = timed(model, chunk_of(concept, rng))
        from_bytes(model.to_bytes())  # refuses any state that is not finite
        rolling = np.convolve(right[0], np.ones(WINDOW) / WINDOW, "valid")
        recoveries.append(WINDOW + int(np.argmax(rolling >= right[-1].mean() - 0.02)))
        median, tail = np.percentile(latency, [50, 99.9]) / 1000
        if concept in (1, CONCEPTS // 2 - 1, CONCEPTS - 1):
            figures = [f"{right.mean():.1%}", recoveries[-1], f"{median:.1f}", f"{tail:.1f}"]
            rows.append([f"{(concept + 1) * right.size:,}", *figures, f"{resident_megabytes():.0f}"])
    print_table(
        ["Samples", "Accuracy", "Samples to recover", "Median µs", "99.9th percentile µs", "Process MB"], rows
    )
    print(f"Samples to recover: {np.mean(recoveries[1:11]):.0f} over the first ten drifts, ", end="")
    print(f"{np.mean(recoveries[-10:]):.0f} over the last ten")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=50_000_000)
    begin()
    main(parser.parse_args().samples)
