"""Models for many sensors, in one SQLite file. Start at `_pipeline.py`."""

from online_lvq.fleet._fleet import Fleet
from online_lvq.fleet._records import (
    Answer,
    ClassStats,
    Condition,
    Event,
    KeyStats,
    LabelledStretch,
    Question,
    Record,
)

__all__ = [
    "Answer",
    "ClassStats",
    "Condition",
    "Event",
    "Fleet",
    "KeyStats",
    "LabelledStretch",
    "Question",
    "Record",
]
