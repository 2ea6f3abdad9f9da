"""Tells an event's story from what was stored about it."""
