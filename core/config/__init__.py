"""The settings: their models, where their values come from, and how mistakes are reported."""
