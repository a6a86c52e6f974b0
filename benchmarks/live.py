"""One refresh of a live run that has been watched for an hour, and for a day."""

from __future__ import annotations

import shutil
import statistics
import time
from pathlib import Path

from tb_steptime.analysis import steps
from tb_steptime.formats.io.cache import Cache
from tb_steptime.store.library import Library
from tb_steptime.views.overview import overview
from tests import builders

from .inputs import HOME
from .measure import header, row

STEPS_A_SECOND, POLL_S = 10, 5
_WATCHED = 720  # polls. The log's start is read at once, as if the tab had been opened later.


class _Writer:
    """Writes what the recorder writes, ending now."""

    def __init__(self, directory: Path, seconds: int) -> None:
        self._now = round(time.time()) - builders.T0 - seconds
        self._log, self._number = builders.EventFile(directory / "steptime", start=self._now), 0
        self._log.records(self._now, {"type": "process", "start": builders.ns(self._now)})

    def train(self, seconds: int) -> None:
        for _ in range(seconds):
            start, numbers = (
                builders.ns(self._now),
                range(self._number, self._number + STEPS_A_SECOND),
            )
            columns = {"kind": "train", "name": "step", "count": 1, "traced": 0}
            timed = {name: [value] * len(numbers) for name, value in columns.items()}
            timed["start"] = [start + at * 10**9 // STEPS_A_SECOND for at in range(len(numbers))]
            timed["duration_ns"] = [90_000_000 + n * 7919 % 9_000_000 for n in numbers]
            self._now, self._number = self._now + 1, numbers.stop
            records = [{"type": "steps", "number": list(numbers), **timed}]
            records.append(
                {
                    "type": "sample",
                    "time": start,
                    "rss_bytes": 10**9,
                    "cpu_ns": self._number * 10**8,
                }
            )
            if self._now % 60 == 0:
                rows = [["train", 10**10, f"train.py:{line}", "main", "ops"] for line in range(6)]
                period = {"start": start - 59 * 10**9, "duration_ns": 60 * 10**9}
                records.append({"type": "lines", **period, "rows": rows})
            self._log.records(self._now, *records)


def _refresh_after(hours: int) -> tuple[float, float]:
    """The median seconds to read one poll's records, and to answer from them."""
    home = HOME / "live"
    shutil.rmtree(home, ignore_errors=True)
    writer = _Writer(home / "run", 3600 * hours)
    writer.train(3600 * hours - _WATCHED * POLL_S)
    library = Library([(None, str(home / "run"))], cache=Cache(str(home / "cache")))
    reading, answering = [], []
    for left in reversed(range(_WATCHED)):
        writer.train(POLL_S)
        began = time.perf_counter()
        library.scan()
        library.update(["run"])
        reading.append(time.perf_counter() - began)
        if left < 7:
            run = library.follower("run").run()
            overview(run), steps.series(run)
            answering.append(time.perf_counter() - began - reading[-1])
    assert len(run.steps) == 3600 * hours * STEPS_A_SECOND
    return statistics.median(reading[-7:]), statistics.median(answering)


def after_a_day() -> None:
    header("the run so far", "reading what is new", "analysing the whole run")
    for hours in (1, 6, 24):
        times = (f"{seconds * 1e3:.0f} ms" for seconds in _refresh_after(hours))
        row(f"{hours} h, {3600 * hours * STEPS_A_SECOND:,} steps", *times)
