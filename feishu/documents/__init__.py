"""A document's blocks: reading them as Markdown, and preparing them to be written. No I/O."""

from feishu.documents.markdown import Section, Tree

__all__ = ["Section", "Tree"]
