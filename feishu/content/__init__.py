"""A message's content as text that an agent can read. No I/O, and odd content never raises."""

from feishu.content.text import lacks_words, needs_fetch, preview_text, text_of

__all__ = ["lacks_words", "needs_fetch", "preview_text", "text_of"]
