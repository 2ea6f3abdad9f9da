"""The cards of `handlers.admin`."""
