"""Sends what is in the outbox: its worker, and the senders for chats, Slack and Discord."""
