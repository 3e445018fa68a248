"""Regression trees as plain arrays, and the features on which they split."""
