"""Index models for a right-censored response."""
