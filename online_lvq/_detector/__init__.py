"""The engine of `LVQDetector`."""
