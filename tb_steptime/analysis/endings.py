"""The words for how a process ended."""

from __future__ import annotations

from collections.abc import Sequence

from ..store.run import Ending


def who(ending: Ending) -> str:
    if ending.is_resumed:
        return f"In an earlier attempt, {ending.who}" if ending.who else "An earlier attempt"
    return ending.who[0].upper() + ending.who[1:] if ending.who else "The run"


def when(ending: Ending) -> str:
    if ending.step is not None:
        return f"after step {ending.step:,}"
    return "before its first training step" if ending.is_worker else "outside of training"


def place(ending: Ending) -> str:
    return f", at {ending.where}" if ending.where else ""


def also(endings: Sequence[Ending], named: Ending) -> str:
    """A sentence on the processes that fared like the named one, if there are any."""
    others = sum(one is not named for one in endings)
    if not others:
        return ""
    return f" {others:,} other {'process' if others == 1 else 'processes'} did not finish either."
