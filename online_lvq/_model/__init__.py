"""The classifier: its settings, its state, and the calls that read and change it."""
