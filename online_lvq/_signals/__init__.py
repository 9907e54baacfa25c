"""From raw readings to windows of named features."""
