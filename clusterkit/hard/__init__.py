"""k-means: the exact assignment, its screens, the batch loop, the online phase and refine."""
