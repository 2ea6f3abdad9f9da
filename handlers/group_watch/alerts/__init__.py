"""Alerts: every new topic in a watched group gets an agent's first look."""
