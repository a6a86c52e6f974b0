"""Numbers and names as people read them. The tab must pass `tests/model/units.json` too."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

_PREFIXES = {"P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3}
# Controls, surrogates, line and paragraph separators, and Unicode's Bidi_Control characters.
_STEERING = re.compile(
    r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)


def duration(seconds: float) -> str:
    """`850 ns`, `1.2 ms`, `17.5 s`, `7 min 48 s`, `2 h 5 min`."""
    if abs(seconds) < 5e-10:
        return "0 s"
    if seconds < 0:
        return "-" + duration(-seconds)
    if seconds >= 3599.5:
        return "{} h {} min".format(*divmod(int(seconds / 60 + 0.5), 60))
    if seconds >= 59.95:
        return "{} min {} s".format(*divmod(int(seconds + 0.5), 60))
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6}) or f"{_fixed(seconds * 1e9, 0)} ns"


def size(count: float) -> str:
    return (_scaled(count, _PREFIXES) or f"{_fixed(count, 0)} ") + "B"


def flops(count: float) -> str:
    return (_scaled(count, _PREFIXES) or f"{_fixed(count, 0)} ") + "FLOP"


def percent(share: float) -> str:
    """It never rounds something down to nothing."""
    return "<0.1%" if 0 < share < 0.001 else f"{_fixed(share * 100, int(0 < abs(share) < 0.095))}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, most: int) -> str:
    """Cuts out the middle, since similar names tend to differ at the end."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"


def printable(text: str) -> str:
    """Escapes what would steer a terminal, break a line or reorder it. Names come from files."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_json(text: str) -> str:
    """The same for indented JSON, whose values stay as they are."""
    return _STEERING.sub(lambda at: "\n" if at[0] == "\n" else f"\\u{ord(at[0]):04x}", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _scaled(value: float, units: dict[str, float]) -> str | None:
    """`value` in the largest of `units` that it fills."""
    for unit, scale in units.items():
        if abs(value) >= 0.9995 * scale:
            return f"{_fixed(value / scale, int(abs(value / scale) < 99.95))} {unit}"
    return None


def _fixed(value: float, decimals: int) -> str:
    """A half is rounded away from zero, as JavaScript does it."""
    is_half = value * 2 ** (decimals + 1) % 2 == 1  # no other float lies exactly between two
    return f"{math.nextafter(value, 2 * value) if is_half else value:.{decimals}f}"


def ranks(numbers: Sequence[int]) -> str:
    """As "rank 1", "ranks 0 and 2", or "ranks 0, 1, 2 and 509 more"."""
    *others, last = (
        map(str, numbers)
        if len(numbers) < 5
        else (*map(str, numbers[:3]), f"{len(numbers) - 3:,} more")
    )
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"
