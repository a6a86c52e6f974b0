"""What each finding claims, beside what its fix really saved in the stored logs."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tests.cases.packing import unpack
from tests.cases.project import Trial
from tests.cases.table import FAULTY

from .measure import header, row


def claimed_and_saved() -> None:
    header("script", "finding", "claimed", "the cure saves", "the patch saves", "error")
    for name, case in FAULTY.items():
        with tempfile.TemporaryDirectory() as home:
            folder = unpack(name, Path(home))
            trials = {variant: Trial.at(folder / variant) for variant in case.variants}
            plain = trials.pop("plain")
            first = plain.run.findings[0]
            saved = {variant: plain.seconds - one.seconds for variant, one in trials.items()}
        if saved and first.cost_s:
            shown = [
                f"{saved[each]:.1f} s" if each in saved else "" for each in ("cured", "patched")
            ]
            error = first.cost_s / saved.get("cured", saved.get("patched")) - 1
            row(f"`{name}`", f"`{first.id}`", f"{first.cost_s:.1f} s", *shown, f"{error:+.0%}")
