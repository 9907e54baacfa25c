"""Speed from dict in to label out beside River's tree and forest, then gaps, batches, threads and size."""

import itertools
import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from common import (
    DEFAULTS,
    PEERS,
    TEXTBOOKS,
    as_stream,
    begin,
    best_times,
    blobs,
    parser_for,
    print_table,
    read_streams,
    test_then_train,
)

from online_lvq import Fleet, GLVQClassifier
from online_lvq._model import passes

SAMPLES, KEYS = 6000, 100
TREE, FOREST = "Hoeffding tree", "Adaptive forest"


def run_fresh(make, stream):
    test_then_train(make(), stream)


def race(streams):
    pairs = [*((name, FOREST) for name in DEFAULTS), ("GLVQ", TREE), *((name, TREE) for name in TEXTBOOKS)]
    models = DEFAULTS | TEXTBOOKS | {name: PEERS[name] for name in (TREE, FOREST)}
    models["balanced"] = partial(GLVQClassifier, class_weight="balanced")
    ratios, weight_costs = {}, []
    for title, stream in streams.items():
        models["weighted"] = partial(GLVQClassifier, class_weight={stream[0][1]: 2})
        times = best_times(
            {name: partial(run_fresh, make, stream[:SAMPLES]) for name, make in models.items()}
        )
        ratios[f"{title} ({len(stream[0][0])})"] = [times[peer] / times[ours] for ours, peer in pairs]
        weight_costs.append([times[name] / times["GLVQ"] for name in ("weighted", "balanced")])
    ratios["Geometric mean"] = [*map(geometric_mean, zip(*ratios.values(), strict=True))]
    header = ["Stream (features)", *(f"{ours} ÷ {peer.split()[1]}" for ours, peer in pairs)]
    print_table(header, [[title, *(f"{ratio:.1f}" for ratio in row)] for title, row in ratios.items()])

    rows = zip(("A dict", '`"balanced"`'), zip(*weight_costs, strict=True), strict=True)
    print_table(
        ["Time with `class_weight` ÷ without", "Mean", "Worst"],
        [[name, f"{geometric_mean(costs):.2f}", f"{max(costs):.2f}"] for name, costs in rows],
    )


def fleet_cost():
    """The keys take turns, so each reading finds its model gone from the processor's cache."""

    def run_bare(models, stream):
        for key, x, y in stream:
            models[key].predict_one(x)
            models[key].learn_one(x, y)

    def run_fleet(fleet, stream, ids=False):
        for key, x, y in stream:
            id = next(count) if ids else None
            fleet.predict_one(key, x, id=id)
            fleet.learn_one(key, x, y, id=id)

    rows, count = [], itertools.count()
    for n_features in (8, 32, 128):
        template, (X, y) = GLVQClassifier(), blobs(25_000, n_features)
        template.learn_many(X[:5000], y[:5000])
        stream = [(i % KEYS, *sample) for i, sample in enumerate(as_stream(X[5000:], y[5000:]))]
        copy = partial(template.clone, include_attributes=True)
        times = best_times(
            {
                "one": partial(run_bare, [copy()] * KEYS, stream),
                "each": partial(run_bare, [copy() for _ in range(KEYS)], stream),
                "fleet": partial(run_fleet, Fleet(template), stream),
                "ids": partial(run_fleet, Fleet(template), stream, ids=True),
                "shared": partial(run_fleet, Fleet(template, shared=True), stream),
            },
            repeats=3,
        )
        pairs = ("fleet", "each"), ("fleet", "one"), ("ids", "each"), ("shared", "one")
        rows.append([n_features, *(f"{times[a] / times[b]:.1f}" for a, b in pairs)])
    header = ["Fleet ÷ a bare model for each key", "÷ one bare model", "With ids ÷ one for each key"]
    print_table(["Features", *header, "Shared ÷ one bare model"], rows)


def gaps_and_batches():
    X, y = blobs(50_000, 8)
    clean = as_stream(X, y)
    variants = {
        "clean": clean,
        "None": [(x | {"x3": None}, label) for x, label in clean],
        "absent": [({name: v for name, v in x.items() if name != "x3"}, label) for x, label in clean],
    }
    variants = {name: clean[:100] + stream[100:] for name, stream in variants.items()}

    def learn_dicts(make):
        model = make()
        for x, label in clean:
            model.learn_one(x, label)

    def learn_rows(make):
        model = make()
        for row, label in zip(X, y, strict=True):
            model.learn_one(dict(enumerate(row)), label)

    rows = []
    for name, make in (DEFAULTS | TEXTBOOKS).items():
        jobs = {variant: partial(run_fresh, make, stream) for variant, stream in variants.items()}
        jobs |= {"dicts": partial(learn_dicts, make), "rows": partial(learn_rows, make)}
        times = best_times(jobs | {"array": lambda make=make: make().learn_many(X, y)}, repeats=9)
        ratios = [times[gap] / times["clean"] for gap in ("None", "absent")]
        ratios += [times[loop] / times["array"] for loop in ("dicts", "clean", "rows")]
        rows.append([name, *(f"{ratio:.1f}" for ratio in ratios)])
    loops = [
        "`learn_one` on ready dicts",
        "predict and learn on ready dicts",
        "`learn_one` on the array's rows",
    ]
    print_table(
        [
            "8 features",
            "Cost with a None",
            "Cost with an absent key",
            *(f"`learn_many` ÷ {n}" for n in loops),
        ],
        rows,
    )


def threads():
    X, y = blobs(1_000_000, 16)
    model = GLVQClassifier()
    model.learn_many(X[:20_000], y[:20_000])

    def predict(n_threads):
        passes.thread_count = lambda: n_threads
        model.predict_many(X)

    times = best_times({n: partial(predict, n) for n in (1, 2)}, clock=time.perf_counter)
    print(f"predict_many gains {times[1] / times[2]:.2f} times from a second thread\n")


def size():
    jobs, memory = {}, {}
    for shape in [(512, 16), (5120, 16), (512, 160), (5120, 160)]:
        X, y = blobs(40_000, shape[1])
        model = GLVQClassifier(max_prototypes=shape[0])
        model.learn_many(X[2000:], y[2000:])
        assert len(model.prototypes) == shape[0]
        jobs[shape], memory[shape] = (
            partial(test_then_train, model, as_stream(X[:2000], y[:2000])),
            model._raw_memory_usage,
        )
    times, usual = best_times(jobs), (512, 16)
    rows = [
        [f"{p} x {f}", f"{times[p, f] / times[usual]:.1f}", f"{memory[p, f] / memory[usual]:.1f}"]
        for p, f in jobs
    ]
    print_table(["Prototypes x features", "Time", "Memory"], rows)


def where_the_time_goes():
    X, y = blobs(20_000, 16)
    stream, model = as_stream(X, y), GLVQClassifier()
    model.learn_many(X, y)
    same = np.broadcast_to(X[0], X.shape)  # a repeated row skips the search and the vote
    jobs = {
        "all": partial(test_then_train, model, stream),
        "compiled": lambda: model.predict_learn_many(X, y),
        "answer": lambda: model.predict_many(X[:16_000]),
        "repeat": lambda: model.predict_many(same[:16_000]),
    }
    times = best_times(jobs, repeats=30)
    search = (times["answer"] - times["repeat"]) * len(X) / 16_000
    parts = {
        "Python calls and reading the dict twice": times["all"] - times["compiled"],
        "Answering: the search, the three experts and the vote": search,
        "Learning: ranges, steps, budget, experts and reservoir": times["compiled"] - search,
    }
    print_table(
        ["Default model, 16 features", "Share"], [[n, f"{t / times['all']:.0%}"] for n, t in parts.items()]
    )


if __name__ == "__main__":
    options = parser_for(__doc__).parse_args()
    streams = read_streams(options.folder, options.only)
    begin()
    race(streams)
    fleet_cost()
    gaps_and_batches()
    size()
    where_the_time_goes()
    threads()
