"""Maximises a concave log-likelihood, and chooses its penalty."""
