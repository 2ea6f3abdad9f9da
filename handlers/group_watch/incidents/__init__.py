"""Incidents: what monitors report, kept as one card each."""
