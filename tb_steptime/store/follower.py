"""Keeping one run up to date with its files."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ..formats.io import checkpoints
from ..formats.io.files import File, archive_at, is_url, shown
from ..formats.io.listing import Listing, about_copy
from ..formats.io.reading import Source
from ..model import records
from ..model.clocks import SECOND, is_epoch
from ..model.dating import Evidence
from ..model.log import Log
from ..model.placement import Place
from ..model.runs import profile_folder, without_query
from ..model.saves import Save, find_saves
from ..model.trace import Mark
from .choice import Choice
from .compaction import compacted
from .endings import find_endings
from .fits import find_fits
from .indexer import Indexer, StoredPart
from .lives import life_of
from .processes import find_processes, side_by_side
from .ranks import number_ranks, owners, rank_in
from .recorded import may_be_running
from .restarts import find_restarts
from .run import Run
from .traces import Earlier, Traces, captures_of, join_traces, place_captures

_MANY_LOGS, _RANKS_READ = 18, 8
_RECORDERS = "/steptime/plugins/profile/"
_STILL_WRITING = 10 * SECOND
_ABOUT_MODELS = {
    records.Process,
    records.Layers,
    records.Frameworks,
    records.Model,
    records.Products,
    records.Held,
    records.TracedStep,
    records.Profiled,
}


class Follower:
    """Follows one run. One thread updates it, and any thread may ask for what has been read."""

    def __init__(self, name: str, directory: str, indexer: Indexer, job: int | None = None) -> None:
        """`job` numbers the directory's jobs from 1. None means the newest."""
        self.name, self.directory, self._indexer, self._job = name, directory, indexer, job
        self.jobs = self.newest = 0
        """The number of jobs and the newest job's number, as of the last `run` or `count_jobs`."""
        self.listing = Listing()
        self.version = 0
        """Goes up with every change."""
        self.progress: tuple[int, int] | None = None
        self._parts: dict[str, list[StoredPart]] = {}
        self._lock = threading.Lock()
        self._run: tuple[int, Run] | None = None
        self._traces: tuple[object, Traces] | None = None
        self._earlier = Earlier()
        self.ranks = set(range(_RANKS_READ))
        """If there are many logs: the ranks whose traces are read."""
        self._unread = 0

    def wanted(self, listing: Listing) -> Listing:
        """Of many ranks, only a few need their traces read. Their logs say which those are."""
        if not _has_many_logs(listing):
            return listing
        folders: set[str] = set()
        for parts in self._parts.values():
            own = [record for stored in parts for record in stored.part.log.records]
            tasks = [one.task for one in own if isinstance(one, records.Process | records.Task)]
            if (rank := rank_in(tasks[-1] or "" if tasks else "")) is None or rank in self.ranks:
                folders.update(one.path for one in records.select(own, records.Profiled))
        readable = {
            file: form
            for file, form in listing.readable.items()
            if _RECORDERS not in file.path or profile_folder(file.path) in folders
        }
        self._unread = len(listing.readable) - len(readable)
        return replace(listing, readable=readable)

    def pending(self, listing: Listing) -> dict[Source, File]:
        """Takes note of the run's files, and returns what must be read to be up to date."""
        parts: dict[str, list[StoredPart]] = {}
        sources: dict[Source, File] = {}
        for file, form in listing.readable.items():
            parts[file.path], unread = self._indexer.plan(
                file, form, self._parts.get(file.path, [])
            )
            sources |= dict.fromkeys(unread, file)
        with self._lock:
            changed = parts != self._parts or _facts(listing) != _facts(self.listing)
            self._parts, self.listing = parts, listing
            self.version += changed or (self._run is not None and _depends_on_clock(self._run[1]))
        return sources

    def add(self, stored: StoredPart) -> None:
        path = stored.part.source.path
        with self._lock:
            parts = sorted([*self._parts[path], stored], key=lambda one: one.part.source.start)
            self._parts = self._parts | {path: compacted(parts)}
            self.version += 1

    def run(self) -> Run:
        with self._lock:
            if self._run is None or self._run[0] != self.version:
                self._run = self.version, self._assemble()
            return self._run[1]

    def _assemble(self) -> Run:
        now = time.time_ns()
        logs = self._logs()
        parts = [stored for parts in self._parts.values() for stored in parts]
        places, notes = self._place(parts, logs)
        choice = self._choose(logs, parts, places)
        if foreign := choice.foreign:
            logs = [(file, log) for file, log in logs if file.path not in foreign]
            parts = [stored for stored in parts if stored.part.source.path not in foreign]
            places, notes = self._place(parts, logs)
            notes += choice.notices(self.name.removesuffix(f"@{self._job}"), self._name)
        traces = self._join_traces(parts, places, logs)
        processes, steps, windows = find_processes(logs, self._parts, traces.windows, now)
        number_ranks(processes, steps)
        traced = windows.filter(windows["kind"].is_in(["save", "load"]))
        saves = find_saves(
            [(log, file.modified) for file, log in logs],
            list(filter(choice.owns, checkpoints.group(self.listing.checkpoint_files))),
            [
                Mark(start, end, number, kind, "capture")
                for start, end, number, kind in traced["start", "end", "number", "kind"].iter_rows()
            ],
        )
        saves += _merged_saves(parts, saves)
        resumes = {i for i, (file, _) in enumerate(logs) if file.path in choice.job.resumes}
        restarts, steps, windows = find_restarts(processes, resumes, steps, windows, saves)
        fits, steps, windows = find_fits(processes, resumes, steps, windows)
        times = [time for process in processes for time in (process.start, process.end)]
        times += [time for extent in traces.spans.extents for time in extent]
        times += [t for s in saves if s.start for t in (s.start, s.start + (s.duration or 0))]
        damage = list(self._damage(now))
        copies = (about_copy(*map(self._name, pair)) for pair in self.listing.copies.items())
        notices = [*damage, *copies, *notes, *side_by_side(processes, steps)]
        if self._unread and len({one.rank for one in processes}) > _RANKS_READ:
            notices.append(
                f"the traces of only the first {_RANKS_READ} ranks were read; another rank's are "
                "read when it is opened in the tab, or with --rank"
            )
        notices += [
            f"recorder: {notice.text}"
            for process in processes
            for notice in records.select(process.records, records.Notice)
        ]
        return Run(
            name=self.name,
            start=min(times, default=0),
            end=max(times, default=0),
            dated=is_epoch(min(times, default=0)),
            processes=processes,
            all_steps=steps,
            windows=windows,
            ops=traces.ops,
            totals=traces.totals,
            spans=traces.spans.apart(owners(processes, windows)),
            counters=traces.counters,
            held=traces.held,
            contexts=traces.contexts,
            flops=traces.flops,
            traffic=traces.traffic,
            fits=fits,
            restarts=restarts,
            endings=find_endings(processes, steps, saves, restarts),
            saves=saves,
            files=self._parts.keys() - foreign,
            notices=list(dict.fromkeys(notices)),
            damage=damage,
            untimed=sum(stored.part.log.untimed for stored in parts),
            logdir=self._logdir(),
            siblings=choice.siblings(self.name.removesuffix(f"@{self._job}")),
        )

    def _logdir(self) -> str:
        is_writable = not (is_url(self.directory) or archive_at(self.directory))
        return shown(self.directory) if is_writable else "logs"

    @property
    def is_missing(self) -> bool:
        """Whether the requested job does not exist in the directory."""
        return self._job is not None and self._job > max(self.jobs, 1)

    def count_jobs(self) -> None:
        with self._lock:
            self._choose(self._logs(), [], [])

    def _choose(
        self, logs: list[tuple[File, Log]], parts: list[StoredPart], places: list[Place]
    ) -> Choice:
        lives = [life_of(file.path, log, self._parts[file.path]) for file, log in logs]
        found = captures_of(parts)
        captures = [
            (found[at].origin.source, found[at].first + offset, found[at].last + offset)
            for at, _, offset, _, _ in places
        ]
        choice = Choice(lives, captures, self._job)
        self.jobs, self.newest = choice.jobs, choice.newest
        return choice

    def _logs(self) -> list[tuple[File, Log]]:
        logs = []
        for file, form in self.listing.readable.items():
            if form == "event_file":
                logs.append((file, log := Log()))
                for stored in self._parts[file.path]:
                    log.extend(stored.part.log)
        return [(file, log) for file, log in logs if log.times]

    def _place(
        self, parts: list[StoredPart], logs: list[tuple[File, Log]]
    ) -> tuple[list[Place], list[str]]:
        modified = {file.path: file.modified for file in self.listing.readable}
        return place_captures(parts, Evidence.of((log for _, log in logs), modified))

    def _join_traces(
        self, parts: list[StoredPart], places: list[Place], logs: list[tuple[File, Log]]
    ) -> Traces:
        """Joins the traces. This is slow, so the result is reused until the inputs change."""
        key = (
            [one for one in parts if one.part.captures],
            places,
            {file.path: [r for r in log.records if type(r) in _ABOUT_MODELS] for file, log in logs},
        )
        if self._traces is None or self._traces[0] != key:
            self._traces = key, join_traces(*key, self._earlier)
        return self._traces[1]

    def problems(self) -> list[tuple[str, str]]:
        """The files that could not be read at all, and why."""
        failed = [one.part for parts in self._parts.values() for one in parts if one.part.error]
        listed = [(error.path, error.cause) for error in self.listing.errors]
        return listed + [(part.source.path, part.error or "") for part in failed]

    def _name(self, path: str) -> str:
        return shown(without_query(path).removeprefix(self.directory + "/"))

    def _damage(self, now: int) -> Iterable[str]:
        yield from (f"{self._name(path)}: skipped: {cause}" for path, cause in self.problems())
        for path, parts in self._parts.items():
            yield from (
                f"{self._name(path)}: {text}" for one in parts for text in one.part.warnings
            )
            last = parts[-1].part if parts else None
            writing = last and len(parts) > 1 and now - last.file_modified < _STILL_WRITING
            if last and last.ending and not (writing and last.source.start):
                yield f"{self._name(path)}: {last.ending}"


def update(
    followers: Sequence[tuple[Follower, Listing]],
    indexer: Indexer,
    on_progress: Callable[[int, int], None] | None = None,
) -> None:
    """Reads what is new in the files of some runs."""
    for _ in range(1 + any(_has_many_logs(listing) for _, listing in followers)):
        _read([(one, one.wanted(listing)) for one, listing in followers], indexer, on_progress)


def _has_many_logs(listing: Listing) -> bool:
    return sum(form == "event_file" for form in listing.readable.values()) >= _MANY_LOGS


def _read(
    followers: Sequence[tuple[Follower, Listing]],
    indexer: Indexer,
    on_progress: Callable[[int, int], None] | None,
) -> None:
    sources: dict[Source, File] = {}
    owners: dict[str, list[Follower]] = defaultdict(list)
    for follower, listing in followers:
        pending = follower.pending(listing)
        sources |= pending
        for path in {source.path for source in pending}:
            owners[path].append(follower)
    done, total = 0, sum(source.end - source.start for source in sources)

    def tell(progress: tuple[int, int] | None) -> None:
        for follower, _ in followers:
            follower.progress = progress
        if progress and on_progress:
            on_progress(*progress)

    try:
        tell((done, total) if sources else None)
        for stored in indexer.read(sources):
            source = stored.part.source
            for follower in owners[source.path]:
                follower.add(stored)
            done += source.end - source.start
            tell((done, total))
    finally:
        tell(None)


def _facts(listing: Listing) -> object:
    return listing.checkpoint_files, listing.copies, [str(error) for error in listing.errors]


def _depends_on_clock(run: Run) -> bool:
    """Whether a live process has exited or fallen silent, with no file change."""
    return any(p.live and not may_be_running(p, time.time_ns()) for p in run.processes)


def _merged_saves(parts: list[StoredPart], known: list[Save]) -> list[Save]:
    """Returns the saves that are listed in a merged trace and are not in `known`."""
    starts = {save.start for save in known}
    notes = {note.start: note for stored in parts for note in stored.part.saves}
    return [note.as_save() for start, note in sorted(notes.items()) if start not in starts]
