"""What every reader is given, and what it gives back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from ...errors import InputError, StepTimeError
from ...model.log import Log
from ...model.saves import SaveNote

_ALWAYS_UNPACKED = 32 << 20


class Limits(Struct, frozen=True):
    """Limits on reading, far above what real files need. `--limit NAME=VALUE` raises one."""

    ratio: int = 250
    """Bytes that one compressed byte may unpack to, once past the first 32 MB."""
    record_mb: int = 1024
    """The largest item held in memory: a JSON event, an event file's record, a protobuf file."""
    depth: int = 900
    """The depth of JSON nesting that is guaranteed to be readable."""

    @classmethod
    def of(cls, limits: Mapping[str, int] | None) -> Limits:
        return cls.parse(f"{name}={value}" for name, value in (limits or {}).items())

    @classmethod
    def parse(cls, settings: Iterable[str]) -> Limits:
        values = {}
        for setting in settings:
            name, _, value = setting.partition("=")
            if name not in cls.__struct_fields__ or not re.fullmatch("0*[1-9][0-9]{0,17}", value):
                names = ", ".join(cls.__struct_fields__)
                raise StepTimeError(
                    f"limit: {setting!r} is not NAME=NUMBER, where NAME is one of {names}"
                )
            values[name] = int(value)
        return cls(**values)

    @property
    def record_bytes(self) -> int:
        return self.record_mb << 20

    def check_ratio(self, path: str, unpacked: int, packed: int) -> None:
        if unpacked > max(_ALWAYS_UNPACKED, self.ratio * packed):
            raise InputError(
                path, f"unpacks to over {self.ratio} times its size (raise --limit ratio=N)"
            )


class Source(Struct, frozen=True):
    """The unit of work: a file, or a byte range of an event file."""

    path: str
    format: str
    start: int
    end: int
    final: bool = True
    """Whether the range reaches the end of the file, as last seen."""

    @property
    def size(self) -> int:
        return self.end - self.start


class Reading(Struct):
    """One pass over a source. The reader stores all its results here, except the captures."""

    source: Source
    limits: Limits = Limits()
    log: Log = field(default_factory=Log)
    warnings: list[str] = field(default_factory=list)
    saves: list[SaveNote] = field(default_factory=list)
    """The saves that a merged trace lists."""
    resume: int | None = None
    """For a file that grows: the offset after its last whole record."""
    ending: str | None = None
    """A warning about the bytes after `resume`. It applies only until the file grows."""

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def error(self, cause: str) -> InputError:
        return InputError(self.source.path, cause)

    def check_size(self, size: int, what: str) -> None:
        if size > self.limits.record_bytes:
            raise self.error(
                f"{what} is larger than {self.limits.record_mb} MB (raise --limit record_mb=N)"
            )
