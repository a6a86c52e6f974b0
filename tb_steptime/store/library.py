"""The runs below some paths."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from ..errors import InputError
from ..formats.io import files
from ..formats.io.listing import Lister, Listing
from ..formats.io.reading import Limits
from ..model.clocks import natural
from ..model.runs import run_directory, run_of_checkpoint, short_names
from .cache import Cache
from .follower import Follower, update
from .indexer import Indexer


class Library:
    """`roots` are files, directories or globs, each with a prefix for its runs' names, or None."""

    def __init__(
        self,
        roots: Sequence[tuple[str | None, str]],
        limits: Limits = Limits(),  # noqa: B008 (it is frozen)
        cache: Cache | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.roots = roots
        self.indexer = Indexer(cache or Cache(), limits, executor)
        self.listings: dict[str, tuple[str, Listing]] = {}
        """By run: its directory and its files, as of the last `scan`."""
        self.errors: list[InputError] = []
        """Of paths that belong to no run."""
        self._lister = Lister()
        self._followers: dict[str, Follower] = {}

    def scan(self) -> None:
        listings: dict[str, tuple[str, Listing]] = {}
        errors = []
        for prefix, root in self.roots:
            runs, stray = _by_run(self._lister.list([root]))
            errors += stray
            for directory, name in _names(list(runs), files.absolute(root), prefix).items():
                taken = name in listings and listings[name][0] != directory
                listings[directory if taken else name] = directory, runs[directory]
        self.listings = {name: listings[name] for name in sorted(listings, key=natural)}
        self.errors = errors

    def follower(self, name: str) -> Follower:
        directory = self.listings[name][0]
        return self._followers.setdefault(name, Follower(name, directory, self.indexer))

    def problems(self) -> list[tuple[str, str]]:
        """Every path that could not be read, in a run or outside any, and why."""
        stray = [(error.path, error.cause) for error in self.errors]
        return stray + [one for name in self.listings for one in self.follower(name).problems()]

    def forget(self, name: str) -> None:
        """Frees a run's memory."""
        self._followers.pop(name, None)

    def update(
        self, names: Sequence[str], on_progress: Callable[[int, int], None] | None = None
    ) -> None:
        update([(self.follower(n), self.listings[n][1]) for n in names], self.indexer, on_progress)


def _by_run(listing: Listing) -> tuple[dict[str, Listing], list[InputError]]:
    runs: dict[str, Listing] = defaultdict(Listing)
    for file, form in listing.readable.items():
        runs[run_directory(file.path)].readable[file] = form
    logged = set(runs)
    for file in listing.checkpoint_files:
        runs[run_of_checkpoint(file.path, logged)].checkpoint_files.append(file)
    stray: list[InputError] = []
    for error in listing.errors:
        directory = run_directory(error.path)
        (runs[directory].errors if directory in runs else stray).append(error)
    return runs, stray


def _names(directories: list[str], root: str, prefix: str | None) -> dict[str, str]:
    """A run's path below the root. The root's own run takes the root's name."""
    if not files.is_url(root) and not os.path.isdir(root):  # a file or a glob
        names = short_names(directories)
    else:
        own = posixpath.basename(root)
        below = {d: d[len(root) :].lstrip("/") if d.startswith(root) else "" for d in directories}
        names = {
            d: path or ("" if prefix else "." if own in below.values() else posixpath.basename(d))
            for d, path in below.items()
        }
    return {d: "/".join(filter(None, [prefix, name])) or "." for d, name in names.items()}
