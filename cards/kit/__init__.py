"""The parts that every card is built from: components, text, markdown and size limits."""
