"""The runs below some paths."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress

from ..errors import InputError
from ..formats.io import files
from ..formats.io.cache import Cache
from ..formats.io.listing import Lister, Listing
from ..formats.io.names import escaped, on_disk
from ..formats.io.reading import Limits
from ..model.clocks import natural
from ..model.runs import run_directory, run_of_checkpoint, short_names
from .follower import Follower, update
from .indexer import Indexer
from .run import Run

_JOB = re.compile(r"(.+?)/?@([1-9][0-9]{0,8})$")
_WORTH_A_LOOK = 64 << 20  # in larger logs, jobs are found only when the run is opened


class Library:
    """`roots` are files, directories or globs, each with a prefix for its runs' names, or None."""

    def __init__(
        self,
        roots: Sequence[tuple[str | None, str]],
        limits: Limits = Limits(),  # noqa: B008 (it is frozen)
        cache: Cache | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.roots = [(prefix and escaped(prefix), escaped(path)) for prefix, path in roots]
        self.indexer = Indexer(cache or Cache(), limits, executor)
        self.listings: dict[str, tuple[str, Listing]] = {}
        """By run: its directory and its files, as of the last `scan`."""
        self.errors: list[InputError] = []
        """The errors for paths that belong to no run."""
        self._lister = Lister(limits)
        self._followers: dict[str, Follower] = {}
        self._jobs: dict[str, int] = {}  # the job number of each run that was given as `PATH@N`
        # By directory: its event files, its number of jobs, and the newest job's number.
        self._counts: dict[str, tuple[list[files.File], int, int]] = {}

    def scan(self) -> None:
        listings: dict[str, tuple[str, Listing]] = {}
        errors = []
        for prefix, given in self.roots:
            root, job = _split_job(given)
            runs, stray = _by_run(self._lister.list([root]))
            errors += stray
            for directory, name in _names(list(runs), files.absolute(root), prefix).items():
                if job is not None:
                    if directory != run_directory(files.absolute(root) + "/"):
                        continue
                    name = f"{name}@{job}"
                    self._jobs[name] = job
                taken = name in listings and listings[name][0] != directory
                listings[directory if taken else name] = directory, runs[directory]
        self.listings = {name: listings[name] for name in sorted(listings, key=natural)}
        self.errors = errors

    def names(self) -> list[str]:
        """The runs, each followed by the other jobs that are known to be in its directory."""
        names = []
        for name, (directory, _) in self.listings.items():
            opened = self._followers[name].jobs if name in self._followers else 0
            _, counted, newest = self._counts.get(directory, ([], 0, 0))
            if opened:
                counted, newest = opened, self._followers[name].newest
            names += [name, *(f"{name}@{job}" for job in range(1, counted + 1) if job != newest)]
        return list(dict.fromkeys(names))

    def look_for_jobs(self) -> None:
        """Reads the event files of directories that may hold several jobs, if they are small."""
        for name, (directory, listing) in self.listings.items():
            logs = {file: form for file, form in listing.readable.items() if form == "event_file"}
            folders = Counter(posixpath.dirname(file.path) for file in logs)
            is_known = self._counts.get(directory, ([],))[0] == list(logs)
            if is_known or max(folders.values(), default=0) < 2:
                continue
            if sum(file.size for file in logs) < _WORTH_A_LOOK:
                follower = Follower(name, directory, self.indexer)
                update([(follower, Listing(logs))], self.indexer)
                follower.count_jobs()
                self._counts[directory] = list(logs), follower.jobs, follower.newest

    def listing(self, name: str) -> tuple[str, Listing] | None:
        """The directory and the files of any run that `names` gives."""
        return self.listings.get(name) or self.listings.get(_JOB.sub(r"\1", name))

    def follower(self, name: str) -> Follower:
        if name not in self._followers:
            self._followers.setdefault(name, self._new_follower(name))
        return self._followers[name]

    def read_once(self, name: str, listing: Listing) -> Run:
        """Reads a run without keeping it in memory."""
        follower = self._new_follower(name)
        update([(follower, listing)], self.indexer)
        return follower.run()

    def _new_follower(self, name: str) -> Follower:
        found = None if name in self.listings else _JOB.fullmatch(name)
        job = int(found[2]) if found else self._jobs.get(name)
        return Follower(name, self.listings[found[1] if found else name][0], self.indexer, job)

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
        runs = [(self.follower(name), found[1]) for name in names if (found := self.listing(name))]
        update(runs, self.indexer, on_progress)


def _split_job(root: str) -> tuple[str, int | None]:
    """Splits `logs@2` into `logs` and job 2, unless a path with that exact name exists."""
    found = _JOB.fullmatch(root)
    if found is None:
        return root, None
    with suppress(OSError, InputError):
        files.look_up(files.absolute(root))
        return root, None
    return found[1], int(found[2])


def _by_run(listing: Listing) -> tuple[dict[str, Listing], list[InputError]]:
    runs: dict[str, Listing] = defaultdict(Listing)
    for file, form in listing.readable.items():
        runs[run_directory(file.path)].readable[file] = form
    logged = set(runs)
    for file in listing.checkpoint_files:
        runs[run_of_checkpoint(file.path, logged)].checkpoint_files.append(file)
    for copy, original in listing.copies.items():
        runs[run_directory(copy)].copies[copy] = original
    stray: list[InputError] = []
    for error in listing.errors:
        directory = run_directory(error.path)
        (runs[directory].errors if directory in runs else stray).append(error)
    return runs, stray


def _names(directories: list[str], root: str, prefix: str | None) -> dict[str, str]:
    """Names each run by its path below the root. A run in the root itself takes the root's name."""
    if not files.is_url(root) and not os.path.isdir(on_disk(root)):  # a file, an archive or a glob
        names = short_names(directories)
    else:
        own = posixpath.basename(root)
        below = {d: d[len(root) :].lstrip("/") if d.startswith(root) else "" for d in directories}
        names = {
            d: path or ("" if prefix else "." if own in below.values() else short_names([d])[d])
            for d, path in below.items()
        }
    return {d: "/".join(filter(None, [prefix, name])) or "." for d, name in names.items()}
