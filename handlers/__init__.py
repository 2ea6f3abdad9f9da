"""What to do about each event, click and operation. Each package declares its features in `features.py`."""
