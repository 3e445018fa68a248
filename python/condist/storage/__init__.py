"""Saves fitted values as plain states, and opens the states of every released format."""

from condist.storage.migrations import State
from condist.storage.records import Record

__all__ = ["Record", "State"]
