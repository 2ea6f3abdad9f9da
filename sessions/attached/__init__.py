"""Agents that run outside larkwatch, and collect their mail by calling the watch tool."""
