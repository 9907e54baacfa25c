"""Telling people of trouble (docs/notifications.md). Start at `notifier.py`."""
