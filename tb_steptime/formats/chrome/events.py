"""Events of the Trace Event Format, decoded so that encoding them again loses nothing.

https://docs.google.com/document/d/1CvAClvFfyA5R-PhYUmn5OOQtYMH4h6I0nSsKchNAySU

Times stay in the format's microseconds: whole ones as `int`, others as `Decimal`, since a float
cannot hold an epoch time to the nanosecond. `args` stays undecoded.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from .strict_json import to_strict

NO_ARGS = Raw()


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
    args: Any = NO_ARGS


class _PlainEvent(Event, forbid_unknown_fields=True, gc=False):
    """The events that TensorFlow 1 writes, which msgspec can validate on its own."""

    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | None = None
    tid: int | None = None
    ts: int | None = None
    dur: int | None = None
    id: int | None = None
    args: Raw = NO_ARGS


_decode_plain = msgspec.json.Decoder(list[_PlainEvent]).decode
_decode_keys = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_args = msgspec.json.Decoder().decode
encode = msgspec.json.Encoder(decimal_format="number").encode
REFERENCES = ("bind_id", "id2", "sf", "esf")
"""Less common keys that hold ids. Events that have them get fields of the same name."""
USUAL_KEYS = frozenset({"bp", "cname", "s", "tdur", "tts"})
"""The keys that most producers add to those of `Event`. Guessing them saves a parse."""
_INTEGER = re.compile(r"-?[0-9]{1,18}$")


def decode_events(array: bytes) -> list[Event]:
    """Raises `msgspec.ValidationError` for JSON that is not events, `DecodeError` for bad JSON."""
    try:
        return _decode_plain(array)  # type: ignore[return-value]
    except msgspec.ValidationError:
        pass
    try:
        events = _decoder_with(USUAL_KEYS)(array)
    except msgspec.ValidationError:
        keys = {key for event in _decode_keys(array) for key in event}
        events = _decoder_with(frozenset(keys - set(Event.__struct_fields__)))(array)
    for event in events:
        _normalise(event)
    return events


def decode_leniently(array: bytes) -> list[Event]:
    """Also accepts what Python and Kineto write: NaN, and control characters in strings."""
    try:
        return decode_events(array)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return decode_events(to_strict(array))


@lru_cache(maxsize=64)
def _decoder_with(keys: frozenset[str]) -> Callable[[bytes], list[Event]]:
    if any(re.search(r'[\x00-\x1f"\\]', key) for key in keys):
        raise msgspec.ValidationError("an event's key holds a quote or a control character")
    names = {key if key in REFERENCES else f"extra_{i}": key for i, key in enumerate(sorted(keys))}
    fields = [(name, Any, None) if name in REFERENCES else (name, Raw, NO_ARGS) for name in names]
    wide: Any = msgspec.defstruct(
        "WideEvent",
        [("args", Raw, NO_ARGS), *fields],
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
    if type(event.ts) not in (int, Decimal) and event.ts is not None:
        event.ts = _time(event.ts, "ts")
    if type(event.dur) not in (int, Decimal) and event.dur is not None:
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


def _time(value: object, key: str) -> int | Decimal:
    text = str(value).strip()
    if _INTEGER.match(text):
        return int(text)
    if not re.fullmatch(r"[-+]?([0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?|NaN|Infinity)", text):
        raise msgspec.ValidationError(f"an event's {key} is {text[:40]!r}, not a number")
    return exact_number(text)


def arguments(event: Event) -> dict[str, Any]:
    args = event.args
    if isinstance(args, Raw):
        try:
            args = _decode_args(args) if len(args) else None
        except msgspec.DecodeError:  # a number too large for a float
            args = None
    return args if isinstance(args, dict) else {}


def to_ns(microseconds: int | Decimal) -> int:
    return microseconds * 1000 if type(microseconds) is int else round(microseconds * 1000)


def to_us(nanoseconds: int) -> int | Decimal:
    return Decimal(nanoseconds).scaleb(-3) if nanoseconds % 1000 else nanoseconds // 1000


def naming(what: str, name: str, pid: int, tid: int | None = None) -> Event:
    """The metadata event that names a "process" or a "thread"."""
    return Event("M", None, f"{what}_name", pid, tid, args={"name": name})
