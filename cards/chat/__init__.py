"""The cards of `handlers.chat`."""
