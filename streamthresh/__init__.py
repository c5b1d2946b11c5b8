"""Keeps a siamese network's match threshold right on a live stream, with no labels."""

__version__ = "0.1.0"
