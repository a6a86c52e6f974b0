"""What an adapter provides to the core. The defaults suit a framework that supports none of it."""

from __future__ import annotations

from contextlib import nullcontext
from types import FrameType, MappingProxyType
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    ContextManager,
    Hashable,
    Mapping,
    NamedTuple,
    Sequence,
)

if TYPE_CHECKING:
    from .contents import ModelNotes, Product
    from .owners import Owner
    from .patching import Hooks
    from .recorder import Recorder
    from .settings import Settings


class Profiler:
    """A framework's profiler. A process has only one."""

    steps = 3
    """Steps per capture. 1 is too few: an input thread's span is lost if it crosses either end."""

    is_bound_to_thread = False
    """Whether only the thread that started the profiler can stop it."""

    origin: int | None = None
    """When the profile's own clock began, if that is well after `start` was called."""

    def is_in_use(self) -> bool:
        """Whether the profiler is running, for us or for the user."""
        return False

    def is_reserved(self) -> bool:
        """Whether to trace nothing, as when the user may start the profiler at any moment."""
        return False

    def can_start(self) -> bool:
        return False

    def can_stop(self) -> bool:
        """Whether it is safe to stop the profiler at this point of the calling thread."""
        return True

    def lingers(self) -> bool:
        """Whether a trace may slow all later steps."""
        return False

    def start(self, folder: str) -> None:
        raise NotImplementedError

    def stop(self, keep: bool) -> None:
        """With `keep`, leaves the profile's files anywhere below the folder given to `start`."""
        raise NotImplementedError

    def can_be_cut(self) -> bool:
        """Whether another thread may stop the running profile in the middle of a step."""
        return False

    def abandon(self) -> None:
        """Turns our profile off, wherever an exception has cut `start` or `stop` short."""
        self.stop(keep=False)

    def span(self, name: str, **facts: object) -> ContextManager[object]:
        """A span in the running profile."""
        return nullcontext()


class Backend:
    """The framework that runs the ops. A layer library's adapter gets it from the core."""

    name = ""
    """The framework's package name."""
    profiler = Profiler()

    def is_eager(self) -> bool:
        """Whether an op that is called here runs, instead of being added to a graph."""
        return True

    def is_asynchronous(self) -> bool:
        """Whether a call on this thread may return before its work is done."""
        return False

    def can_wait(self) -> bool:
        """Whether `synchronize` works, here and now."""
        return True

    def synchronize(self) -> None:
        """Waits until all work is done.

        Any error in that work is left for the user's code to get.
        """

    def when_done(self) -> Callable[[], int | None] | None:
        """Returns a function that gives the time at which the work queued so far finished.

        That function never blocks, and gives None until the work is done. Such functions are polled
        in order of creation. Returns None instead if the device cannot report this time.
        """
        return None

    def device_memory(self) -> tuple[int, int] | None:
        """An accelerator's current and peak bytes in use. May be called from any thread."""
        return None

    def memory_by_layer(self, error: BaseException) -> dict[str, int] | None:
        """For an out-of-memory error, the bytes that each layer held; otherwise None."""
        return None

    def before_training(self, recorder: Recorder) -> None:
        """Called on the training thread, just before its first training step."""

    def graph_name(self) -> str | None:
        """The name of the function that is being traced into a graph, if any."""
        return None

    def name_scope(self, entering: str = "") -> str:
        """The name scope of new ops, now or after entering the scope named `entering`."""
        return ""

    def scope(self, name: str) -> ContextManager[object]:
        """Puts the ops that the block adds to a graph into a name scope."""
        return nullcontext()

    def model_notes(self) -> ModelNotes | None:
        """The notes of the graph that is being built, or of the eager step that is being traced."""
        return None

    def eager_work(self, owner: Owner) -> ContextManager[object]:
        """Marks the ops that the block runs as this owner's, in the running profile."""
        return nullcontext()

    def note_output(self, inputs: Any, output: Any) -> None:
        """Called in a layer's `eager_work`.

        Reports its memory, if the profile has no allocations.
        """

    def graph_work(self, owner: Owner) -> ContextManager[object]:
        """Marks the ops that the block adds to a graph as this owner's, if they need marking."""
        return nullcontext()

    def note_sequence(self, inputs: Any, outputs: list[Any], product: Product) -> None:
        """Notes a recurrent layer's call. The shape of `inputs` is put before the product's own."""

    def variable_key(self, variable: object) -> Hashable:
        """A key that is the same for a variable, its wrappers and its copies on other devices."""
        return id(variable)

    def batch_size(self, data: Any) -> int | None:
        """The batch size of `data`, if it is the backend's own dataset type and states one."""
        return None

    def describe_data(self, data: Any) -> dict[str, object] | None:
        """Facts about `data`, if it is the backend's own dataset type."""
        return None

    def checkpoint_files(self, prefix: str) -> list[str]:
        """The files of the checkpoint with this path prefix."""
        return []


class Notes:
    """State that hooks keep for the length of one recording; see `Recorder.notes`."""

    def report(self, recorder: Recorder, final: bool) -> None:
        """Writes what is new. Called before each flush, usually on the background thread."""


def _no_rank() -> str | None:
    return None


def _no_variables(settings: Settings) -> dict[str, str]:
    return {}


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


class Adapter(NamedTuple):
    packages: dict[str, str]
    """The framework's top-level packages, each with a pattern for the versions that are known."""
    hooks: Sequence[Hooks]
    notes: Sequence[type[Notes]] = ()
    """Notes that every recording gets, to report what was learnt even before it began."""
    rank: Callable[[], str | None] = _no_rank
    """This process's place in a cluster, as "worker:1"."""
    environment: Callable[[Settings], dict[str, str]] = _no_variables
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
    signs: Sequence[Sign] = ()
    converts: Callable[[FrameType], str | None] | None = None
    """If a user's frame is converting a list in a native call, describes the list's contents."""
    loops: Mapping[str, str] = MappingProxyType({})
    """The framework's functions that evaluate or predict, each with the kind of its steps."""
