"""What a framework that runs ops provides, by job. The defaults suit one that has none of it."""

from __future__ import annotations

import os
from contextlib import nullcontext
from typing import Any, Callable, ContextManager, Hashable, Iterator, NamedTuple

from .model import Holding, ModelNotes, Owner, Product, Record


class Profiler:
    """A framework's profiler. A process has only one."""

    steps = 3
    """Steps per capture. 1 is too few: an input thread's span is lost if it crosses either end."""

    is_bound_to_thread = False
    """Whether only the thread that started the profiler can stop it."""

    folder = ""
    """Set before each start. It is made only before a stop that keeps the profile."""

    origin: int | None = None
    """When the profile's own clock began, if that is well after `start` was called."""

    def is_in_use(self) -> bool:
        """Whether the profiler is running, for us or for the user."""
        return False

    def refusal(self) -> str | None:
        """Why no step can be traced, if none can. An empty reason is not reported."""
        return None

    def can_start(self) -> bool:
        return False

    def can_stop(self) -> bool:
        """Whether it is safe to stop the profiler at this point of the calling thread."""
        return True

    def lingers(self) -> bool:
        """Whether a trace may slow all later steps."""
        return False

    def start(self) -> None:
        raise NotImplementedError

    def stop(self, keep: bool) -> None:
        """With `keep`, leaves the profile's files anywhere below `folder`."""
        raise NotImplementedError

    def standing(self) -> list[Holding]:
        """The memory that was held as the running profile began."""
        return []

    def leave(self, name: str, profile: bytes) -> None:
        with open(os.path.join(self.folder, name), "wb") as file:
            file.write(profile)

    def can_be_cut(self) -> bool:
        """Whether another thread may stop the running profile in the middle of a step."""
        return False

    def abandon(self) -> None:
        """Turns our profile off, wherever an exception has cut `start` or `stop` short."""
        self.stop(keep=False)

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        """A span in the running profile."""
        return nullcontext()


class Device:
    """Where the ops run."""

    def is_asynchronous(self) -> bool:
        """Whether a call on this thread may return before its work is done."""
        return False

    def can_wait(self) -> bool:
        """Whether `synchronize` works, here and now."""
        return True

    def synchronize(self) -> None:
        """Waits until all work is done. Any error in it is left for the user's code to get."""

    def when_done(self) -> Callable[[], int | None] | None:
        """Returns a function that gives the time at which the work queued so far finished.

        That function never blocks, and gives None until the work is done. Such functions are polled
        in order of creation. Returns None instead if the device cannot report this time.
        """
        return None

    def memory(self) -> tuple[int, int] | None:
        """An accelerator's current and peak bytes in use. May be called from any thread."""
        return None

    def holders(self, error: BaseException, is_exiting: bool) -> Iterator[tuple[str, Record]]:
        """The records on an out-of-memory error, by type. Each is written as it is yielded."""
        return iter(())

    def before_training(self) -> None:
        """Called on the training thread, just before its first training step."""


class Graphs:
    """The graph that is being built."""

    def is_eager(self) -> bool:
        """Whether an op that is called here runs, instead of being added to a graph."""
        return True

    def name(self) -> str | None:
        """The name of the function that is being traced into a graph, if any."""
        return None

    def name_scope(self, entering: str = "") -> str:
        """The name scope of new ops, now or after entering the scope named `entering`."""
        return ""

    def scope(self, name: str) -> ContextManager[object]:
        """Puts the ops that the block adds to a graph into a name scope."""
        return nullcontext()


class Layers:
    """How a layer library tells the backend which ops are whose."""

    def notes(self) -> ModelNotes | None:
        """The notes of the graph that is being built, or of the eager step that is being traced."""
        return None

    def eager_work(self, owner: Owner) -> ContextManager[object]:
        """Marks the ops that the block runs as this owner's, in the running profile."""
        return nullcontext()

    def graph_work(self, owner: Owner) -> ContextManager[object]:
        """Marks the ops that the block adds to a graph as this owner's, if they need marking."""
        return nullcontext()

    def note_sequence(self, inputs: Any, outputs: list[Any], product: Product) -> None:
        """Notes a recurrent layer's call. The shape of `inputs` is put before the product's own."""

    def variable_key(self, variable: object) -> Hashable:
        """A key that is the same for a variable, its wrappers and its copies on other devices."""
        return id(variable)


class Datasets:
    """The backend's own type of dataset. Both methods return None for any other data."""

    frees_slowly = False
    """Whether freeing an iterator may wait up to a minute for its threads, and then go on."""

    def batch_size(self, data: Any) -> int | None:
        return None

    def describe(self, data: Any) -> Record | None:
        return None


class Backend(NamedTuple):
    """The framework that runs the ops. A layer library's adapter uses the active one."""

    name: str = ""
    """The framework's package name."""
    profiler: Profiler = Profiler()
    device: Device = Device()
    graphs: Graphs = Graphs()
    layers: Layers = Layers()
    datasets: Datasets = Datasets()
