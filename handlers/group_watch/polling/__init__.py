"""Polls watched groups' history, because other apps' messages often bring no event."""
