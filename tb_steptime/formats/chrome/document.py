"""A capture as trace events, which is how the merger sees every format."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Raw, Struct, field

from ...model.identity import Fingerprint
from ...model.trace import Mark, Origin
from .batch import Batch


class Document(Struct):
    origin: Origin
    batches: Callable[[], Iterable[Batch]]
    """Yields the events in batches of bounded size. The last caller may change them."""
    header: dict[str, Raw] = field(default_factory=dict)
    """The top-level keys other than `traceEvents`."""
    form: str = "json"
    """The source format: one of `FORMS`."""
    fingerprint: Fingerprint | None = None
    kind: str | None = None
    marks: list[Mark] | None = None
    identities: dict[Any, str] | None = None
    """The last four fields are set if the format provides them without a scan of the events."""
    is_streamed: bool = False
    """Whether each call of `batches` decodes the events anew, so that any caller may change them.

    `origin` and `header` are then complete only after the first call has yielded all events.
    """
