"""Confines the processes that we start. `mechanisms.confine` is the entry point."""
