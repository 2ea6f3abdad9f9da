"""The cards of `handlers.im_tools`."""
