"""Numbers and names as people read them."""

from __future__ import annotations

import re

# Controls, surrogates, line and paragraph separators, and Unicode's Bidi_Control characters.
_STEERING = re.compile(
    r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)


def duration(seconds: float) -> str:
    """`340 µs`, `1.2 ms`, `17.5 s`, `7 min 48 s`, `2 h 5 min`."""
    if seconds < 0:
        return "-" + duration(-seconds)
    if seconds == 0:
        return "0 s"
    if seconds >= 3599.5:
        return "{} h {} min".format(*divmod(round(seconds / 60), 60))
    if seconds >= 59.95:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * scale:
            return f"{_digits(seconds / scale)} {unit}"
    return f"{_digits(seconds * 1e6)} µs"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= 0.9995 * scale:
            return f"{_digits(count / scale)} {unit}"
    return f"{count:.0f} B"


def flops(count: float) -> str:
    for prefix, scale in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * scale:
            return f"{_digits(count / scale)} {prefix}FLOP"
    return f"{count:.0f} FLOP"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < abs(share) < 0.095 else f"{share:.0%}"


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


def _digits(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:.1f}"
