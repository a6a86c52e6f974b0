"""What trials have proven, as a diff."""

from __future__ import annotations

import os
from typing import Literal

from ..edits.diff import unified
from ..model import records
from ..reports import patch
from ..store.run import Run
from .candidates import Version
from .outcome import Outcome, Saving, Verification


def verification(
    run: Run,
    version: Version,
    outcomes: list[Outcome],
    saving: Saving | None,
    stopped: Literal["time", "interrupt"] | None,
    directory: str | None,
) -> tuple[Verification, bytes]:
    """All outcomes, and the diff of the verified edits. It applies in `directory` if it can."""
    start = next((one.started_in for one in run.records(records.Process)), None)
    changed = [path for path, data in version.originals.items() if version.patched(path) != data]
    base = patch.base_of(changed, os.path.realpath(start or "."), directory) if changed else None
    diff = b"".join(
        unified(os.path.relpath(path, base), version.originals[path], version.patched(path))
        for path in sorted(changed)
    )
    notes = [[one.title, " ".join(one.sentences())] for one in outcomes if one.status == "verified"]
    text = patch.with_header(diff, base or "", notes)
    return Verification(
        edits=outcomes,
        saving=saving,
        settings=list(version.settings.values()),
        diff=text.decode(errors="backslashreplace"),
        directory=base,
        stopped=stopped,
    ), text
