"""Chat messages in the shapes of real senders' default templates. The words are invented, and model-labelled."""
