"""The message bodies that `handlers.delivery` sends."""
