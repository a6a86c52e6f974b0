"""What each finding claims, beside what its fix really saves."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tests.analysis.faults import FAULTY, faults, training_seconds
from tests.workloads.recordings import load, record

from .measure import header, row


def claimed_and_saved() -> None:
    header("planted fault", "finding", "claimed", "saved by the fix", "error")
    for name, case in FAULTY.items():
        if case.finding == "memory-growth":  # it claims no time
            continue
        with tempfile.TemporaryDirectory() as home:
            faulty = load(record(Path(home, "faulty"), case.stack, case.command))
            fixed = load(record(Path(home, "fixed"), case.stack, [*case.command, "--fixed"]))
            first, saved = faults(faulty)[0], training_seconds(faulty) - training_seconds(fixed)
        row(
            name,
            f"`{first.id}`",
            f"{first.cost_s:.1f} s",
            f"{saved:.1f} s",
            f"{first.cost_s / saved - 1:+.0%}",
        )
