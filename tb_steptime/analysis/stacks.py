"""Where Python was, from the recorder's samples."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from ..model.records import Frame, Frames, Stacks
from ..store.run import Run, remembered

_HOOK = re.compile(r"(?<!CallbackList\.)\b(on_\w+_(begin|end)|(before|after)_run)$")
_FRAMES_KEPT = 60  # at each end of a stack
WRAPPER = re.compile(r"(error_handler|wrapper|wrapped|wrapped_fn|call_impl|<lambda>)$")


class Flame(Struct):
    name: str
    place: str
    user: bool
    seconds: float = 0
    children: list[Flame] = field(default_factory=list)


class _Sampled(Protocol):
    @property
    def stack(self) -> str | None: ...


@remembered
def _frames(run: Run) -> dict[str, tuple[str | None, Frame]]:
    return {key: one for record in run.records(Frames) for key, one in record.frames.items()}


def frames_of(run: Run, one: _Sampled) -> list[Frame]:
    """Returns a row's stack, from the outermost frame inwards. Older logs have none."""
    known, key = _frames(run), one.stack
    found: dict[str, Frame] = {}
    while key in known and key not in found:
        caller, found[key] = known[key]
        key = caller
    return list(found.values())[::-1]


def while_fetching(run: Run) -> list[Stacks]:
    return [record for record in run.records(Stacks) if record.during == "input"]


def place_of(frame: Frame) -> str:
    return f"{frame[1]}:{frame[2]}"


def callback_in(frames: list[Frame]) -> str | None:
    return next((name for name, *_ in reversed(frames) if _HOOK.search(name)), None)


def flame(samples: Iterable[Stacks]) -> Flame | None:
    root = Flame("all", "", False)
    nodes: dict[tuple[int, str, str], Flame] = {}
    for record in samples:
        for frames, ns in record.stacks:
            node = root
            root.seconds += ns / 1e9
            for frame in _folded(frames):
                key = id(node), frame[0], place_of(frame)
                if key not in nodes:
                    nodes[key] = Flame(frame[0], frame[1] and place_of(frame), bool(frame[3]))
                    node.children.append(nodes[key])
                node = nodes[key]
                node.seconds += ns / 1e9
    for node in (root, *nodes.values()):
        node.children.sort(key=lambda child: -child.seconds)
    return root if root.seconds else None


def _folded(frames: list[Frame]) -> list[Frame]:
    """Replaces the middle of a very deep stack, as of a recursion, with one frame that says so."""
    if len(frames) <= 2 * _FRAMES_KEPT + 1:
        return frames
    gap: Frame = (f"({len(frames) - 2 * _FRAMES_KEPT:,} frames left out)", "", 0, False)
    return [*frames[:_FRAMES_KEPT], gap, *frames[-_FRAMES_KEPT:]]


class Culprit(NamedTuple):
    function: str
    where: str | None
    calls: str | None
    """The library function that it mostly called."""
    hook: str | None
    """The callback that the function ran under, unless the function is that callback."""
    share: float


def culprit(samples: Iterable[Stacks]) -> Culprit | None:
    """Returns the function that has the most time as the innermost frame of the user's code.

    A script's main loop would always win, so each of its lines counts separately, under the name of
    the function that the line calls.
    """
    suspects: dict[tuple[str, str], Counter[Culprit]] = defaultdict(Counter)
    for record in samples:
        for frames, ns in record.stacks:
            if frames:
                key, suspect = _suspect(frames)
                suspects[key][suspect] += ns
    total = sum(lines.total() for lines in suspects.values())
    if not total:
        return None
    lines = max(suspects.values(), key=Counter.total)
    return lines.most_common(1)[0][0]._replace(share=lines.total() / total)


def _suspect(frames: list[Frame]) -> tuple[tuple[str, str], Culprit]:
    hook = callback_in(frames)
    at = max((index for index, frame in enumerate(frames) if frame[3]), default=None)
    if at is None:
        return (hook or frames[-1][0], ""), Culprit(hook or frames[-1][0], None, None, None, 0)
    name, place = frames[at][0], place_of(frames[at])
    below = [frame[0] for frame in frames[at + 1 :] if not WRAPPER.search(frame[0])]
    if hook in below:  # a library's own callback, under the user's call of `fit`
        return (hook, ""), Culprit(hook, place, None, None, 0)
    if name in ("<module>", "main"):
        return (name, place), Culprit(below[0] if below else name, place, None, None, 0)
    outer = hook if hook != name else None
    return (name, frames[at][1]), Culprit(name, place, next(iter(below), None), outer, 0)
