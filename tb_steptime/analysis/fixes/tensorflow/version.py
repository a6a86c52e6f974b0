"""Which TensorFlow a run had."""

from __future__ import annotations

from ....model import records
from ....store.run import Run


def version(run: Run) -> tuple[int, ...]:
    """Major and minor; empty if unknown."""
    versions = records.framework_versions(run.records(records.Frameworks))
    return tuple(
        int(part) for part in versions.get("tensorflow", "").split(".")[:2] if part.isdecimal()
    )
