"""When a profile was taken that doesn't say so itself, as none did before TensorFlow 2.17."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from .clocks import SECOND
from .log import Log
from .records import Profiled, select

_STAMP = re.compile(r"plugins/profile/(\d{4})[_-](\d\d)[_-](\d\d)_(\d\d)[_-](\d\d)[_-](\d\d)")
_QUARTER_HOUR = 900 * SECOND
_TIME_ZONES = range(14 * 4, -12 * 4 - 1, -1)  # in quarters of an hour east of Greenwich
_WRITING = 10 * SECOND  # from naming a profile's folder until its last file is written


class Date(NamedTuple):
    clock: int
    """What to add to the profile's own times."""
    exact: bool


class Evidence(NamedTuple):
    """What the other files of a run say about its time."""

    logged: list[tuple[int, int]]
    """The first and the last event of each event file."""
    profiles: list[Profiled]
    modified: Mapping[str, int]
    """By path."""

    @classmethod
    def of(cls, logs: Iterable[Log], modified: Mapping[str, int]) -> Evidence:
        logs = [log for log in logs if log.times]
        return cls(
            [(min(log.times), max(log.times)) for log in logs],
            [profile for log in logs for profile in select(log.records, Profiled)],
            modified,
        )

    def date(self, source: str, last: int) -> Date | None:
        """For the profile in the file `source`, which ends at `last` on its own clock."""
        folder = posixpath.dirname(source)
        for profile in self.profiles:
            if profile.start and folder.endswith(profile.path):
                return Date(profile.start, exact=True)
        saved = self._saved(source)
        return None if saved is None else Date((saved - last) // 1000 * 1000, exact=False)

    def _saved(self, source: str) -> int | None:
        """A profile's folder is named for the second in which it was saved, in some time zone."""
        found = _STAMP.search(source)
        try:
            named = datetime.strptime("".join(found.groups()) if found else "", "%Y%m%d%H%M%S")
        except ValueError:
            return None
        stamp = int(named.replace(tzinfo=timezone.utc).timestamp()) * SECOND
        seconds = [stamp - zone * _QUARTER_HOUR for zone in _TIME_ZONES]
        fitting = [
            second
            for second in seconds
            if any(a - SECOND <= second < b + _QUARTER_HOUR - SECOND for a, b in self.logged)
        ]
        modified = self.modified.get(source, 0)
        for second in fitting:
            if second <= modified < second + _WRITING:  # so no copy or checkout has changed it
                return min(modified, second + SECOND)
        # In a long run several zones fit. Profiles are mostly taken early.
        return fitting[0] + SECOND // 2 if fitting else None
