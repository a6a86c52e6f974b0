"""Finds the logs of runs that have not begun to train, which are not in their directory yet."""

from __future__ import annotations

import os
from pathlib import PurePosixPath

from ...model.runs import STARTING
from .names import on_disk


def folders_for(directory: str) -> list[str]:
    """The folders above a local directory that hold logs on their way into it."""
    path = PurePosixPath(directory)
    folders = (str(above / STARTING / path.relative_to(above)) for above in path.parents)
    return [folder for folder in folders if os.path.isdir(on_disk(folder))]
