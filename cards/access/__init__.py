"""The cards of `handlers.access`."""
