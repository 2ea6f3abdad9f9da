"""The built-in agent, on any OpenAI-compatible endpoint. It is slow to import, so import it off the loop.

pydantic-ai speaks to the model and knows the vendors' quirks. The loop around it is ours, because the history
must stay valid wherever a turn is cut off, and because the library's own loop looks for updates online.
"""

from sessions.runtimes.model.warm_up import warm_up

warm_up()
