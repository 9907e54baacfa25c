"""Labels of every kind, which a compiled call looks up and hands back."""

import enum
import sys

import numpy as np
import pytest
from helpers import as_stream, blobs, trained

from online_lvq import GLVQClassifier


class Mode(enum.Enum):
    IDLE, RUNNING, FAULT = range(3)


KINDS = {
    "text": "class {}".format,
    "numpy text": lambda y: np.str_(f"class {y}"),
    "numpy int": np.int64,
    "large int": lambda y: 10**20 + y,
    "float": lambda y: y + 0.5,
    "enum": Mode,
    "tuple": lambda y: ("pump", y),
    "mixed": lambda y: [0, f"class {y}", Mode.FAULT][y],
}


@pytest.mark.parametrize("name", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_kind_of_label_changes_no_answer(name, weighted):
    stream = as_stream(*blobs(200, spread=1.5))
    plain = trained(GLVQClassifier(class_weight={1: 3.0} if weighted else None), stream)
    model = GLVQClassifier(class_weight={name(1): 3.0} if weighted else None)
    trained(model, [(x, name(y)) for x, y in stream])
    for x, _ in stream:
        assert model.predict_one(x) == name(plain.predict_one(x))
        assert [*model.predict_proba_one(x).values()] == [*plain.predict_proba_one(x).values()]


def test_an_answer_neither_leaks_nor_loses_a_reference():
    label, model = ("pump", object()), GLVQClassifier()
    model.learn_one({"a": 1.0}, label)
    before = sys.getrefcount(label)
    answers = [model.predict_one({"a": 1.0}) for _ in range(100)]
    assert sys.getrefcount(label) == before + len(answers)


@pytest.mark.parametrize("w", [1.0, None])
def test_a_missing_label_is_never_taken_for_a_question(w):
    model = trained(GLVQClassifier(), [({"a": 1.0}, 0)])
    with pytest.raises(ValueError, match="the label is None"):
        model.learn_one({"a": 1.0}, None, w)
