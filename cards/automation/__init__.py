"""The cards of `handlers.automation`."""
