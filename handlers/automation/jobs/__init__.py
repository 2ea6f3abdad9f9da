"""Automation jobs: approved scripts that run in place of an agent's turn."""
