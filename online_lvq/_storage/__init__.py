"""Stored forms of a model, which docs/formats.md describes."""
