"""Chooses a space by comparing fits."""
