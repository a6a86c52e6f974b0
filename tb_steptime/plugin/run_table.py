"""The table of runs. Its rows are computed in the background, and only while it is on screen."""

from __future__ import annotations

import logging
import time

from ..store.library import Library
from ..views.overview import RunRow, run_row
from .chore import Chore

_PATIENCE = 0.4  # seconds that a request waits for rows
_ABANDONED = 5  # seconds without a request, after which the work stops
_logger = logging.getLogger("tb_steptime")


class RunTable:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._chore = Chore(self._update)
        self._rows: dict[str, tuple[object, RunRow]] = {}  # each with the files it was made from
        self._asked = 0.0

    def rows(self) -> list[RunRow]:
        self._asked = time.monotonic()
        self._chore.nudge(_PATIENCE)
        known = self._rows
        return [known[name][1] if name in known else RunRow(name) for name in self._library.names()]

    def _update(self) -> None:
        for name in sorted(self._library.names(), key=self._rows.__contains__):
            found = self._library.listing(name)
            if found is None or time.monotonic() - self._asked > _ABANDONED:
                continue
            listing = found[1]
            files = listing.readable, listing.checkpoint_files, len(listing.errors)
            before, row = self._rows.get(name, (None, RunRow(name)))
            if files == before and not row.live:
                continue
            try:
                row = run_row(self._library.read_once(name, listing))
            except Exception as error:  # one run must not hide the others
                _logger.exception("Step Time could not read the run %s", name)
                row = RunRow(name, state="failed", finding=f"Could not be read: {error}")
            self._rows[name] = files, row
