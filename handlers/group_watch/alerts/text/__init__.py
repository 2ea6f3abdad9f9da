"""Reads an alert from a chat message's text, and compares two such alerts. No I/O."""
