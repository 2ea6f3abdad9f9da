"""Reloads config.toml in a running server: `requests` asks the nodes, and each does `reading`, then `applying`."""
