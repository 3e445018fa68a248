"""Turns held-out indexes and their responses into forecasts that hold for new rows."""
