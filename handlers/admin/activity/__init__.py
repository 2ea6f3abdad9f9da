"""Lists of what the bot has been doing, with `retry` and `dismiss` to put things right."""
