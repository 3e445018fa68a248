"""Finds the direction of a linear index."""
