"""Each session's queue of accepted events, and how they are batched and leased to an agent."""
