"""Finding the stretches that are most worth a label. Start at `choosing.py`."""
