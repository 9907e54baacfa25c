"""One model for each sensor, in one SQLite file."""

from online_lvq.fleet._fleet import Fleet
from online_lvq.fleet._monitor import KeyStats

__all__ = ["Fleet", "KeyStats"]
