"""Where Python was, from the recorder's samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from ..model.records import Frame, Stacks


class Flame(Struct):
    name: str
    place: str
    user: bool
    seconds: float = 0
    children: list[Flame] = field(default_factory=list)


def place_of(frame: Frame) -> str:
    return f"{frame[1]}:{frame[2]}"


def flame(samples: Iterable[Stacks]) -> Flame | None:
    root = Flame("all", "", False)
    nodes: dict[tuple[int, str, str], Flame] = {}
    for record in samples:
        for frames, ns in record.stacks:
            node = root
            root.seconds += ns / 1e9
            for frame in frames:
                key = id(node), frame[0], place_of(frame)
                if key not in nodes:
                    nodes[key] = Flame(frame[0], place_of(frame), bool(frame[3]))
                    node.children.append(nodes[key])
                node = nodes[key]
                node.seconds += ns / 1e9
    for node in (root, *nodes.values()):
        node.children.sort(key=lambda child: -child.seconds)
    return root if root.seconds else None


class Culprit(NamedTuple):
    function: str
    where: str | None
    calls: str | None
    """The function that it mostly called."""
    share: float


def culprit(samples: Iterable[Stacks]) -> Culprit | None:
    """The innermost function of the user's that holds most of the time.

    Where that only called into a library, as a script's main loop does, it is what it called.
    """
    root = flame(samples)
    if root is None:
        return None
    time: Counter[tuple[str, str]] = Counter()
    lines: dict[tuple[str, str], Counter[tuple[str, str | None]]] = {}

    def visit(node: Flame, user: Flame | None, callee: str | None) -> None:
        user, callee = (node, None) if node.user else (user, callee or node.name or None)
        if _is_hook(node) and not node.user:
            callee = node.name
        own = node.seconds - sum(child.seconds for child in node.children)
        if own > 1e-9:
            # Each line of a main loop is a suspect of its own.
            name, place = (user.name, user.place) if user else (node.name, "")
            key = name, place if name in _LOOPS else place.rpartition(":")[0]
            time[key] += own  # type: ignore[assignment]
            lines.setdefault(key, Counter())[place, callee] += own  # type: ignore[assignment]
        for child in node.children:
            visit(child, user, callee)

    for top in root.children:
        visit(top, None, None)
    if not time:
        return None
    key, seconds = time.most_common(1)[0]
    (place, callee), _ = lines[key].most_common(1)[0]
    if key[0] in _LOOPS and callee:
        return Culprit(callee, place or None, None, seconds / root.seconds)
    return Culprit(key[0], place or None, callee, seconds / root.seconds)


_LOOPS = ("<module>", "main")


def _is_hook(node: Flame) -> bool:
    """A callback's or a session hook's method, as opposed to the list that calls it."""
    owner, _, method = node.name.rpartition(".")
    return method.startswith(("on_", "after_run", "before_run")) and owner != "CallbackList"
