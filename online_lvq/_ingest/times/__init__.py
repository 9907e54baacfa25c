"""The time in users' files."""
