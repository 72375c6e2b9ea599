"""Fuzzy c-means: memberships, norms, the loop, and the remedy for poor minima."""
