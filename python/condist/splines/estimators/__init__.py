"""The estimators: they read arguments, hold one fit, and answer questions from it."""
