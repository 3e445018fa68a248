"""Saves fitted values as plain states, and opens the states of every released format."""

from condist.storage.records import Record
from condist.storage.states import State

__all__ = ["Record", "State"]
