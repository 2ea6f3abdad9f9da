"""`doctor --full`: a self-test on the tenant. `run.py` has its course."""
