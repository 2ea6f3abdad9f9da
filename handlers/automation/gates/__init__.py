"""Gates: a schedule runs only when a saved query has a new result."""
