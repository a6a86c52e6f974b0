"""What an adapter says of its framework, as plain data."""

from __future__ import annotations

from types import FrameType, MappingProxyType
from typing import Callable, Mapping, NamedTuple, Sequence

from .settings import Settings

_SHORT = 4  # a shape, or a few axes


class Sign(NamedTuple):
    """A pattern for a library frame that shows what the user's line that called it is doing."""

    activity: str
    file: str
    """A pattern for the start of the file's path below `site-packages`."""
    function: str = ".*"
    test: Callable[[FrameType], str | None] | None = None
    """Returns None to reject the frame, and otherwise a detail, which may be empty."""
    encloses: bool = False
    """Whether the activity also covers any user code that the frame calls."""


def list_contents(value: object) -> str | None:
    """For a list that takes time to convert, whether it holds `arrays` or other `values`."""
    if not isinstance(value, (list, tuple)) or not value:
        return None
    if type(value[0]).__name__ == "ndarray":
        return "arrays" if len(value) > 1 else None
    return "values" if len(value) > _SHORT or isinstance(value[0], list) else None


class Framework(NamedTuple):
    packages: dict[str, str]
    """The framework's top-level packages, each with a pattern for the versions that are known."""
    libraries: tuple[str, ...] = ()
    """Packages built on it that train or launch for the user, and are never the user's program."""
    rank: Callable[[], str | None] = lambda: None
    """This process's place in a cluster, as "worker:1"."""
    environment: Callable[[Settings], dict[str, str]] = lambda settings: {}
    """Environment variables that must be set before the framework starts."""
    input_callers: tuple[str, ...] = ()
    """The files through which the framework calls the Python code that makes a model's input."""
    fetchers: tuple[str, ...] = ()
    """Like `input_callers`, but all code that they call makes input, the user's or a library's."""
    plumbing: tuple[str, ...] = ()
    """The files whose frames only pass a call on."""
    generated: tuple[tuple[str, str], ...] = ()
    """Patterns for the names of the framework's generated source files, with display names."""
    savers: tuple[str, ...] = ()
    """Classes that save on the user's behalf. A save is reported under such a class's name."""
    checkpoint_files: tuple[str, ...] = ()
    """Patterns for the endings of a checkpoint's files, if its path is only their prefix."""
    signs: Sequence[Sign] = ()
    loops: Mapping[str, str] = MappingProxyType({})
    """The framework's functions that evaluate or predict, each with the kind of its steps."""
