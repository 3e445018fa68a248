"""Regression trees as plain arrays, and the features and tasks that all learners share."""
