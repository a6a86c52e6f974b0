"""XLA: the user's line behind an instruction, from the stack that JAX gave it."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from .schema import text

_LIBRARY = re.compile(r"[/\\]((site|dist)-packages|lib[/\\]python[\d.]+|tb_steptime)[/\\]|^<|^$")


def line_of(metadata: Any, stacks: Any) -> str:
    """`stacks` is the module's index of frames, which counts from 1. Older versions have none."""
    places: list[tuple[Any, int]] = []
    number = metadata.frame
    with suppress(IndexError):  # a damaged index, which may also have a circle
        while number and len(places) < len(stacks.frames):
            frame = stacks.frames[number - 1]
            place, number = stacks.places[frame.place - 1], frame.parent
            places.append((stacks.files[place.file - 1], place.line))
    for file, line in (*places, (metadata.file, metadata.line)):
        if not _LIBRARY.search(text(file)):
            return f"{text(file)}:{line}"
    return ""
