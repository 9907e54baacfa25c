"""Models for many sensors, in one SQLite file."""

from online_lvq.fleet._answer import Answer
from online_lvq.fleet._fleet import Fleet
from online_lvq.fleet._monitor import KeyStats

__all__ = ["Answer", "Fleet", "KeyStats"]
