"""Files behind URLs, through fsspec."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def ask(url: str, action: Callable[[Any], T]) -> T:
    """Calls `action` with the URL's file system. Every failure is an `OSError`."""
    import fsspec

    try:
        system = fsspec.core.url_to_fs(url)[0]
        system.invalidate_cache()  # logs grow
        return action(system)
    except OSError:
        raise
    except Exception as error:  # a missing driver, or a driver's own kind of error
        raise OSError(str(error)) from error


def url_of(root: str, system: Any, name: str) -> str:
    """The URL of a name from a listing of `root`. Drivers leave out the scheme and host."""
    if "://" in name:
        return name
    path = system._strip_protocol(root)
    prefix = root.removesuffix(path) if root.endswith(path) else f"{root.partition('://')[0]}://"
    return prefix + name


def modified(system: Any, name: str) -> int:
    """Nanoseconds since the epoch; 0 if the driver has no times, as for HTTP, or the file is gone.

    Object stores answer from the listing that they have just made.
    """
    with suppress(NotImplementedError, OSError):
        return int(system.modified(name).timestamp() * 1e9)
    return 0
