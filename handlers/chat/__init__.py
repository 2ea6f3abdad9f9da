"""Handles a person's message: checks their access, finds its session and posts it to the mailbox."""
