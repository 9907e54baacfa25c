"""Models for many sensors, in one SQLite file."""

from online_lvq.fleet._answer import Answer
from online_lvq.fleet._event import Event
from online_lvq.fleet._fleet import Fleet
from online_lvq.fleet._key_stats import KeyStats
from online_lvq.fleet._question import Question
from online_lvq.fleet._records import ClassStats, Condition, LabelledStretch, Record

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
