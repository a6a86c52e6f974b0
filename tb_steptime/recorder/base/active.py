"""The frameworks in this process, the backend that runs the model, and what is not recorded."""

from __future__ import annotations

import sys
from typing import Sequence

from ... import redaction
from .backend import Backend
from .framework import Framework
from .guard import guarded

_MOST_CHARACTERS = 4000

frameworks: Sequence[Framework] = ()
backend = Backend()
backends: dict[str, Backend] = {}
versions: dict[str, str] = {}
gaps: list[tuple[str, str]] = []
"""What cannot be recorded in this process, as (topic in the report, message)."""

_warned = False


def get_backend() -> Backend:
    return backend


def add_backend(imported: Backend) -> None:
    """Registers a backend, or replaces the one of that name.

    The first one is the default, which is only a guess: a script may import a framework just to
    load data or write logs.
    """
    global backend
    backends[imported.name] = imported
    if backend.name in ("", imported.name):
        backend = imported


def use_backend(name: str) -> None:
    """Selects the backend that runs the model."""
    global backend
    backend = backends.get(name, backend)


def say(text: str, always: bool = False) -> None:
    """Prints a warning, but as a rule only the first in each process. The log has them all."""
    global _warned
    if always or not _warned:
        _warned = True
        with guarded():  # stderr is closed, or on the same full disk
            print(f"tb-steptime: {text}. Training goes on.", file=sys.stderr)


def cannot_record(topic: str, text: str, aloud: bool = True) -> None:
    """Makes the report say what is missing, under a topic: steps, layers, saves or pipeline."""
    if (topic, text) not in gaps:
        gaps.append((topic, text))
    if aloud:
        say(text)


def describe(error: BaseException) -> str:
    """An error's type, and as much more as cannot be a secret."""
    text = type(error).__name__
    with guarded():
        text = f"{text}: {str(error)[:_MOST_CHARACTERS]}"
    return redaction.error(text)
