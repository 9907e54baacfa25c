"""Cutting a classifier down, and measuring what that costs.

Keeping only its best prototypes would leave holes. So a pupil with the smaller budget learns the
classifier's answers to many made-up samples, which lie between those that the classifier remembers.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._export.small import (
    NO_PLACE,
    Floats,
    SmallModel,
    as_on_device,
    metric_of,
    small_model,
)
from online_lvq._kernels.model import OTHER_CATEGORY
from online_lvq._model import passes
from online_lvq._model.edits import in_turns
from online_lvq._model.sharing import typical_samples
from online_lvq._model.state import State
from online_lvq._model.storable import engine_of
from online_lvq.glvq import GLVQClassifier

N_LESSONS, N_QUESTIONS = 8000, 500  # made-up samples to learn from, and to be tested on
MOST_ANCHORS, NEIGHBOURS = 2048, 8
HELD_BACK = 3  # one in this many kept samples tests the pupil, and so cannot teach it
SHARPNESS, RATES, EPOCHS = 10.0, (0.01, 0.003), 5  # of the passes that polish the borders
PUPIL_WINS = 10.0  # its own count is of made-up samples


class Outcome(NamedTuple):
    model: SmallModel
    agreement: float
    n_questions: int
    are_made_up: bool


def cut_down(state: State, budget: int) -> Outcome:
    """A model that fits the budget keeps its prototypes as they are."""
    model, generator = small_model(state), np.random.default_rng(0)
    questions = as_on_device(state, typical_samples(state)[0][: state.n_kept])
    prototypes = np.where(model.is_category & (model.positions == NO_PLACE), np.nan, model.positions)
    chosen = in_turns(model.classes.tolist())[:MOST_ANCHORS]
    anchors, classes = prototypes[chosen], model.classes[chosen]
    if len(prototypes) > budget:
        examples = np.delete(questions, np.s_[::HELD_BACK], axis=0)[:MOST_ANCHORS]
        questions = questions[::HELD_BACK]
        lessons = _between(model, np.vstack([anchors, examples]), N_LESSONS, generator)
        # The prototypes come first, with their own classes, so that the pupil has every class.
        answers = np.r_[classes, _answers(state, lessons)]
        model = _taught(state, model, np.vstack([anchors, lessons]), answers, budget)
    if are_made_up := not len(questions):
        questions = _between(model, anchors, N_QUESTIONS, generator)
    agreement = np.mean(model.predict(questions) == _answers(state, questions))
    return Outcome(model, float(agreement), len(questions), are_made_up)


def _between(model: SmallModel, anchors: Floats, n: int, generator: np.random.Generator) -> Floats:
    """Each value lies on the line from an anchor to one of its neighbours, or a little behind the anchor."""
    distances = model.distances(anchors, anchors, np.zeros(len(anchors), np.int64))
    np.fill_diagonal(distances, np.inf)
    neighbours = distances.argsort(axis=1)[:, : min(NEIGHBOURS, max(len(anchors) - 1, 1))]
    own = generator.integers(len(anchors), size=n)
    starts = anchors[own]
    ends = anchors[neighbours[own, generator.integers(neighbours.shape[1], size=n)]]
    shares = generator.uniform(-0.5, 1.0, starts.shape)
    is_discrete = (model.widths == 0) | np.isnan(ends)
    return np.where(is_discrete, np.where(shares > 0.5, ends, starts), starts + shares * (ends - starts))


def _answers(state: State, rows: Floats) -> NDArray[np.int64]:
    """The full classifier's classes, for rows as the device takes them."""
    coded = rows.copy()
    for name, vocabulary in state.vocabularies.items():
        codes = dict(enumerate([*vocabulary.values(), OTHER_CATEGORY]))
        j = state.columns[name]
        coded[:, j] = [codes.get(place, np.nan) for place in rows[:, j].tolist()]
    labels, _ = passes.answer_array(state, np.arange(state.n_features), coded)
    return np.array([state.class_indices[label] for label in labels])


def _taught(state: State, model: SmallModel, rows: Floats, answers: Floats, budget: int) -> SmallModel:
    features = dict(enumerate(model.features))
    pupil = GLVQClassifier(
        max_prototypes=budget,
        vote=False,
        rehearsal=None,
        challenger=False,
        relevance=state.settings["relevance"] or "diagonal",
        rank=state.settings["rank"],
        ranges={j: (each.low, each.high) for j, each in features.items() if each.low < each.high},
        nominal_attributes=[j for j, each in features.items() if each.low >= each.high],
        classes=range(len(model.labels)),
        max_classes=len(model.labels),
    )
    pupil.learn_epochs(rows, answers, epochs=1)
    for rate in RATES:
        pupil = pupil.clone({"max_prototypes": None, "lr": rate, "beta": SHARPNESS}, include_attributes=True)
        pupil.learn_epochs(rows, answers, epochs=EPOCHS)
    positions = np.array([[x[j] for j in features] for x, _ in pupil.prototypes], float)
    return dataclasses.replace(
        model,
        metric=engine_of(pupil).run(metric_of, model.features)._replace(unit=model.metric.unit),
        positions=np.nan_to_num(positions, nan=NO_PLACE),
        classes=np.array([label for _, label in pupil.prototypes]),
        wins=np.full(len(positions), PUPIL_WINS),
    )
