"""Finds what was said while events could not reach us, and tells the owner of the gap."""
