"""An adapter for each format. It has `recognises` and `read`, does no I/O, and is listed in `recognition.py`."""
