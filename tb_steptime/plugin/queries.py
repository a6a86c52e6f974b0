"""Checks a request's arguments against the signature of its route."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import NODEFAULT, Meta, Struct

from ..analysis.selection import Stretch
from ..errors import StepTimeError

Number = Annotated[float, Meta(ge=-1e9, le=1e9)]  # a larger time would not fit in nanoseconds
Id = Annotated[int, Meta(ge=0, le=10**18)]


class _Selection(Struct, rename={"start": "from", "end": "to"}):
    start: Number | None = None
    end: Number | None = None

    def __post_init__(self) -> None:
        if self.start is not None and self.end is not None and self.end < self.start:
            raise ValueError("to lies before from")


class Signature:
    """What a method takes and answers. Its `stretch` comes from the arguments `from` and `to`."""

    def __init__(self, method: Callable[..., object]) -> None:
        self._hints = get_type_hints(method, include_extras=True)
        self.answer = self._hints["return"]
        fields = [
            (name, self._hints[name], NODEFAULT if one.default is one.empty else one.default)
            for name, one in inspect.signature(method).parameters.items()
            if name not in ("self", "stretch")
        ]
        self._query = msgspec.defstruct("Query", fields, kw_only=True)

    def parse(self, arguments: Mapping[str, str]) -> dict[str, Any]:
        """An empty argument counts as absent."""
        given = {name: value for name, value in arguments.items() if value}
        try:
            values = msgspec.structs.asdict(msgspec.convert(given, self._query, strict=False))
            selection = msgspec.convert(given, _Selection, strict=False)
        except msgspec.ValidationError as error:
            cause, _, name = str(error).removesuffix("`").partition(" - at `$.")
            if get_origin(self._hints.get(name)) is Literal:
                cause = f"must be one of {', '.join(get_args(self._hints[name]))}"
            raise StepTimeError(f"{name}: {cause}" if name else str(error)) from None
        if "stretch" in self._hints:
            values["stretch"] = Stretch(selection.start, selection.end)
        return values
