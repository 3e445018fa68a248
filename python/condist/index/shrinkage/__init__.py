"""Penalties and sign constraints on a linear index, and their choice on held-out rows."""
