"""Telling people of trouble (docs/alarms.md). Start at `notifier.py`."""
