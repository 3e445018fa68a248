"""The hour, the weekday and the season of a date."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from condist._typing import Floats
from condist.data.columns import Column
from condist.storage import Record

#: By name, the period in days and the most harmonics. Three fit any seven weekdays.
CYCLES = {"time of day": (1.0, 12), "weekday": (7.0, 3), "season": (365.2425, 6)}
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Calendar(Record, kind="calendar"):
    #: The names of the cycles, each with the number of harmonics that the dates resolve.
    cycles: tuple[tuple[str, int], ...] = ()
    #: A time zone's name, or its fixed distance from UTC in days.
    zone: str | float = 0.0

    @classmethod
    def of(cls, days: Floats, column: Column) -> Self:
        """The cycles that the dates go through once, and sample more than twice in a period."""
        if len(distinct := np.unique(days)) < 2:
            return cls()
        step = np.median(np.diff(distinct))
        cycles = tuple(
            (name, min(most, round(period / step) // 2))
            for name, (period, most) in CYCLES.items()
            if np.ptp(distinct) + 2 * step >= period and round(period / step) > 2
        )
        return cls(cycles, _zone_of(column))

    def phases(self, days: Floats) -> Floats:
        """How far each date is through each cycle, in local time, with a row for each cycle."""
        local = days + self._offsets(days) if self.cycles else days
        # The nudge keeps a midnight that rounding has moved on its own day.
        whole = np.floor(local + 1e-9)
        times = [
            np.maximum(local - whole, 0).round(9) if name == "time of day" else whole
            for name, _ in self.cycles
        ]
        periods = [[CYCLES[name][0]] for name, _ in self.cycles]
        return np.reshape(times and np.mod(times, periods) / periods, (len(times), len(days)))

    def harmonics(self, days: Floats) -> list[Floats]:
        """For each cycle, rows of cosines and then of sines, which shrink with their frequency."""
        waves = []
        for phases, (_, count) in zip(self.phases(days), self.cycles, strict=True):
            orders = np.arange(1, count + 1)[:, None]
            angles = 2 * np.pi * orders * phases
            waves.append(np.vstack([np.cos(angles) / orders, np.sin(angles) / orders]))
        return waves

    def _offsets(self, days: Floats) -> Floats | float:
        if not isinstance(self.zone, str):
            return self.zone
        # Clocks change on the hour, and Python's dates end in the year 9999.
        hours, places = np.unique(np.floor(24 * days.clip(-1e5, 1e6) + 1e-6), return_inverse=True)
        zone = ZoneInfo(self.zone)
        moments = ((_EPOCH + timedelta(hours=hour)).astimezone(zone) for hour in hours.tolist())
        return np.array([_in_days(moment) for moment in moments])[places]


def _zone_of(column: Column) -> str | float:
    """That of the column's type, or else of its first date."""
    if column.zone is not None:
        is_fixed = column.zone.removeprefix("UTC")[:1] in ("+", "-")
        return _in_days(datetime.strptime(column.zone[-6:], "%z")) if is_fixed else column.zone
    first: Any = next((cell for cell in column.values[:1].tolist()), None)
    if isinstance(first, str) and len(first.strip()) > len("2000-01-01T00"):
        first = datetime.fromisoformat(first.strip())
    zone: tzinfo | None = getattr(first, "tzinfo", None)
    return 0.0 if zone is None else getattr(zone, "key", None) or _in_days(first)


def _in_days(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()) / timedelta(days=1)
