"""Monitors that post straight to larkwatch: their URLs, and an adapter for each format."""
