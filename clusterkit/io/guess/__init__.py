"""Guesses about a file: its kind, its layout and its columns."""
