"""Judging a clustering: silhouettes, criteria, the choice of k, and agreement with other labels."""
