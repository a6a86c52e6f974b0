"""What each finding claims, beside what its fix really saves."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tests.analysis.faults import FAULTY, faults, training_seconds
from tests.analysis.field import CASES, Project
from tests.workloads.recordings import load, record

from .measure import header, row


def patched_and_cured() -> None:
    header("script", "finding", "claimed", "the cure saves", "error", "the patch saves")
    for name, case in CASES.items():
        if not (case.patch and case.cure):
            continue
        with tempfile.TemporaryDirectory() as home:
            cured = Project(Path(home), name).record("cured", *case.cure)
            project = Project(Path(home), name, has_cure=False)
            faulty = project.record("faulty")
            project.patch("faulty")
            first, saved = faulty.run.findings[0], faulty.seconds - cured.seconds
            by_patch = faulty.seconds - project.record("patched").seconds
        figures = f"{first.cost_s:.1f} s", f"{saved:.1f} s", f"{first.cost_s / saved - 1:+.0%}"
        row(f"`{name.partition('/')[2]}`", f"`{first.id}`", *figures, f"{by_patch / saved:.0%}")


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
