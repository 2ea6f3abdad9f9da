"""The cards of `handlers.workspace`."""
