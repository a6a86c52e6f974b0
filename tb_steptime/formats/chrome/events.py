"""Events of the Trace Event Format, decoded so that encoding them again loses nothing.

https://docs.google.com/document/d/1CvAClvFfyA5R-PhYUmn5OOQtYMH4h6I0nSsKchNAySU

Times stay in the format's microseconds, as `int` or `float`. A float cannot hold an epoch time to
the nanosecond, so such a time is a `Decimal`: compute with `to_ns`, not with the field. `args`
stays undecoded.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from math import floor
from string import ascii_letters
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from ..io.content import mended
from .strict_json import to_strict

ABSENT = Raw()
FLOATS_BELOW = 1 << 43
"""Up to this many microseconds, about 100 days, each nanosecond has a float of its own."""
Time = int | float | Decimal


class Event(Struct, gc=False, omit_defaults=True):
    """Keys that aren't listed here are fields of a subclass. A null counts as absent."""

    ph: Any = None
    cat: Any = None
    name: Any = None
    pid: Any = None
    tid: Any = None
    ts: Any = None
    dur: Any = None
    id: Any = None
    args: Any = ABSENT


_Time = int | Annotated[float, Meta(gt=-FLOATS_BELOW, lt=FLOATS_BELOW)] | None
_Identifier = int | Annotated[str, Meta(pattern=r"^(?!-?[0-9]+$)")] | None
_PLAIN: dict[str, Any] = {
    "ph": Literal[tuple(ascii_letters)] | None,  # which makes no new string for each event
    **dict.fromkeys(("cat", "name"), str | None),
    **dict.fromkeys(("pid", "tid"), _Identifier),
    **dict.fromkeys(("ts", "dur"), _Time),
    "id": int | str | None,
}
"""The types that profilers write. msgspec checks them on its own, and none needs `_normalise`."""
_decode_keys = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_any = msgspec.json.Decoder().decode
encode = msgspec.json.Encoder(decimal_format="number").encode
REFERENCES = ("bind_id", "id2", "sf", "esf")
"""Less common keys that hold ids. Events that have them get fields of the same name."""
_USUAL_KEYS = frozenset({"bp", "cname", "s", "tdur", "tts"})
"""The keys that most producers add to those of `Event`. Guessing them saves a parse."""
_INTEGER = re.compile(r"-?[0-9]{1,18}$")


def parse(data: bytes, end: int | None = None, lenient: bool = False) -> list[Event]:
    """Decodes events that are separated by commas. Raises what `decode_events` raises.

    `lenient` also accepts what Python and Kineto write: NaN, and control characters in strings.
    """
    array = b"".join([b"[", memoryview(data)[:end], b"]"])
    array = array if array.isascii() else mended(array)
    try:
        return decode_events(array)
    except msgspec.DecodeError as error:
        if not lenient or isinstance(error, msgspec.ValidationError):
            raise
        return decode_events(to_strict(array))


def decode_events(array: bytes) -> list[Event]:
    """Raises `msgspec.ValidationError` for JSON that is not events, `DecodeError` for bad JSON."""
    with suppress(msgspec.ValidationError):
        return _decoder_with(_USUAL_KEYS, is_plain=True)(array)
    try:
        events = _decoder_with(_USUAL_KEYS)(array)
    except msgspec.ValidationError:
        keys = {key for event in _decode_keys(array) for key in event}
        events = _decoder_with(frozenset(keys - set(Event.__struct_fields__)))(array)
    for event in events:
        _normalise(event)
    return events


@lru_cache(maxsize=64)
def _decoder_with(keys: frozenset[str], is_plain: bool = False) -> Callable[[bytes], list[Event]]:
    if any(re.search(r'[\x00-\x1f"\\]', key) for key in keys):
        raise msgspec.ValidationError("an event's key holds a quote or a control character")
    names = {key if key in REFERENCES else f"extra_{i}": key for i, key in enumerate(sorted(keys))}
    fields = [(name, Any, None) if name in REFERENCES else (name, Raw, ABSENT) for name in names]
    fields += [(name, kind, None) for name, kind in _PLAIN.items() if is_plain]
    wide: Any = msgspec.defstruct(
        "WideEvent",
        [("args", Raw, ABSENT), *fields],
        bases=(Event,),
        rename=names,
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(list[wide], float_hook=exact_number).decode


def exact_number(text: str) -> Decimal:
    """Parses a decimal, clamped so that arithmetic on a hostile exponent stays fast."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return Decimal("1e30")
    if not number.is_finite() or number.adjusted() > 30:
        return Decimal("1e30")
    return number if number.adjusted() > -30 else Decimal(0)


def _normalise(event: Event) -> None:
    """Converts the fields that we compute with to the types that the format specifies."""
    if type(event.pid) is not int and event.pid is not None:
        event.pid = _identifier(event.pid)
    if type(event.tid) is not int and event.tid is not None:
        event.tid = _identifier(event.tid)
    if type(event.ts) is not int and event.ts is not None:
        event.ts = _time(event.ts, "ts")
    if type(event.dur) is not int and event.dur is not None:
        event.dur = _time(event.dur, "dur")
    if type(event.name) is not str and event.name is not None:
        event.name = encode(event.name).decode()
    if type(event.ph) is not str and event.ph is not None:
        event.ph = encode(event.ph).decode()
    if isinstance(event.id, list | dict):
        event.id = encode(event.id).decode()


def _identifier(value: object) -> int | str:
    text = value if isinstance(value, str) else encode(value).decode().removesuffix(".0")
    return int(text) if _INTEGER.match(text) else text


def _time(value: object, key: str) -> Time:
    if not isinstance(value, Decimal):
        text = str(value).strip()
        if _INTEGER.match(text):
            return int(text)
        if not re.fullmatch(r"[-+]?([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?|NaN|Infinity)", text):
            raise msgspec.ValidationError(f"an event's {key} is {text[:40]!r}, not a number")
        value = exact_number(text)
    return float(value) if -FLOATS_BELOW < value < FLOATS_BELOW else value


def decoded(raw: Raw) -> Any:
    try:
        return _decode_any(raw) if len(raw) else None
    except msgspec.DecodeError:  # a number too large for a float
        return None


def arguments(event: Event) -> dict[str, Any]:
    args = decoded(event.args) if isinstance(event.args, Raw) else event.args
    return args if isinstance(args, dict) else {}


def to_ns(microseconds: Time) -> int:
    whole = floor(microseconds)
    return whole * 1000 + round((microseconds - whole) * 1000)


def to_us(nanoseconds: int) -> Time:
    if not nanoseconds % 1000:
        return nanoseconds // 1000
    if abs(nanoseconds) < FLOATS_BELOW * 1000:
        return nanoseconds / 1000
    return Decimal(nanoseconds).scaleb(-3)


def shifted(microseconds: Time, nanoseconds: int) -> Time:
    return to_us(to_ns(microseconds) + nanoseconds) if nanoseconds else microseconds


def naming(what: str, name: str, pid: int, tid: int | None = None) -> Event:
    """The metadata event that names a "process" or a "thread"."""
    return Event("M", None, f"{what}_name", pid, tid, args={"name": name})
