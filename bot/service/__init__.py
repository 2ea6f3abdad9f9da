"""Runs the server as a user's service, under systemd or launchd."""
