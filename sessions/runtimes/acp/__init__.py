"""The `acp` runtime: any agent that speaks the Agent Client Protocol, as one child process per session.

Import nothing here: threads import the presets while `agent.py` may be loading in another (see `core/imports.py`).
"""
