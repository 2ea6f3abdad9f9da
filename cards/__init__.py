"""Builds Feishu card JSON 2.0 from typed view models. No I/O."""
