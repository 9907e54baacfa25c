"""Learning vector quantisation for data streams, behind River's API."""

from online_lvq._json import to_json
from online_lvq._native.cache import warmup
from online_lvq.checkpoint import CheckpointError, from_bytes, load
from online_lvq.detector import AnomalyExplanation, LVQDetector
from online_lvq.explain import Explanation, Prototype
from online_lvq.fleet import (
    Answer,
    ClassStats,
    Condition,
    Event,
    Fleet,
    KeyStats,
    LabelledStretch,
    Question,
    Record,
)
from online_lvq.glvq import GLVQClassifier
from online_lvq.lmlvq import LMLVQClassifier
from online_lvq.signals import SignalClassifier, Window

__version__ = "0.3.0"
__all__ = [
    "AnomalyExplanation",
    "Answer",
    "CheckpointError",
    "ClassStats",
    "Condition",
    "Event",
    "Explanation",
    "Fleet",
    "GLVQClassifier",
    "KeyStats",
    "LMLVQClassifier",
    "LVQDetector",
    "LabelledStretch",
    "Prototype",
    "Question",
    "Record",
    "SignalClassifier",
    "Window",
    "from_bytes",
    "load",
    "to_json",
    "warmup",
]
