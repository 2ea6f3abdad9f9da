"""Watched groups' alerts, and the reading of chat history for messages that brought no event."""
