"""Hosted agents, which larkwatch runs itself: each batch of mail becomes a turn."""
