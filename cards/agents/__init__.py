"""The cards of `handlers.agents`."""
