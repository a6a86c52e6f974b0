"""`tb-steptime index`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from ..errors import InputError, StepTimeError
from ..formats.io.files import shown
from ..formats.io.listing import FORMATS_READ
from ..formats.io.reading import Limits
from ..model.units import counted
from ..store.library import Library
from .terminal import progress_bar, warn


def run(arguments: Namespace) -> int:
    limits = Limits.parse(arguments.limit)
    with _executor(arguments.scheduler) as executor, progress_bar("Indexing") as progress:
        library = Library([(None, path) for path in arguments.paths], limits, executor=executor)
        library.scan()
        if not library.listings:
            nothing = StepTimeError(f"{', '.join(arguments.paths)}: found no logs ({FORMATS_READ})")
            raise next(iter(library.errors), nothing)
        library.update(list(library.listings), progress)
    cache = library.indexer.cache
    if not cache.is_writable:
        raise InputError(str(cache.directory), "cannot be written; set STEPTIME_CACHE")
    for path, cause in library.problems():
        warn(f"{shown(path)}: skipped: {cause}")
    files = sum(len(listing.readable) for _, listing in library.listings.values())
    warn(
        f"indexed {counted(files, 'file')} of {counted(len(library.listings), 'run')} in "
        f"{cache.directory}"
    )
    return 0


@contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise StepTimeError(
            "--scheduler needs Dask: install tb-steptime with the extra [dask]"
        ) from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise StepTimeError(f"--scheduler: {error}") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise StepTimeError(f"the cluster gave up: {error}") from None
