"""Fuzzy c-means. `fit.py` alternates the two of `updates.py`, by way of `passes.py`."""
