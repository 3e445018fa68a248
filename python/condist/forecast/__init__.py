"""The one way from a fitted model to its answers."""
