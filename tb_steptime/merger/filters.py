"""Leaving events out on request."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import Any

import msgspec

from ..errors import StepTimeError
from ..formats.chrome.events import Event, decode_events, encode, to_ns
from ..model.nesting import enclosing


@lru_cache(maxsize=1)
def compile_jq(source: str) -> Any:
    import jq

    try:
        return jq.compile(source)
    except ValueError as error:
        reason = str(error).splitlines()[0].removeprefix("jq: error: ").rstrip(":")
        raise StepTimeError(f"jq filter: {reason}") from None


def apply_jq(events: list[Event], source: str) -> list[Event]:
    """Runs a jq filter. Unchanged events are kept as they were, since jq rounds long numbers."""
    program, kept, changed = (
        compile_jq(f". as $in | [({source}\n)] | if . == [$in] then 0 else . end"),
        [],
        [],
    )
    try:
        outputs = program.input_text(b"\n".join(map(encode, events)).decode()).all()
    except ValueError as error:
        raise StepTimeError(f"jq filter: {str(error).splitlines()[0]}") from None
    for event, output in zip(events, outputs, strict=False):
        if output == 0:
            kept.append(event)
        else:
            changed += [value for value in output if value is not None]
    try:
        return kept + decode_events(encode(changed))
    except msgspec.DecodeError:
        raise StepTimeError(
            "jq filter: it must give events; to test them, write select(CONDITION)"
        ) from None


def drop_short(events: list[Event], shortest: int) -> list[Event]:
    """Drops complete events below a duration, and the arrows that touched them."""
    spans: dict[Any, list[Event]] = defaultdict(list)
    arrows: dict[Any, list[Event]] = defaultdict(list)
    for event in events:
        if event.ts is not None and event.ph in ("X", "s", "t", "f"):
            (spans if event.ph == "X" else arrows)[event.pid, event.tid].append(event)
    broken = set()
    for lane, mine in arrows.items():
        starts = [to_ns(span.ts) for span in spans[lane]]
        ends = [to_ns(span.ts) + to_ns(span.dur or 0) for span in spans[lane]]
        holders = enclosing(starts, ends, [to_ns(arrow.ts) for arrow in mine])
        for arrow, holder in zip(mine, holders, strict=True):
            if holder is not None and ends[holder] - starts[holder] < shortest:
                broken.add((str(arrow.cat), arrow.id))
    return [
        event
        for event in events
        if not (event.ph == "X" and to_ns(event.dur or 0) < shortest)
        and not (event.ph in ("s", "t", "f") and (str(event.cat), event.id) in broken)
    ]
